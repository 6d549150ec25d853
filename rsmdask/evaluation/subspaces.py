"""RSM as tasks: scatter reduced over blocks of palms, then training and search fanned out."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef

from rsmdask.evaluation.recipes import Recipe
from rsmdask.evaluation.study import TrialInputs
from rsmdask.methods.contract import Draw
from rsmdask.methods.rsm import scatter
from rsmdask.methods.rsm.model import Ensemble, check_rank
from rsmdask.methods.rsm.scatter import Basis, Moments, Scatter

_FAN_IN = 4


@dataclass(eq=False)
class SubspaceTasks:
    """The tasks of one trial. Its two passes serve every N, m, L and repeat."""

    inputs: TrialInputs
    largest_N: int = 1

    @cached_property
    def basis(self) -> TaskRef:
        graph = self.inputs.graph
        moments = self._sum("sum-covariance", _block_moments)
        return graph.add("find-basis", moments, scatter.principal_basis, moments)

    @cached_property
    def scatter(self) -> TaskRef:
        return self._sum("sum-scatter", _block_scatter, self.basis)

    @cached_property
    def rank(self) -> TaskRef:
        """d. Training waits for it, so that too large an N is refused before any search."""
        content = (self.basis, self.scatter, self.largest_N)
        return self.inputs.graph.add("check-rank", content, _rank, *content)

    def search(
        self,
        sizes: Mapping[str, int],
        m_values: Sequence[int],
        draw: Draw,
        block: range,
        *,
        shared: bool,
        by_probe: bool = False,
    ) -> TaskRef:
        """A task that counts the probes of ``block`` that are right at each m and each L.

        A ``shared`` ensemble is a task of its own, for several blocks. ``by_probe`` asks instead
        which probes are right at each m and the last L.
        """
        inputs, trial, graph = self.inputs, self.inputs.trial, self.inputs.graph
        training = (inputs.recipe, self.basis, self.scatter, self.rank, dict(sizes), tuple(draw))
        ensemble = (
            graph.add("train-subspaces", training, _train, *training)
            if shared
            else Task(None, _train, *training)
        )
        truth = trial.truth[block.start : block.stop]
        search = (
            inputs.recipe,
            dict(sizes),
            inputs.gallery,
            self._gallery_palms,
            inputs.probes(block),
            truth,
            tuple(m_values),
        )
        count = _right_by_probe if by_probe else _right_by_L
        return graph.add(
            "search-and-vote", (training, search, shared, by_probe), count, ensemble, *search
        )

    @cached_property
    def _gallery_palms(self) -> TaskRef:
        palms = self.inputs.trial.gallery_palms
        return self.inputs.graph.add("label-gallery", palms, np.asarray, palms)

    def _sum(self, name: str, function: Callable[..., Any], *args: TaskRef) -> TaskRef:
        graph, palms = self.inputs.graph, self.inputs.trial.training_palms
        parts = []
        for block in scatter.palm_blocks(palms):
            content = (self.inputs.training, block, palms[block], *args)
            parts.append(graph.add(name, content, function, *content))
        total, *rest = parts
        for start in range(0, len(rest), _FAN_IN):  # a chain keeps the order of the sum
            terms = (total, *rest[start : start + _FAN_IN])
            total = graph.add("add-blocks", terms, _add_in_order, *terms)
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
    recipe: Recipe,
    basis: Basis,
    sums: Scatter,
    _: int,
    sizes: Mapping[str, int],
    draw: tuple[int, int],
) -> Ensemble:
    return recipe.sized(sizes).train(basis, sums, Draw(*draw))


def _right(
    ensemble: Ensemble,
    recipe: Recipe,
    sizes: Mapping[str, int],
    gallery: np.ndarray,
    palms: np.ndarray,
    probes: np.ndarray,
    truth: np.ndarray,
    m_values: Sequence[int],
) -> Iterator[np.ndarray]:
    """(probe, m) whether the winner is the true palm, at L = 1, 2, ..."""
    expected = np.repeat(truth[:, None], len(m_values), axis=1).astype(np.int32)
    for winners in recipe.sized(sizes).winners(ensemble, gallery, palms, probes, m_values):
        yield winners == expected


def _right_by_L(*args: Any) -> np.ndarray:
    """(m, L) counts. Most probes are right, so the wrong ones are quicker to count."""
    counts = []
    for right in _right(*args):
        probes, stages = right.shape
        counts.append(probes - np.bincount(np.flatnonzero(~right) % stages, minlength=stages))
    return np.array(counts, np.int32).T


def _right_by_probe(*args: Any) -> np.ndarray:
    return deque(_right(*args), maxlen=1).pop()
