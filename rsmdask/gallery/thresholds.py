"""The score that a stranger reaches only at a stated rate.

Impostor scores, as Fisher's z, are taken to grow rarer exponentially. In real data they grow rarer
faster than that, so this errs toward refusing. A search's rate is at most the sum of its pairs'.
"""

import math
from typing import NamedTuple

import numpy as np

from rsmdask.errors import InputError

FPIR, FMR = 0.01, 0.0001
CROWD = 5  # the rank whose score shows how alike the gallery's palms look to a probe

_LEVEL_RATE = 0.003  # of impostor pairs are above a tail's level
_FEWEST_SCORES = 30
_SHARED_ERROR, _WIDER = 0.7, 1.4
_ALMOST_ONE = 1 - 1e-7
_FAR_OUT = 18  # times the distance from the first quartile to the median


class Tail(NamedTuple):
    """How rare high impostor scores are, on the scale of Fisher's z.

    `_LEVEL_RATE` of the pairs are above ``level``, and each further ``slope`` divides that by e.
    """

    level: float
    slope: float

    @classmethod
    def fit(cls, scores: np.ndarray) -> "Tail | None":
        """From impostor scores; None if they are too few."""
        pairs = len(scores)
        count = max(_FEWEST_SCORES, round(_LEVEL_RATE * pairs))
        if len(scores) <= max(count, 4 * _FEWEST_SCORES):
            return None
        highest = _fisher(np.sort(scores)[-count - 1 :])
        slope = float(np.mean(highest[1:] - highest[0]))
        return cls(float(highest[0]) + slope * math.log(count / pairs / _LEVEL_RATE), slope)

    def at_least(self, other: "Tail") -> "Tail":
        return Tail(*map(max, self, other))

    def threshold(self, rate: float, samples: int) -> float:
        """The score that a stranger reaches at most at this rate, against so many samples."""
        folds = math.log(_LEVEL_RATE * max(samples, 1) / rate)
        return math.tanh(self.level + self.slope * max(folds, 0))

    def above_crowd(self, rate: float, crowd: np.ndarray) -> np.ndarray:
        """A threshold for each probe, from its score at the rank CROWD (-inf if there is none).

        It holds even where the enrolled palms are more alike than those that the tail was fitted
        on.
        """
        return np.tanh(_fisher(crowd) + self.slope * math.log((CROWD - 1) / rate))


def calibrated(fitted: Tail | None, real: Tail, palms: int) -> Tail:
    """The tail to use: the ``fitted`` one, but never below that of ``real`` sensors.

    Synthetic strangers are easier than real ones. With too few ``palms`` to fit a tail, the real
    one is raised for the error of their mean image, which all strangers share.
    """
    guessed = Tail(real.level + _SHARED_ERROR / palms, real.slope * _WIDER)
    return real.at_least(fitted or guessed)


def far_out(best: np.ndarray) -> float:
    """A score so far above the probes' ``best`` impostor ones that it must be a genuine one."""
    quartile, median = np.quantile(_fisher(best), [0.25, 0.5])
    return math.tanh(median + _FAR_OUT * (median - quartile))


def checked_rate(name: str, rate: float) -> float:
    if not isinstance(rate, float | np.floating) or not 1e-15 <= rate < 1:
        raise InputError(
            f"{name} is a fraction between 0 and 1, such as 0.01 for 1%, not {rate!r}."
        )
    return float(rate)


def _fisher(scores: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(scores, -_ALMOST_ONE, _ALMOST_ONE, dtype=float))
