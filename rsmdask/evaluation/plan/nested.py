"""A run that names the winners at many settings in one search, for methods that declare one."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from dask.task_spec import TaskRef

from rsmdask.errors import InputError
from rsmdask.evaluation.metrics.figures import Figures
from rsmdask.evaluation.plan.runs import CellRun, Keep, Work, even_blocks
from rsmdask.evaluation.study.axes import Axes
from rsmdask.evaluation.study.splits import BandSplit
from rsmdask.evaluation.tasks import nested
from rsmdask.evaluation.tasks.builder import GraphBuilder
from rsmdask.hashing import digest
from rsmdask.methods.contract import Draw, SearchCost
from rsmdask.methods.spec import MethodSpec
from rsmdask.storage.results import Checkpoint

_LONGEST_TASK_SECONDS = 6
_SHORTEST_TASK_SECONDS = 0.5  # unless a worker would otherwise have nothing
_TASKS_PER_SLOT = 6  # so that the last ones end at about the same time
_EFFICIENT_PROBES = 800  # a search's work on the gallery costs as much as about 200
_FEWEST_PROBES = 48
_PROBE_BYTES = 128 << 20  # for those of one task
_TIMED_MEMBERS = 40


class NestedRun(CellRun):
    """All probes of a split through one ensemble, such as every m and L of one N and repeat.

    ``axes`` has the values of the nested and the ensemble option, where they vary. ``spec`` has
    the largest of them.
    """

    def __init__(
        self, spec: MethodSpec, axes: Axes, split: BandSplit, draw: Draw, keep: Keep
    ) -> None:
        self.spec, self.axes, self.split, self.draw, self.keep = spec, axes, split, draw, keep
        self._options = spec.method.nested_option, spec.method.ensemble_option
        self.values, self.members = (
            axes.get(str(option), [spec.late.get(str(option), 1)]) for option in self._options
        )
        others = [spec.stable(v) for name, v in spec.late.items() if name not in self._options]
        self.key = digest("sweep", spec.early_key, split.content, *others, draw)
        self._by_probe = keep == Keep.RIGHT_PROBES
        if self._by_probe:
            self.key = digest("tune", self.key, self.members)
        probes = (len(split.probes),) if self._by_probe else ()
        self._right = np.zeros(
            (len(self.values), len(self.members), *probes), bool if probes else int
        )
        self._counted: list[list[range]] = [[] for _ in self.values]  # each value's probes so far

    def add(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        """Count those that reach our largest ensemble, whoever cut them and for whatever values."""
        wanted = slice(None) if self._by_probe else np.subtract(self.members, 1)
        least = len(self.members) if self._by_probe else self.members[-1]
        usable = [one for one in checkpoints.values() if one["right"].shape[1] >= least]
        for one in sorted(usable, key=lambda one: (one["probes"][0], -one["probes"][1])):
            block = range(*one["probes"].tolist())
            for value, right in zip(one["m"].tolist(), one["right"][:, wanted], strict=True):
                if value in self.values:
                    self._count(self.values.index(value), block, right)

    def _count(self, row: int, block: range, right: np.ndarray) -> None:
        if all(block.stop <= b.start or b.stop <= block.start for b in self._counted[row]):
            self._counted[row].append(block)
            if self._by_probe:
                self._right[row, :, block.start : block.stop] = right
            else:
                self._right[row] += right

    def share_done(self) -> float:
        counted = sum(len(block) for row in self._counted for block in row)
        return counted / (len(self.split.probes) * len(self.values))

    def take_figures(self) -> Figures | None:
        """Over `axes`. A value's accuracy is NaN until all of its probes are counted."""
        probes = len(self.split.probes)
        is_whole = np.array([sum(map(len, blocks)) == probes for blocks in self._counted])
        if self._by_probe:
            return {"is_right": self._over_axes(self._right)} if is_whole.all() else None
        right = self._over_axes(np.where(is_whole[:, None], self._right, np.nan))
        return {"accuracy": right / probes, "errors": probes - right} if is_whole.any() else None

    def _over_axes(self, values: np.ndarray) -> np.ndarray:
        varied = [option for option in self._options if option in self.axes]
        values = values[tuple(slice(None) if name in varied else 0 for name in self._options)]
        return values if varied == list(self.axes) else values.swapaxes(0, 1)

    def at_most(self, values: int, members: int) -> dict[str, Any]:
        """The late options of a search that goes this far."""
        limits = zip(self._options, (values, members), strict=True)
        return self.spec.late | {option: limit for option, limit in limits if option}

    def missing(self) -> list["NestedSearchWork"]:
        wanting = defaultdict(list)
        for value, blocks in zip(self.values, self._counted, strict=True):
            edges = sorted(edge for block in blocks for edge in (block.start, block.stop))
            edges = [0, *edges, len(self.split.probes)]
            for gap in filter(None, map(range, edges[::2], edges[1::2])):
                wanting[gap].append(value)
        return [
            NestedSearchWork(self, gap, values, self.members[-1]) for gap, values in wanting.items()
        ]

    @cached_property
    def search_cost(self) -> SearchCost:
        split = self.split
        sizes = len(split.gallery), len(split.enrolled_palms), len(self.values)
        return self.spec.method.search_cost(split.probes.images.example(self.spec), *sizes)

    @classmethod
    def cut(cls, runs: Sequence[Self], slots: int) -> list["NestedSearchWork"]:
        """Blocks of probes that fill every slot, fit in memory and, if they can, last seconds.

        Each block works through the whole gallery again, so they are no smaller than they must be.
        """
        wanted = [work for run in runs for work in run.missing()]
        fair_share = sum(work.cost for work in wanted) / (slots * _TASKS_PER_SLOT)
        seconds = min(_LONGEST_TASK_SECONDS, max(_SHORTEST_TASK_SECONDS, fair_share))
        settings: dict[tuple[BandSplit, str], dict[str, dict[str, Any]]] = defaultdict(dict)
        for run in runs:
            settings[run.split, run.spec.early_key][run.spec.key()] = run.spec.late

        tasks = []
        for work in wanted:
            probes, probe_bytes = len(work.block), work.run.search_cost.bytes_per_probe
            for_memory = math.ceil(probes / max(1, _PROBE_BYTES // max(1, probe_bytes)))
            count = min(math.ceil(work.cost / seconds), max(1, probes // _EFFICIENT_PROBES))
            if count * len(wanted) < slots * _TASKS_PER_SLOT:  # so few that a ragged end shows
                per_round = math.ceil(slots / len(wanted))
                count = math.ceil(count / per_round) * per_round
            blocks = even_blocks(work.block, max(for_memory, min(count, probes // _FEWEST_PROBES)))
            checked = settings[work.run.split, work.run.spec.early_key]
            tasks += [replace(work, block=block, checked=checked) for block in blocks]
        # A long search fits for itself: that costs less than another task to schedule.
        counts = Counter(work.run for work in tasks)
        return [replace(work, shares_fit=counts[work.run] > 1 and work.cost < 1) for work in tasks]


@dataclass(frozen=True)
class NestedSearchWork(Work):
    """Some probes of a run, at some of its values."""

    stage = "Search and vote"

    run: NestedRun
    block: range
    values: list[int]
    members: int
    checked: Mapping[str, dict[str, Any]] | None = None  # the settings that must suit the split
    shares_fit: bool = False

    @property
    def cost(self) -> float:
        """Modelled seconds of one core."""
        share = self.members / self.run.members[-1]
        return len(self.block) * self.run.search_cost.seconds_per_probe * share

    @property
    def memory(self) -> int:
        cost = self.run.search_cost
        return cost.fixed_bytes + len(self.block) * cost.bytes_per_probe

    def shortened(self) -> Self:
        return replace(self, members=min(self.members, _TIMED_MEMBERS), shares_fit=False)

    def add_to(self, builder: GraphBuilder) -> TaskRef:
        run, graph, spec = self.run, builder.graph, self.run.spec
        steps, settings = builder.steps(run.split, spec), self.checked or {}
        analysis, probes = steps.analysis, steps.probes(self.block)
        checked = steps.checked(settings)
        fit = (nested.fit_search, analysis, run.at_most(self.values[-1], self.members), run.draw)
        limits = (run.key, self.values[-1], self.members, checked)
        if self.shares_fit:
            fitted: Any = graph.add("fit-search", limits, *fit, checked)
        else:
            fitted = graph.call(*fit, checked)

        groundwork = None
        if not spec.method.scores_are_random:
            scorer = steps.enrolled(steps.scorer(spec, run.draw))
            groundwork = builder.add("lay-groundwork", nested.lay_groundwork, scorer, probes)
        truth = run.split.truth[self.block.start : self.block.stop]
        members = tuple(run.members) if run.keep == Keep.RIGHT_PROBES else None
        given = (probes, steps.gallery, steps.gallery_palms, groundwork, tuple(self.values), truth)
        content = (limits, self.shares_fit, given)
        return graph.add("search-and-vote", content, nested.search, fitted, *given, members)

    def checkpoints(self, result: np.ndarray) -> dict[str, Checkpoint]:
        block, run = self.block, self.run
        wanted = len(run.members) if run.keep == Keep.RIGHT_PROBES else self.members
        if result.shape[1] != wanted:
            raise InputError(f"{run.spec.label} must give its winners once after each member.")
        part = f"{block.start}-{block.stop}-L{self.members}-m{digest(self.values)[:8]}"
        probes = np.array([block.start, block.stop])
        return {part: {"probes": probes, "m": np.array(self.values), "right": result}}
