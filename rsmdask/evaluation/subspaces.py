"""RSM as tasks: scatter reduced over blocks of palms, then training and search fanned out."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from rsmdask.compiled import compiled
from rsmdask.evaluation.inputs import step
from rsmdask.evaluation.recipes import Recipe
from rsmdask.evaluation.trials import TrialTasks
from rsmdask.methods.contract import Draw
from rsmdask.methods.rsm import scatter
from rsmdask.methods.rsm.model import Ensemble, check_rank
from rsmdask.methods.rsm.scatter import Basis, Moments, Scatter
from rsmdask.runtime.graph import nested

_FAN_IN = 4

Winners = Iterator[np.ndarray]  # (probe, m) palms at L = 1, 2, ...
Summary = Callable[[Winners, np.ndarray], np.ndarray]  # of those and each probe's true palm


def count_by_L(each_L: Winners, truth: np.ndarray) -> np.ndarray:
    """(m, L) probes that are right."""
    return np.array([_count_right(winners, truth) for winners in each_L]).T


def at_last_L(each_L: Winners, truth: np.ndarray) -> np.ndarray:
    """(probe, m) whether each is right."""
    return deque(each_L, maxlen=1).pop() == truth[:, None]


@compiled
def _count_right(winners: np.ndarray, truth: np.ndarray) -> np.ndarray:
    counts = np.zeros(winners.shape[1], np.int32)
    for probe in range(len(truth)):
        for stage in range(len(counts)):
            counts[stage] += winners[probe, stage] == truth[probe]
    return counts


@dataclass(eq=False)
class SubspaceTasks(TrialTasks):
    """A trial's two passes over its training samples serve every N, m, L and repeat."""

    largest_N: int = 1

    @cached_property
    def basis(self) -> TaskRef:
        moments = self._sum("sum-covariance", _block_moments)
        return step(self.graph, "find-basis", scatter.principal_basis, moments)

    @cached_property
    def scatter(self) -> TaskRef:
        return self._sum("sum-scatter", _block_scatter, self.basis)

    @cached_property
    def rank(self) -> TaskRef:
        """d. Training waits for it, so that too large an N is refused before any search."""
        return step(self.graph, "check-rank", _rank, self.basis, self.scatter, self.largest_N)

    def search(
        self,
        summary: Summary,
        sizes: Mapping[str, int],
        m_values: Sequence[int],
        draw: Draw,
        block: range,
        *,
        shared: bool,
    ) -> TaskRef:
        """A task that gives a ``summary`` of which probes of ``block`` are right.

        A ``shared`` ensemble is a task of its own, for several blocks or folds.
        """
        graph, method = self.graph, (self.recipe, dict(sizes))
        training = (*method, self.basis, self.scatter, draw, self.rank)
        if shared:
            ensemble: Any = step(graph, "train-subspaces", _train, *training)
        else:
            ensemble = nested(_train, *training)
        images = (self.gallery, self.gallery_palms, self.probes(block))
        groundwork: Any = ()
        if not self.given.method.scores_are_random:
            given = (self.recipe, self.basis, self.scatter, *images)
            groundwork = step(graph, "shortlist-palms", _groundwork, *given)
        truth = self.trial.truth[block.start : block.stop]
        search = (*method, *images, groundwork, tuple(m_values), truth)
        content = (summary.__name__, training, shared, search)
        return graph.add("search-and-vote", content, _search, summary, ensemble, *search)

    def _sum(self, name: str, function: Callable[..., Any], *args: TaskRef) -> TaskRef:
        graph, palms = self.graph, self.trial.training_palms
        total, *rest = (
            step(graph, name, function, self.training, block, palms[block], *args)
            for block in scatter.palm_blocks(palms)
        )
        for start in range(0, len(rest), _FAN_IN):  # a chain keeps the order of the sum
            total = step(graph, "add-blocks", _add_in_order, total, *rest[start : start + _FAN_IN])
        return total


def _add_in_order(*terms: Any) -> Any:
    return reduce(add, terms)


def _block_moments(images: np.ndarray, block: np.ndarray, palms: np.ndarray) -> Moments:
    return scatter.block_moments(images[block])


def _block_scatter(
    images: np.ndarray, block: np.ndarray, palms: np.ndarray, basis: Basis
) -> Scatter:
    return scatter.block_scatter(basis, images[block], palms)


def _rank(basis: Basis, _: Scatter, N: int) -> int:
    check_rank(basis, N)
    return basis.rank


def _train(
    recipe: Recipe, sizes: Mapping[str, int], basis: Basis, sums: Scatter, draw: Draw, _: int
) -> Ensemble:
    return recipe.sized(sizes).fit_search((basis, sums), draw)


def _groundwork(
    recipe: Recipe,
    basis: Basis,
    sums: Scatter,
    gallery: np.ndarray,
    palms: np.ndarray,
    probes: np.ndarray,
) -> tuple[Any, ...]:
    """It is the same for every ensemble, so the smallest will do."""
    method = recipe.sized({"N": 1, "m": 1, "L": 1})
    matcher = method.fit_analysed((basis, sums), Draw())
    return matcher.groundwork(matcher.encode(probes), matcher.encode(gallery), palms)


def _search(
    summary: Summary,
    ensemble: Ensemble,
    recipe: Recipe,
    sizes: Mapping[str, int],
    gallery: np.ndarray,
    palms: np.ndarray,
    probes: np.ndarray,
    groundwork: tuple[Any, ...],
    m_values: Sequence[int],
    truth: np.ndarray,
) -> np.ndarray:
    each_L = ensemble.winners(probes, gallery, palms, m_values, *groundwork)
    return summary(each_L, truth.astype(np.int32))
