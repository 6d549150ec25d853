"""What `sweep` and `evaluate` share: checked arguments, the splits, and their tasks' inputs."""

import json
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import islice, pairwise
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from rsmdask.errors import InputError
from rsmdask.evaluation import protocols
from rsmdask.evaluation.inputs import Band
from rsmdask.evaluation.protocols import Split
from rsmdask.evaluation.recipes import Recipe
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.methods.contract import Draw, Method
from rsmdask.methods.registry import make_methods
from rsmdask.runtime.graph import Graph, digest

MOST_REPEATS = 1000
MOST_VALUES = 20_000

logger = logging.getLogger(__name__)


def whole_number(name: str, value: Any, least: int = 1, most: int = 2**63 - 1) -> int:
    value = _from_array(value)
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    if value > most:
        raise InputError(f"{name}={value} is too large: the limit is {most:,}.")
    return int(value)


def grid_values(name: str, values: int | Iterable[int]) -> list[int]:
    """One or several whole numbers, in rising order."""
    values = _from_array(values)
    many = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(islice(values, MOST_VALUES + 1)) if many else [values]  # type: ignore[arg-type]
    if not 0 < len(listed) <= MOST_VALUES:
        raise InputError(f"{name} needs from 1 to {MOST_VALUES:,} values.")
    return sorted({whole_number(name, value) for value in listed})


def single_value(name: str, values: int | Iterable[int] | None) -> int | None:
    """The same, where a grid of one is as good as its number."""
    if values is None:
        return None
    first, *others = grid_values(name, values)
    if others:
        raise InputError(f"{name} must be a whole number, not several. Use sweep to try several.")
    return first


def make_recipes(methods: Sequence[str | Method], options: Mapping[str, Any]) -> dict[str, Recipe]:
    """``equalize`` goes to the methods that have that field, and before the others."""
    if options.get("size") is not None:
        whole_number("size", options["size"])
    return {
        label: Recipe(method, bool(options.get("equalize")) and not hasattr(method, "equalize"))
        for label, method in make_methods(methods, options).items()
    }


@dataclass(frozen=True, eq=False)
class Trial:
    """One band under one split. The model learns from ``teacher``: the band, or another set's."""

    band: Band
    teacher: Band
    split: Split
    seed: int

    @cached_property
    def training_palms(self) -> np.ndarray:
        return renumbered(self.teacher.labels.palms[self.split.training])

    @cached_property
    def enrolled_palms(self) -> np.ndarray:
        """The data set's number for each palm of the gallery, whose own numbers count from 0."""
        return np.unique(self.band.labels.palms[self.split.gallery])

    @cached_property
    def gallery_palms(self) -> np.ndarray:
        return np.searchsorted(self.enrolled_palms, self.band.labels.palms[self.split.gallery])

    @cached_property
    def truth(self) -> np.ndarray:
        return np.searchsorted(self.enrolled_palms, self.band.labels.palms[self.split.probes])

    @cached_property
    def content(self) -> str:
        """A hash of the selected samples and their labels."""
        return digest(
            (self.teacher.content(self.split.training), self.training_palms),
            (self.band.content(self.split.gallery), self.gallery_palms),
            (self.band.content(self.split.probes), self.truth),
        )

    def inputs(self, graph: Graph, recipe: Recipe) -> "TrialInputs":
        task = graph.add("set-up-method", recipe.family, _itself, recipe)
        if wanted := recipe.method.adapts_to:
            # Each palm's first sample, so that every train of a protocol shares the preparation.
            firsts = self.split.training[place_in_palm(self.training_palms) == 0]
            images = self.teacher.raw(graph, firsts[:wanted])
            task = graph.add(
                "adapt-method", (task, images, self.seed), _adapt, task, images, self.seed
            )
        blank = self.band.blank
        shape = recipe.method.prepared_shape(blank) if recipe.sizes else blank.shape
        return TrialInputs(self, graph, task, nbytes=4 * math.prod(shape))


@dataclass(eq=False)
class TrialInputs:
    """A trial's prepared images, as tasks that are added when first wanted."""

    trial: Trial
    graph: Graph
    recipe: TaskRef
    nbytes: int  # of a prepared image, roughly
    _blocks: dict[range, TaskRef] = field(default_factory=dict)

    @cached_property
    def training(self) -> TaskRef:
        return self._prepared(self.trial.teacher, self.trial.split.training)

    @cached_property
    def gallery(self) -> TaskRef:
        return self._prepared(self.trial.band, self.trial.split.gallery)

    def probes(self, block: range) -> TaskRef:
        if block not in self._blocks:
            samples = self.trial.split.probes[block.start : block.stop]
            self._blocks[block] = self._prepared(self.trial.band, samples)
        return self._blocks[block]

    def _prepared(self, band: Band, samples: np.ndarray) -> TaskRef:
        return band.prepared(self.graph, self.recipe, samples, self.nbytes)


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

    def splits(self, bands: Sequence[Band], train: int) -> list[Split]:
        """Each repeat's split of the samples that all ``bands`` have; the same object if equal."""
        usable = usable_in_all(bands)
        if not len(usable):
            raise InputError("No sample has an image in every band. Choose fewer with --band.")
        distinct = self.repeats if self.protocol in protocols.DRAWN_PER_REPEAT else 1
        splits = [
            protocols.split(
                bands[0].labels,
                usable,
                self.protocol,
                train,
                Draw(self.seed, repeat),
                drop_short=self.drop_short,
            )
            for repeat in range(distinct)
        ]
        return splits * (self.repeats // distinct)

    def attrs(self, bands: Sequence[Band], parameters: Mapping[str, Any]) -> dict[str, Any]:
        """What a result says of itself. ``parameters`` are the keywords that would repeat it."""
        labels = bands[0].labels
        everything = np.arange(len(labels.palms))
        images = [band.content(everything) for band in bands]
        given = {name: value for name, value in parameters.items() if value is not None}
        return {
            "data_hash": digest(
                images, labels.palms, labels.names.tolist(), labels.sessions.tolist()
            ),
            "parameters": json.dumps(given | vars(self), default=_plain),
            "protocol": self.protocol,
            "seed": self.seed,
            "synthetic": int(bands[0].is_synthetic),
        }


def usable_in_all(bands: Sequence[Band]) -> np.ndarray:
    return reduce(np.intersect1d, (band.usable for band in bands))


def probes_among(trial: Trial, band: Band, samples: np.ndarray) -> int:
    """How many probes are, pixel for pixel, one of these samples."""
    probes = trial.band.digests[trial.split.probes]
    return int(
        np.isin(probes.view(np.uint64)[:, 0], band.digests[samples].view(np.uint64)[:, 0]).sum()
    )


def warn_of_leaks(trials: Iterable[Trial]) -> dict[str, int]:
    """Also gives the attribute by which the result, and every report of it, says so."""
    if copies := max(probes_among(trial, trial.band, trial.split.gallery) for trial in set(trials)):
        logger.warning(f"{copies} probes are copies of enrolled images, which flatters accuracy.")
    return {"copied_probes": copies}


def even_blocks(whole: range, count: int) -> list[range]:
    edges = np.linspace(whole.start, whole.stop, min(count, len(whole)) + 1).astype(int).tolist()
    return [range(start, stop) for start, stop in pairwise(edges)]


def _adapt(recipe: Recipe, images: np.ndarray, seed: int) -> Recipe:
    return recipe.adapt(images, seed)


def _itself(value: Any) -> Any:
    return value


def _from_array(value: Any) -> Any:
    """NumPy's and xarray's numbers, such as a result's coordinates, as Python's."""
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)
