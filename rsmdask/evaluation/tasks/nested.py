"""Search with a block of probes at many settings at once, and keep only who was right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.errors import InputError
from rsmdask.evaluation.tasks.fitting import AnalysedTraining, EnrolledGallery
from rsmdask.methods.contract import Draw, NestedSearch
from rsmdask.methods.spec import MethodSpec


@dataclass(frozen=True)
class FittedSearch:
    spec: MethodSpec
    search: NestedSearch


@dataclass(frozen=True)
class Groundwork:
    spec: MethodSpec
    arguments: tuple[Any, ...]


def fit_search(
    training: AnalysedTraining, late: dict[str, Any], draw: Draw, checked: None
) -> FittedSearch:
    """``checked`` makes it wait until all options are known to suit the training set."""
    spec = training.spec.with_options(late)
    return FittedSearch(spec, spec.fit_search(training.analysis, draw))


def lay_groundwork(gallery: EnrolledGallery, probes: np.ndarray) -> Groundwork:
    found = gallery.matcher.groundwork(*gallery.beside(gallery.encode(probes)))
    return Groundwork(gallery.spec, found)


def search(
    fitted: FittedSearch,
    probes: np.ndarray,
    gallery: np.ndarray,
    palms: np.ndarray,
    groundwork: Groundwork | None,
    values: Sequence[int],
    truth: np.ndarray,
    members: Sequence[int] | None,
) -> np.ndarray:
    """(value, member) counts of right probes, after every member of the ensemble.

    With ``members``, it is (value, member, probe) whether each is right, after those alone.
    """
    arguments = fitted.spec.lend((probes, gallery, palms, values))
    arguments += fitted.spec.lend(groundwork.arguments) if groundwork else ()
    truth, shape, right = truth.astype(np.int32), (len(truth), len(values)), []
    for member, winners in enumerate(fitted.search.winners(*arguments), start=1):
        if (winners := np.asarray(winners)).shape != shape:
            name = type(fitted.search).__name__
            raise InputError(f"{name} gave winners of shape {winners.shape}, not {shape}.")
        if members is None:
            right.append(_count_right(winners, truth))
        elif member in members:
            right.append((winners == truth[:, None]).T)
    return np.stack(right, axis=1)


@compiled
def _count_right(winners: np.ndarray, truth: np.ndarray) -> np.ndarray:
    counts = np.zeros(winners.shape[1], np.int32)
    for probe in range(len(truth)):
        for value in range(len(counts)):
            counts[value] += winners[probe, value] == truth[probe]
    return counts
