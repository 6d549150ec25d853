"""The figures of one run, by the names of the result's variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rsmdask.evaluation.metrics import rates
from rsmdask.evaluation.metrics.rates import Tradeoff, joined
from rsmdask.storage.results import Checkpoint

LONGEST_CMC = 500
HISTOGRAM_BINS = 100

Figures = dict[str, Any]

_BY_PROBE = (
    "predicted",
    "runner_up",
    "true_rank",
    "votes",
    "true_votes",
    "genuine",
    "best_impostor",
)


def rank_figures(blocks: Sequence[Checkpoint]) -> Figures:
    is_right = joined(blocks, "true_rank") == 1
    return {"accuracy": is_right.mean(), "errors": np.sum(~is_right), "is_right": is_right}


def identification_figures(blocks: Sequence[Checkpoint], palms: int) -> Figures:
    """From the outcomes of a run's blocks, in a data set of so many ``palms``."""
    figures = rank_figures(blocks) | {n: joined(blocks, n) for n in _BY_PROBE if n in blocks[0]}
    ranks, genuine, tradeoff = figures["true_rank"], figures["genuine"], Tradeoff.of_blocks(blocks)
    figures |= {
        "cmc": rates.cmc(ranks, min(LONGEST_CMC, palms)),
        "eer": tradeoff.equal_error()[0],
        "fnmr": tradeoff.misses_at(rates.FMR),
        "fmr_at_genuine": tradeoff.alarm_rates(genuine),
        "seconds_per_probe": sum(block["seconds"] for block in blocks) / len(ranks),
        "template_bytes": blocks[0]["template_bytes"],
        "one_to_one": blocks[0]["one_to_one"],
    }
    if "pair_genuine" in blocks[0]:
        moments = np.sum([block["pair_moments"] for block in blocks], axis=0)
        figures |= pair_figures(Tradeoff.of_blocks(blocks, "pair_"), moments)
    if figures["one_to_one"]:  # or a search without the probe's palm would score otherwise
        searches = Tradeoff.of_searches(genuine, figures["best_impostor"], ranks == 1)
        figures["fnir"] = searches.misses_at(rates.FPIR)
    return figures


def all_pairs_figures(genuine: np.ndarray, edges: np.ndarray, counts: np.ndarray) -> Figures:
    """From the genuine scores, and the counts of impostor scores between ``edges``."""
    tradeoff = Tradeoff.of_counts(genuine, edges, counts)
    middles = (edges + np.append(edges[1:], edges[-1])) / 2
    moments = np.array([np.sum(counts * middles**power) for power in range(3)])
    figures = pair_figures(tradeoff, moments)
    return figures | {
        "eer": figures["pair_eer"],
        "fnmr": figures["pair_fnmr"],
        "fmr_at_genuine": tradeoff.alarm_rates(genuine),
    }


def pair_figures(tradeoff: Tradeoff, impostor_moments: np.ndarray) -> Figures:
    """What papers print of the scores of image pairs."""
    genuine, impostors = tradeoff.genuine.astype(np.float64), tradeoff.alarms[0]
    eer, threshold = tradeoff.equal_error()
    figures = {
        "pair_eer": eer,
        "pair_eer_threshold": threshold,
        "pair_fnmr": tradeoff.misses_at(rates.FMR),
        "pair_tar": 1 - tradeoff.misses_at(rates.FAR),
        "pair_counts": np.array([len(genuine), impostors]),
    }
    if not impostors:
        return figures
    mean, square = impostor_moments[1:] / impostor_moments[0]
    spread = np.sqrt((genuine.var() + max(0, square - mean**2)) / 2)
    ends = np.r_[genuine[[0, -1]], tradeoff.impostor[[0, -1]]]
    edges = np.histogram_bin_edges(ends, HISTOGRAM_BINS)
    shares = [
        np.histogram(genuine, edges)[0] / len(genuine),
        np.histogram(tradeoff.impostor, edges, weights=-np.diff(tradeoff.alarms))[0] / impostors,
    ]
    return figures | {
        "pair_d_prime": abs(genuine.mean() - mean) / spread if spread else np.nan,
        "pair_histogram": np.array(shares),
        "pair_bin_edges": edges,
    }
