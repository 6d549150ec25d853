"""One method on one split: its tasks, and the outcomes that they have given so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from dask.task_spec import List, TaskRef

from rsmdask.evaluation import outcomes
from rsmdask.evaluation.inputs import step
from rsmdask.evaluation.ledger import Ledger
from rsmdask.evaluation.outcomes import Enrolment, Fitted
from rsmdask.evaluation.recipes import Recipe
from rsmdask.evaluation.stopwatch import seconds_per_image
from rsmdask.evaluation.subspaces import SubspaceTasks
from rsmdask.evaluation.trials import Trial, even_blocks
from rsmdask.methods.contract import Draw
from rsmdask.methods.rsm.scatter import Basis, Scatter
from rsmdask.runtime.execution import Output
from rsmdask.runtime.graph import digest, nested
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

    def missing(self) -> list[str]:
        return [part for part in self.blocks if part not in self._outcomes]

    def finished_blocks(self) -> list[Piece] | None:
        """The outcome of every block in order, once all are there."""
        return None if self.missing() else [self._outcomes[part] for part in self.blocks]

    @property
    def votes_in_bulk(self) -> bool:
        """Plain RSM's votes do not follow the batch, and each batch projects the gallery again."""
        return self.recipe.method.decides_in_bulk

    def outputs(
        self, tasks_of: Callable[[Trial, str], SubspaceTasks], ledger: Ledger, bulk: int
    ) -> list[Output]:
        """A task for each missing block, or for ``bulk`` of them if it `votes_in_bulk`."""
        if not (missing := self.missing()):
            return []
        bands = [tasks_of(trial, self.label) for trial in self.trials]
        graph, is_shared = bands[0].graph, not self.recipe.method.scores_are_random
        deciding, scoring = (
            list(map(partial(_enrolment, draw), bands, self.sizes))
            for draw in (self.draw, Draw(self.draw.seed) if is_shared else self.draw)
        )
        timings = list(map(_timing, bands))

        def scored(block: range) -> Any:
            truth = self.trials[0].truth[block.start : block.stop]
            each_band = (scoring, [band.probes(block) for band in bands], timings)
            given = (*(List(*refs) for refs in each_band), truth)
            if is_shared:
                return graph.add("score-probes", (each_band, truth), outcomes.score, *given)
            return nested(outcomes.score, *given)

        outputs, count = [], -(-len(missing) // bulk) if self.votes_in_bulk else len(missing)
        for some in even_blocks(range(len(missing)), count):
            parts = missing[some.start : some.stop]
            blocks = [self.blocks[part] for part in parts]
            given = (List(*deciding), List(*map(scored, blocks)), self.keeps_scores)
            content = (self.key, parts, self.keeps_scores)
            task = graph.add("identify-probes", content, outcomes.identify, *given)
            keep = partial(self._keep, ledger, parts)
            outputs.append(Output(task, "Identify probes", keep, sum(map(len, blocks))))
        return outputs

    def _keep(self, ledger: Ledger, parts: list[str], pieces: list[Piece]) -> None:
        for part, piece in zip(parts, pieces, strict=True):
            self._outcomes[part] = piece
            ledger.save(self.key, part, piece)


def _enrolment(draw: Draw, band: SubspaceTasks, sizes: dict[str, int]) -> TaskRef:
    if band.given.sizes and band.given.method.fits_in_two_steps:  # the repeats share most of that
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
    return Fitted(recipe, method.fit_analysed((basis, scatter), draw))
