"""The field's figures, from the outcomes of a trial's blocks."""

from collections.abc import Sequence

import numpy as np

from rsmdask.storage.results import Piece


def joined(blocks: Sequence[Piece], name: str) -> np.ndarray:
    return np.concatenate([block[name] for block in blocks])


def cmc(ranks: np.ndarray, longest: int) -> np.ndarray:
    """The share of probes whose palm is among the first 1, 2, ... ``longest``."""
    return np.bincount(ranks, minlength=longest + 1)[1 : longest + 1].cumsum() / len(ranks)


def error_rates(blocks: Sequence[Piece]) -> tuple[np.ndarray, np.ndarray]:
    """FMR and FNMR at rising thresholds, where a score at the threshold is a match."""
    genuine = np.sort(joined(blocks, "genuine"))
    thresholds = np.r_[np.union1d(genuine, joined(blocks, "tail_scores")), np.inf]
    matches = sum(
        np.r_[0, block["tail_counts"]][np.searchsorted(-block["tail_scores"], -thresholds, "right")]
        for block in blocks
    )
    with np.errstate(invalid="ignore"):  # a gallery of one palm has no impostors
        return matches / matches[0], np.searchsorted(genuine, thresholds) / len(genuine)


def equal_error_rate(fmr: np.ndarray, fnmr: np.ndarray) -> float:
    """The mean of FMR and FNMR at the threshold where they are closest."""
    closest = np.abs(fmr - fnmr).argmin()
    return float(fmr[closest] + fnmr[closest]) / 2
