"""Any method that scores pairs, through the method contract alone. Every search is exhaustive."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from rsmdask.errors import InputError
from rsmdask.gallery.stages.contract import Stages, unaligned
from rsmdask.methods.contract import Decision, Matcher
from rsmdask.methods.robust.matcher import Candidates
from rsmdask.methods.robust.shortlist import Quota

FEWEST_PALMS = 8

_MOST_PALMS = 300  # that set the scale of the scores
_DEVIATION = 0.05  # of strangers' scores, which leaves room for a palm's own below 1
_NEAREST = 1e-6  # of the usual gap: a copy's
_HEADER = 8  # bytes of a template: NumPy's name for its type


class WholeStages(Stages):
    """A template is the prepared image, and a score is the method's, mapped to -1..1.

    The gap between a pair's score and a template's score with itself is taken as a logarithm, and
    scaled so that the training palms' strangers have mean 0 and a fixed deviation. All methods can
    then share thresholds.
    """

    shortlists = False
    quotas = (Quota(1, 1),)
    real_strangers = (3.5 * _DEVIATION, 0.6 * _DEVIATION)

    def __init__(self, matcher: Matcher, shape: tuple[int, ...], scale: np.ndarray) -> None:
        self.matcher, self.shape, self.scale = matcher, shape, scale  # own score, gap, deviation

    @staticmethod
    def encode(prepared: np.ndarray) -> np.ndarray:
        dtype = np.dtype("<f4") if prepared.dtype.kind == "f" else prepared.dtype
        header = np.full((len(prepared), 1), dtype.str, f"S{_HEADER}")
        if dtype.kind == "f" and np.abs(prepared).max(initial=0) > np.finfo("f4").max:
            raise InputError("Some images' pixel values are out of all scale. Bring them near 1.")
        values = np.ascontiguousarray(prepared, dtype).reshape(len(prepared), -1)
        return np.hstack([header.view(np.uint8), values.view(np.uint8)])

    @staticmethod
    def decode(templates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        dtype = templates[0, :_HEADER].tobytes().rstrip(b"\0").decode()
        return templates[:, _HEADER:].copy().view(dtype).reshape(-1, *shape)

    @classmethod
    def of(cls, matcher: Matcher, prepared: np.ndarray, palms: np.ndarray) -> Self:
        kind = type(matcher)
        if kind.score_palms is not Matcher.score_palms or kind.decide is not Matcher.decide:
            raise InputError(
                f"A gallery scores each sample by itself, which {kind.__name__} does not. "
                "Choose another method, such as rsm-robust."
            )
        if palms.max() + 1 < FEWEST_PALMS:
            raise InputError(f"This method needs {FEWEST_PALMS} palms to start. Use rsm-robust.")
        firsts = matcher.encode(prepared[np.unique(palms, return_index=True)[1][:_MOST_PALMS]])
        scores = matcher.score(firsts, firsts).astype(float)
        gaps = scores.max() - scores[~np.eye(len(scores), dtype=bool)]
        logs = np.log(gaps[gaps > _NEAREST * gaps.max()])
        if not len(logs) or not logs.std():
            raise InputError("This method cannot tell the palms apart. Choose another.")
        scale = np.array([scores.max(), np.exp(logs.mean()), logs.std()])
        return cls(matcher, prepared.shape[1:], scale)

    def arrays(self) -> dict[str, np.ndarray]:
        """The matcher is a dataclass. Its arrays are stored as they are, and the rest as JSON."""
        fields = {f.name: getattr(self.matcher, f.name) for f in dataclasses.fields(self.matcher)}  # type: ignore[arg-type]
        arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
        others = {name: value for name, value in fields.items() if name not in arrays}
        text = json.dumps(
            [type(self.matcher).__name__, others, self.shape], default=np.generic.item
        )
        own = {"matcher": np.frombuffer(text.encode(), np.uint8), "scale": self.scale}
        return own | {f"matcher-{name}": array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        name, fields, shape = json.loads(arrays["matcher"].tobytes())
        fields |= {key.partition("-")[2]: array for key, array in arrays.items() if "-" in key}
        if not (kind := _built_in(Matcher).get(name)):
            raise InputError(f"This rsmdask has no matcher {name}. Create the gallery again.")
        return cls(kind(**fields), tuple(shape), arrays["scale"])

    def embed(self, templates: np.ndarray) -> np.ndarray:
        """There is no embedding. A template that would fail every later search is refused here."""
        if len(templates):
            self.matcher.encode(self.decode(templates, self.shape))
        return np.zeros((len(templates), 1), np.int8)

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        own, usual, deviation = self.scale
        sides = (self.matcher.encode(self.decode(side, self.shape)) for side in (probes, gallery))
        gaps = np.maximum((own - self.matcher.score(*sides)) / usual, _NEAREST)
        return np.tanh(np.log(gaps) * (-_DEVIATION / deviation)).astype(np.float32)

    def compare(
        self, probes: np.ndarray, gallery: np.ndarray, samples: np.ndarray, start: Any = None
    ) -> Candidates:
        return unaligned(samples, np.take_along_axis(self.score(probes, gallery), samples, axis=1))

    def vote(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, compared: Candidates
    ) -> Decision:
        """The best score wins, and nobody votes."""
        return Decision(compared.scores.argmax(axis=1), np.zeros(compared.scores.shape, int))


def _built_in(base: type) -> dict[str, type]:
    """The loaded subclasses of rsmdask's own, by name: a store cannot name any other code."""
    found = {base.__name__: base} if base.__module__.startswith("rsmdask.methods.") else {}
    for subclasses in map(_built_in, base.__subclasses__()):
        found |= subclasses
    return found
