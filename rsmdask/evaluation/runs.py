"""One method on one split: its tasks, and the outcomes that they have given so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from rsmdask.evaluation import outcomes
from rsmdask.evaluation.inputs import step
from rsmdask.evaluation.ledger import Ledger
from rsmdask.evaluation.outcomes import Enrolment, Fitted
from rsmdask.evaluation.recipes import Recipe
from rsmdask.evaluation.stopwatch import seconds_per_image
from rsmdask.evaluation.subspaces import SubspaceTasks
from rsmdask.evaluation.trials import Trial, even_blocks
from rsmdask.methods.contract import Draw
from rsmdask.methods.rsm.method import SubspaceMethod
from rsmdask.methods.rsm.scatter import Basis, Scatter
from rsmdask.runtime.execution import Output
from rsmdask.runtime.graph import digest
from rsmdask.storage.results import Piece

_MOST_BLOCK_PROBES = 1280
_MOST_BLOCK_SCORES = 8 << 20
_TIMED_PROBES = 32
_OUTCOMES_VERSION = 2


@dataclass(eq=False)
class Run:
    """``trials`` has one band, or those to fuse; ``sizes`` has the N, m and L for each."""

    label: str
    recipe: Recipe
    trials: tuple[Trial, ...]
    draw: Draw
    sizes: list[dict[str, int]] = field(default_factory=list)
    keeps_scores: bool = False
    _outcomes: dict[str, Piece] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        contents = [trial.content for trial in self.trials]
        return digest(
            "evaluate", _OUTCOMES_VERSION, self.recipe.family, contents, self.sizes, self.draw
        )

    @cached_property
    def blocks(self) -> dict[str, range]:
        """Cut by the data alone, since BLAS rounds a method's scores by the size of a block."""
        probes, gallery = len(self.trials[0].truth), len(self.trials[0].gallery_palms)
        most = max(1, min(_MOST_BLOCK_PROBES, _MOST_BLOCK_SCORES // gallery))
        return {f"{b.start}-{b.stop}": b for b in even_blocks(range(probes), -(-probes // most))}

    def reuse(self, pieces: Mapping[str, Piece]) -> None:
        for part, piece in pieces.items():
            if "scores" in piece or not self.keeps_scores:
                self._outcomes[part] = piece

    def finished_blocks(self) -> list[Piece] | None:
        """The outcome of every block in order, once all are there."""
        if self.blocks.keys() <= self._outcomes.keys():
            return [self._outcomes[part] for part in self.blocks]
        return None

    def outputs(
        self, tasks_of: Callable[[Trial, str], SubspaceTasks], ledger: Ledger
    ) -> list[Output]:
        """A task for each block that is missing."""
        missing = {part: b for part, b in self.blocks.items() if part not in self._outcomes}
        if not missing:
            return []
        bands = [tasks_of(trial, self.label) for trial in self.trials]
        graph, is_shared = bands[0].graph, not self.recipe.method.scores_are_random
        deciding, scoring = (
            list(map(partial(_enrolment, draw), bands, self.sizes))
            for draw in (self.draw, Draw(self.draw.seed) if is_shared else self.draw)
        )
        timings, outputs = list(map(_timing, bands)), []
        for part, block in missing.items():
            truth = self.trials[0].truth[block.start : block.stop]
            each_band = (scoring, [band.probes(block) for band in bands], timings)
            given = (*(List(*refs) for refs in each_band), truth)
            if is_shared:
                scored: Any = graph.add("score-probes", (each_band, truth), outcomes.score, *given)
            else:
                scored = Task(None, outcomes.score, *given)
            arguments = (List(*deciding), scored, truth, self.keeps_scores)
            content = (self.key, part, self.keeps_scores)
            task = graph.add("identify-probes", content, outcomes.identify, *arguments)
            keep = partial(self._keep, ledger, part)
            outputs.append(Output(task, "Identify probes", keep, len(block)))
        return outputs

    def _keep(self, ledger: Ledger, part: str, outcome: Piece) -> None:
        self._outcomes[part] = outcome
        ledger.save(self.key, part, outcome)


def _enrolment(draw: Draw, band: SubspaceTasks, sizes: dict[str, int]) -> TaskRef:
    if type(band.given.method).fit is SubspaceMethod.fit:  # the repeats share most of that
        fit, lessons = _fit_subspaces, (band.basis, band.scatter)
    else:
        fit, lessons = _fit, (band.training, band.trial.training_palms)  # type: ignore[assignment]
    fitted = step(band.graph, "fit-method", fit, band.recipe, sizes, *lessons, draw)
    return step(band.graph, "enrol-gallery", Enrolment.of, fitted, band.gallery, band.gallery_palms)


def _timing(band: SubspaceTasks) -> TaskRef:
    """Images are prepared once for every run, so a few are prepared again to time it."""
    images = band.trial.band.gather(band.graph, band.trial.band.usable[:_TIMED_PROBES])
    return step(band.graph, "time-preparation", seconds_per_image, band.recipe, images)


def _fit(
    recipe: Recipe, sizes: Mapping[str, int], images: np.ndarray, palms: np.ndarray, draw: Draw
) -> Fitted:
    return Fitted(recipe, recipe.sized(sizes).fit(recipe.lend(images), recipe.lend(palms), draw))


def _fit_subspaces(
    recipe: Recipe, sizes: Mapping[str, int], basis: Basis, scatter: Scatter, draw: Draw
) -> Fitted:
    method = recipe.sized(sizes)
    return Fitted(recipe, method.matcher(method.train(basis, scatter, draw), scatter))
