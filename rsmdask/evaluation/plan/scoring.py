"""A run that scores probes against a gallery, in blocks. Any method can be run this way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from dask.task_spec import List, TaskRef

from rsmdask.evaluation.metrics.figures import Figures, identification_figures, rank_figures
from rsmdask.evaluation.metrics.rates import joined
from rsmdask.evaluation.plan.runs import CellRun, Keep, Work, even_blocks
from rsmdask.evaluation.study.splits import BandSplit
from rsmdask.evaluation.tasks import scoring
from rsmdask.evaluation.tasks.builder import GraphBuilder
from rsmdask.hashing import digest
from rsmdask.methods.contract import Draw
from rsmdask.methods.spec import MethodSpec
from rsmdask.storage.results import Checkpoint

_VERSION = 3  # of the checkpoints
_MOST_BLOCK_PROBES = 1280
_MOST_BLOCK_SCORES = 8 << 20
_MOST_BULK = 4  # blocks of probes in a task, which then lasts a few seconds
_TASKS_PER_SLOT = 4  # so that the last ones end at about the same time
_NEEDED = {Keep.FIGURES: "genuine", Keep.SCORES: "scores"}  # in a checkpoint


class ScoringRun(CellRun):
    """One setting of a method on one split. Fused bands each have a spec and a split."""

    def __init__(
        self, specs: Sequence[MethodSpec], splits: Sequence[BandSplit], draw: Draw, keep: Keep
    ) -> None:
        self.specs, self.splits, self.draw, self.keep = specs, splits, draw, keep
        contents = [(s.key(), split.content) for s, split in zip(specs, splits, strict=True)]
        self.key = digest("evaluate", _VERSION, contents, draw)
        self._outcomes: dict[str, Checkpoint] = {}

    @cached_property
    def blocks(self) -> dict[str, range]:
        """Cut by the data alone, since BLAS rounds a method's scores by the size of a block."""
        probes, gallery = len(self.splits[0].probes), len(self.splits[0].gallery)
        most = max(1, min(_MOST_BLOCK_PROBES, _MOST_BLOCK_SCORES // gallery))
        return {f"{b.start}-{b.stop}": b for b in even_blocks(range(probes), -(-probes // most))}

    def add(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        for part, outcome in checkpoints.items():
            if part in self.blocks and _NEEDED.get(self.keep, "true_rank") in outcome:
                self._outcomes[part] = outcome

    def share_done(self) -> float:
        return len(self._outcomes) / len(self.blocks)

    def take_figures(self) -> Figures | None:
        if self.share_done() < 1:
            return None
        outcomes = [self._outcomes[part] for part in self.blocks]
        self._outcomes = {part: {} for part in self.blocks}
        if self.keep < Keep.FIGURES:
            return rank_figures(outcomes)
        figures = identification_figures(outcomes, len(self.splits[0].probes.images.labels.names))
        if self.keep == Keep.SCORES:
            figures["scores"] = joined(outcomes, "scores")
        return figures

    @classmethod
    def cut(cls, runs: Sequence[Self], slots: int) -> list["ScoringWork"]:
        missing = {run: [part for part in run.blocks if part not in run._outcomes] for run in runs}
        fair_share = sum(map(len, missing.values())) // (_TASKS_PER_SLOT * slots)
        work = []
        for run, parts in missing.items():
            bulk = (
                int(np.clip(fair_share, 1, _MOST_BULK))
                if run.specs[0].method.decides_in_bulk
                else 1
            )
            for some in even_blocks(range(len(parts)), -(-len(parts) // bulk)):
                work.append(ScoringWork(run, parts[some.start : some.stop]))
        return work


@dataclass(frozen=True)
class ScoringWork(Work):
    """Some blocks of a run's probes."""

    stage = "Identify probes"

    run: ScoringRun
    parts: list[str]

    @property
    def cost(self) -> float:
        return sum(len(self.run.blocks[p]) for p in self.parts) * len(self.run.splits[0].gallery)

    @property
    def memory(self) -> int:
        split = self.run.splits[0]
        images = len(split.training) + len(split.gallery) + _MOST_BLOCK_PROBES * len(self.parts)
        image_bytes = self.run.specs[0].prepared_bytes(
            split.probes.images.example(self.run.specs[0])
        )
        return len(self.run.splits) * int(images * image_bytes + 16 * self.cost)

    def add_to(self, builder: GraphBuilder) -> TaskRef:
        run = self.run
        voters = []
        for spec, split in zip(run.specs, run.splits, strict=True):
            steps = builder.steps(split, spec)
            voters.append(steps.enrolled(steps.fitted(spec, run.draw)))
        scored = [self._scored(builder, run.blocks[part]) for part in self.parts]
        given = (List(*voters), List(*scored), run.keep == Keep.SCORES)
        content = (run.key, self.parts, run.keep)
        return builder.graph.add("identify-probes", content, scoring.identify, *given)

    def checkpoints(self, result: list[Checkpoint]) -> dict[str, Checkpoint]:
        return dict(zip(self.parts, result, strict=True))

    def _scored(self, builder: GraphBuilder, block: range) -> Any:
        """A task of its own if other cells may have the same scores, or else part of this one."""
        run, method = self.run, self.run.specs[0].method
        bands = list(map(builder.steps, run.splits, run.specs))
        pairs = zip(bands, run.specs, strict=True)
        scorers = [steps.enrolled(steps.scorer(spec, run.draw)) for steps, spec in pairs]
        probes = [steps.probes(block) for steps in bands]
        truth = run.splits[0].truth[block.start : block.stop]
        timings = (
            [steps.seconds_to_prepare for steps in bands] if run.keep >= Keep.FIGURES else None
        )
        given = (List(*scorers), List(*probes), truth, timings and List(*timings))
        if method.scores_are_random and not method.vote_options:
            return builder.graph.call(scoring.score, *given)
        content = (scorers, probes, truth, timings)
        return builder.graph.add("score-probes", content, scoring.score, *given)
