"""What every method offers: prepare, fit, encode, score and, for an ensemble, decide."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rsmdask.labels import place_in_palm


class Draw(NamedTuple):
    """What a method's random choices may depend on."""

    seed: int = 0
    repeat: int = 0


class Decision(NamedTuple):
    """An ensemble's answer: (probe,) winning palms and (probe, palm) votes."""

    winners: np.ndarray
    votes: np.ndarray


class Matcher(ABC):
    """A fitted method. Palms are numbered from 0, and every number is used."""

    is_one_to_one: ClassVar[bool] = True
    """Whether `score_palms` scores each palm with no regard to the other palms."""

    def encode(self, prepared: np.ndarray) -> np.ndarray:
        """One template for each prepared image, (sample, ...)."""
        return prepared

    @abstractmethod
    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """(probe, sample) similarities of templates, each with no regard to the other samples."""

    def score_palms(self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray) -> np.ndarray:
        """(probe, palm) similarities: by default, that of each palm's best sample."""
        return best_per_palm(self.score(probes, gallery), palms)

    def decide(self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray) -> Decision | None:
        """An ensemble's vote. Without one, the best score wins."""
        return None

    def groundwork(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray
    ) -> tuple[Any, ...]:
        """More arguments for `decide`, such as a shortlist. Repeats that share scores share it."""
        return ()


class Method:
    """A way to identify palms. A method that learns nothing may be its own `Matcher`.

    Built-in methods are frozen dataclasses, whose fields are the options of `evaluate` that they
    take.
    """

    version: ClassVar[int] = 1
    """Raise it when answers change, so that stored work is not reused."""

    is_random: ClassVar[bool] = False
    """Whether `fit` uses its draw. If not, one run serves every repeat."""

    scores_are_random: ClassVar[bool] = True
    """If not, and only `decide` follows the draw, the repeats share their scores."""

    adapts_to: ClassVar[int] = 0
    """How many training images `adapt` wants, if any."""

    def adapt(self, images: np.ndarray, seed: int) -> Self:
        """This method, with whatever `prepare` must learn from unprepared training images."""
        return self

    def prepare(self, images: np.ndarray) -> np.ndarray:
        """Turn (sample, row, col) ROIs, each by itself, into what `fit` and `encode` take."""
        return images

    def prepared_shape(self, images: np.ndarray) -> tuple[int, ...]:
        """The shape of one prepared image. Asked before `adapt`, to refuse bad sizes early."""
        return self.prepare(images[:1]).shape[1:]

    def fit(self, prepared: np.ndarray, palms: np.ndarray, draw: Draw) -> Matcher:
        """Learn from the training samples, leaving this object as it is."""
        if not isinstance(self, Matcher):
            raise NotImplementedError(f"{type(self).__name__} needs `fit`, or to be a Matcher too")
        return self


def best_per_palm(scores: np.ndarray, palms: np.ndarray) -> np.ndarray:
    """From (probe, sample) scores to (probe, palm)."""
    order = np.argsort(palms, kind="stable")
    rank = place_in_palm(palms)[order]
    best = scores.take(order[rank == 0], axis=1)
    for nth in range(1, rank.max() + 1):
        samples = order[rank == nth]
        if len(samples) == best.shape[1]:
            np.maximum(best, scores.take(samples, axis=1), out=best)
        else:
            best[:, palms[samples]] = np.maximum(best[:, palms[samples]], scores[:, samples])
    return best
