"""One method on one split: its tasks, and the outcomes that they have given so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from dask.task_spec import List, TaskRef

from rsmdask.evaluation.ledger import Ledger
from rsmdask.evaluation.outcomes import Enrolment, Fitted, identify, time_preparation
from rsmdask.evaluation.own_methods import lent
from rsmdask.evaluation.recipes import Recipe
from rsmdask.evaluation.study import Trial, TrialInputs, even_blocks
from rsmdask.methods.contract import Draw
from rsmdask.runtime.execution import Output
from rsmdask.runtime.graph import Graph, digest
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
    outcomes: dict[str, Piece] = field(default_factory=dict)
    keeps_scores: bool = False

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
        self.outcomes = {
            part: piece
            for part, piece in pieces.items()
            if "scores" in piece or not self.keeps_scores
        }

    def finished_blocks(self) -> list[Piece] | None:
        """The outcome of every block in order, once all are there."""
        if self.blocks.keys() <= self.outcomes.keys():
            return [self.outcomes[part] for part in self.blocks]
        return None

    def outputs(self, graph: Graph, ledger: Ledger) -> list[Output]:
        inputs = [trial.inputs(graph, self.recipe) for trial in self.trials]
        outputs = []
        for part, block in self.blocks.items():
            if part not in self.outcomes:
                enrolments = List(*map(partial(_enrolment, self.draw), inputs, self.sizes))
                probes = List(*(band.probes(block) for band in inputs))
                scored = List(*map(partial(self._shared_scores, block), inputs, self.sizes))
                truth = self.trials[0].truth[block]
                given = (
                    enrolments,
                    probes,
                    scored,
                    truth,
                    List(*map(_timing, inputs)),
                    self.keeps_scores,
                )
                content = (self.key, part, self.keeps_scores)
                task = graph.add("identify-probes", content, identify, *given)
                keep = partial(self._keep, ledger, part)
                outputs.append(Output(task, "Identify probes", keep, len(block)))
        return outputs

    def _shared_scores(
        self, block: range, inputs: TrialInputs, sizes: dict[str, int]
    ) -> TaskRef | None:
        if self.recipe.method.scores_are_random:
            return None
        scoring = (_enrolment(Draw(self.draw.seed), inputs, sizes), inputs.probes(block))
        return inputs.graph.add("score-probes", scoring, Enrolment.score, *scoring)

    def _keep(self, ledger: Ledger, part: str, outcome: Piece) -> None:
        self.outcomes[part] = outcome
        ledger.save(self.key, part, outcome)


def _enrolment(draw: Draw, inputs: TrialInputs, sizes: dict[str, int]) -> TaskRef:
    graph, trial = inputs.graph, inputs.trial
    fitting = (inputs.recipe, sizes, inputs.training, trial.training_palms, tuple(draw))
    fitted = graph.add("fit-method", fitting, _fit, *fitting)
    enrolling = (fitted, inputs.gallery, trial.gallery_palms)
    return graph.add("enrol-gallery", enrolling, _enrol, *enrolling)


def _timing(inputs: TrialInputs) -> TaskRef:
    """Images are prepared once for every run, so a few are prepared again to time it."""
    graph, band = inputs.graph, inputs.trial.band
    timed = (inputs.recipe, band.raw(graph, band.usable[:_TIMED_PROBES]))
    return graph.add("time-preparation", timed, time_preparation, *timed)


def _fit(
    recipe: Recipe,
    sizes: Mapping[str, int],
    images: np.ndarray,
    palms: np.ndarray,
    draw: tuple[int, int],
) -> Fitted:
    matcher = recipe.sized(sizes).fit(lent(recipe, images), lent(recipe, palms), Draw(*draw))
    return Fitted(recipe, matcher)


def _enrol(fitted: Fitted, images: np.ndarray, palms: np.ndarray) -> Enrolment:
    return Enrolment(fitted, fitted.encode(images), palms)
