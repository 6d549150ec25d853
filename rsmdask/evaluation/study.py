"""What `sweep` and `evaluate` share: checked arguments, the trials, and a result's attributes."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.errors import InputError
from rsmdask.evaluation import protocols
from rsmdask.evaluation.inputs import Band, data_hash
from rsmdask.evaluation.trials import Trial
from rsmdask.methods.contract import Draw

MOST_REPEATS = 1000
MOST_VALUES = 20_000

logger = logging.getLogger(__name__)


def grid_values(name: str, values: Any) -> list[int]:
    """One or several whole numbers, in rising order. They may be a result's coordinates."""
    values = np.asarray(values).tolist() if hasattr(values, "__array__") else values
    many = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(islice(values, MOST_VALUES + 1)) if many else [values]
    if not 0 < len(listed) <= MOST_VALUES:
        raise InputError(f"{name} needs from 1 to {MOST_VALUES:,} values.")
    return sorted({whole_number(name, value) for value in listed})


@dataclass(frozen=True)
class Study:
    """The axes that every result has, and how its samples are split."""

    train: list[int]
    repeats: int
    seed: int
    protocol: str
    drop_short: bool

    @classmethod
    def of(cls, train: Any, repeats: Any, seed: Any, protocol: Any, drop_short: bool) -> "Study":
        if str(protocol) not in protocols.PROTOCOLS:
            known = ", ".join(protocols.PROTOCOLS)
            raise InputError(f"There is no protocol {protocol!r}. Choose from {known}.")
        repeats = whole_number("repeats", repeats, most=MOST_REPEATS)
        seed = whole_number("seed", seed, least=0)
        return cls(grid_values("train", train), repeats, seed, protocol, bool(drop_short))

    def trials(self, teachers: Mapping[Band, Band], train: int) -> list[tuple[Trial, ...]]:
        """For each repeat, a trial of each band, on the samples that all of these bands have.

        Repeats that have the same split get the same objects.
        """
        bands = list(teachers)
        if not len(usable := usable_in_all(bands)):
            raise InputError("No sample has an image in every band. Choose fewer with --band.")

        def trial(band: Band, split: protocols.Split) -> Trial:
            if (teacher := teachers[band]) is not band:
                split = replace(split, training=teacher.usable)
            return Trial(band, teacher, split, self.seed)

        distinct = self.repeats if self.protocol in protocols.DRAWN_PER_REPEAT else 1
        rule = (bands[0].labels, usable, self.protocol, train)
        draws = (Draw(self.seed, repeat) for repeat in range(distinct))
        splits = (protocols.split(*rule, draw, drop_short=self.drop_short) for draw in draws)
        trials = [tuple(trial(band, split) for band in bands) for split in splits]
        return trials * (self.repeats // distinct)

    def attrs(
        self, bands: Sequence[Band], trials: Iterable[Trial], parameters: Mapping[str, Any]
    ) -> dict[str, Any]:
        """What a result says of itself. ``parameters`` are the keywords that would repeat it."""
        given = {name: value for name, value in parameters.items() if value is not None}
        return {
            "data_hash": data_hash(bands),
            "parameters": json.dumps(given | vars(self), default=_plain),
            "protocol": self.protocol,
            "seed": self.seed,
            "synthetic": int(bands[0].is_synthetic),
            "copied_probes": _copied_probes(set(trials)),
        }


def usable_in_all(bands: Sequence[Band]) -> np.ndarray:
    return reduce(np.intersect1d, (band.usable for band in bands))


def _copied_probes(trials: set[Trial]) -> int:
    """Copies in another data set are refused. Those in the gallery get a warning."""
    for trial in (trial for trial in trials if trial.teacher is not trial.band):
        if shared := trial.probes_among(trial.teacher, trial.split.training):
            raise InputError(f"fit_on holds {shared} of the probes. Fit on other images.")
    if copies := max(trial.probes_among(trial.band, trial.split.gallery) for trial in trials):
        logger.warning(f"{copies} probes are copies of enrolled images, which flatters accuracy.")
    return copies


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)
