"""The one planner: it gives each cell a run, takes what is stored, and runs the rest."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rsmdask.checks import whole_number
from rsmdask.evaluation.metrics.figures import Figures
from rsmdask.evaluation.plan.checkpoints import Checkpoints
from rsmdask.evaluation.plan.nested import NestedRun
from rsmdask.evaluation.plan.pairs import PairsRun
from rsmdask.evaluation.plan.runs import CellRun, Keep, Work
from rsmdask.evaluation.plan.scoring import ScoringRun
from rsmdask.evaluation.study.axes import Axes
from rsmdask.evaluation.study.splits import BandSplit, Position, positions
from rsmdask.evaluation.tasks.builder import GraphBuilder
from rsmdask.methods.spec import MethodSpec
from rsmdask.runtime.execution import Job, Output

MOST_RUNS = 200_000

Receiver = Callable[[Position, Figures], None]


@dataclass(frozen=True)
class Settings:
    """A method over a grid of options, grouped by the run that answers them.

    Each point has its position in the grid, and a spec for each fused band. The ``nested`` axes
    are answered whole by one search, so a point has their largest values.
    """

    points: list[tuple[Position, Sequence[MethodSpec]]]
    nested: Axes | None = None

    @classmethod
    def over(cls, spec: MethodSpec, axes: Axes, keep: Keep) -> "Settings":
        nested = nested_axes(spec, axes, keep)
        whole = {name: slice(None) for name in nested or {}}
        largest = {name: values[-1] for name, values in (nested or {}).items()}
        others = {name: values for name, values in axes.items() if name not in whole}
        points = [(at | whole, [spec.with_options(v | largest)]) for at, v in positions(others)]
        return cls(list(points), nested)


def nested_axes(spec: MethodSpec, axes: Axes, keep: Keep) -> Axes | None:
    """Those that one search answers, or None if each setting must be scored."""
    if keep > Keep.RIGHT_PROBES or not spec.has_nested_search:
        return None
    declared = (spec.method.nested_option, spec.method.ensemble_option)
    return {
        name: [whole_number(name, value, least=int(name != declared[0])) for value in values]
        for name, values in axes.items()
        if name in declared
    }


def runs_for(spec: MethodSpec, axes: Axes, keep: Keep) -> int:
    """How many runs one split and draw needs, at most."""
    nested = nested_axes(spec, axes, keep) or {}
    return math.prod(len(values) for name, values in axes.items() if name not in nested)


class Planner:
    """Cells that have the same answers get one run, and runs get one task for each shared step."""

    def __init__(self, job: Job, checkpoints: Checkpoints) -> None:
        self._job, self._checkpoints = job, checkpoints
        self._runs: dict[Hashable, CellRun] = {}
        self._receivers: dict[CellRun, list[Callable[[Figures], None]]] = defaultdict(list)

    def add(
        self,
        settings: Settings,
        splits: Sequence[BandSplit],
        repeat: int,
        keep: Keep,
        receive: Receiver,
    ) -> None:
        """``receive`` gets the figures of each position in the grid, once they are known."""
        for position, specs in settings.points:
            run: CellRun
            draw = specs[0].draw(splits[0].seed, repeat)
            read = [split.read_by(spec) for split, spec in zip(splits, specs, strict=True)]
            if settings.nested is not None:
                run = NestedRun(specs[0], settings.nested, read[0], draw, keep)
                identity: Hashable = (run.key, *map(tuple, (run.values, run.members, run.axes)))
            else:
                run = (ScoringRun if len(splits[0].gallery) else PairsRun)(specs, read, draw, keep)
                identity = run.key
            run = self._runs.setdefault(identity, run)
            run.keep = max(run.keep, keep)
            self._receivers[run].append(partial(receive, position))

    def reuse(self) -> float:
        """Take what is stored. Gives the share of the work that this is."""
        runs = list(self._runs.values())
        for run, stored in zip(runs, self._checkpoints.stored([r.key for r in runs]), strict=True):
            if stored:
                run.add(stored)
                self._deliver(run)
        return sum(run.share_done() for run in runs) / max(1, len(runs))

    def missing_work(self, slots: int) -> list[Work]:
        by_kind = defaultdict(list)
        for run in self._runs.values():
            if run.share_done() < 1:
                by_kind[type(run)].append(run)
        return [work for kind, runs in by_kind.items() for work in kind.cut(runs, slots)]

    def run(self, stage: str | None = None) -> None:
        """Do the missing work. It shows as ``stage``, or by its own names."""
        builder = GraphBuilder()
        outputs = [
            Output(work.add_to(builder), stage or work.stage, partial(self._keep, work), work.cost)
            for work in self.missing_work(self._job.backend.slots())
        ]
        self._job.run(builder.graph, outputs)

    def _keep(self, work: Work, result: Any) -> None:
        checkpoints = work.checkpoints(result)
        work.run.add(checkpoints)
        has_figures = self._deliver(work.run)
        self._checkpoints.save(work.run.key, checkpoints, changes_result=has_figures)

    def _deliver(self, run: CellRun) -> bool:
        figures = run.take_figures()
        for receive in self._receivers[run] if figures else ():
            receive(figures or {})
        return bool(figures)
