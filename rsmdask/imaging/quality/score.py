"""A quality from 0 to 1: a logistic model of whether an ROI matches a clean sample of its palm.

The weights are rounded from a fit to `rsm-robust`'s scores on real ROIs and spoiled copies of
them. scripts/papers/roi_quality.py measures the result.
"""

import numpy as np

from rsmdask.imaging.quality.measures import Measures

_FLAWLESS = 3.5  # the log of the odds that an ROI with no flaw matches
_WORST = -20  # keeps the quality above 0, which is for failures


def quality_score(measures: Measures) -> np.ndarray:
    """(sample,) above 0 and below 1."""
    flaws = [
        8.0 * _log_excess(measures.whiteness, 0.85),  # noise, or a JPEG's blocks
        2.0 * _log_excess(0.6, measures.sharpness),  # blur
        1.5 * _excess(measures.regularity, 0.9),  # motion blur
        0.6 * _log_excess(0.1, measures.coarse),  # faint lines
        0.3 * _log_excess(1.2 * measures.spread, measures.coarse),  # uneven light
        1.5 * _excess(measures.unevenness, 0.3),  # parts that are not skin
        6.0 * measures.steps,
        10.0 * measures.black,
        5.0 * measures.burnt_out,
    ]
    log_odds = (_FLAWLESS - np.sum(flaws, axis=0)).clip(min=_WORST)
    return 1 / (1 + np.exp(-log_odds))


def _excess(values: np.ndarray, harmless: float) -> np.ndarray:
    return (values - harmless).clip(min=0)


def _log_excess(larger: np.ndarray | float, smaller: np.ndarray | float) -> np.ndarray:
    return np.log(np.maximum(larger / smaller, 1))
