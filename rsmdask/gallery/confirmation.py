"""The check that a match is of a palm, and not of something else that both images show."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.gallery.encoder import Encoder
from rsmdask.labels import place_in_palm
from rsmdask.methods.agreement.measure import agreement
from rsmdask.threads import one_blas_thread

ONLY_IN_PART = "the images agree only in part, as when they share a mark or show little detail"
FIXED_PATTERN = "the images share a pattern, such as the sensor's own, but not the palm's lines"

_USUAL_LEVEL = 0.17  # which real strangers do not reach, and one palm's samples do
_TO_ACCEPT, _TO_ENROL = 0.65, 0.3  # of the training palms' own median level, if that is less
_CALIBRATION_PAIRS = 64
_PAIRS_OF_A_TASK = 256


class Confirmation(NamedTuple):
    """What a pair must show. A gallery's manifest stores these fields."""

    level: float = _USUAL_LEVEL  # of agreement, for a probe to be accepted
    enrolment_level: float = _USUAL_LEVEL  # for a sample to join its palm's others
    hands_move: bool = True  # between captures, so that what lies exactly still is no palm

    @classmethod
    def fit(
        cls, encoder: Encoder, templates: np.ndarray, skin: np.ndarray, palms: np.ndarray
    ) -> "Confirmation":
        """The usual demands, unless most training palms' own samples are too poor for them."""
        order = np.argsort(palms, kind="stable")
        seconds = np.flatnonzero(place_in_palm(palms)[order] == 1)
        seconds = seconds[np.argsort(order[seconds])][:_CALIBRATION_PAIRS]
        if not len(seconds) or encoder.pictures == "none":
            return cls()
        probes, others = order[seconds], order[seconds - 1]
        pictures = encoder.pictures_in(templates[probes]), encoder.pictures_in(templates[others])
        enough = _USUAL_LEVEL / _TO_ENROL
        with one_blas_thread():
            found = agreement(skin[probes], *pictures, enough, encoder.detail)
        usual = float(np.median(found.level))
        to_accept, to_enrol = (
            min(_USUAL_LEVEL, usual * share) for share in (_TO_ACCEPT, _TO_ENROL)
        )
        return cls(to_accept, to_enrol, bool(found.is_fixed_pattern.mean() <= 0.5))

    def objections(
        self, encoder: Encoder, probes: np.ndarray, skin: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        """For each pair of templates, why they do not show one palm, or ""."""
        reasons = np.full(len(probes), "", object)
        if len(probes) and encoder.pictures != "none":
            pictures = encoder.pictures_in(probes), encoder.pictures_in(others)
            found = agreement(skin, *pictures, self.level, encoder.detail)
            reasons[found.level < self.level] = ONLY_IN_PART
            reasons[found.is_fixed_pattern & self.hands_move] = FIXED_PATTERN
        return reasons

    def admits(
        self, encoder: Encoder, probes: np.ndarray, skin: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        """Whether each pair may be enrolled as one palm. Many pairs are shared among tasks."""
        objections = partial(self._replace(level=self.enrolment_level).objections, encoder)
        if len(probes) <= _PAIRS_OF_A_TASK:
            with one_blas_thread():
                return objections(probes, skin, others) == ""
        from rsmdask.runtime.execution import parallel_map

        cuts = batches(len(probes), _PAIRS_OF_A_TASK)
        shares = ([side[cut] for cut in cuts] for side in (probes, skin, others))
        return np.concatenate(parallel_map("compare-samples", objections, *shares)) == ""
