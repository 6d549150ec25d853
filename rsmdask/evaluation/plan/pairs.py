"""A run that scores every pair of samples: first the genuine pairs, then tiles of impostors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from dask.task_spec import List, TaskRef

from rsmdask.errors import InputError
from rsmdask.evaluation.metrics.figures import Figures, all_pairs_figures
from rsmdask.evaluation.plan.runs import CellRun, Keep, Work, even_blocks
from rsmdask.evaluation.study.splits import BandSplit
from rsmdask.evaluation.tasks import pairs
from rsmdask.evaluation.tasks.builder import GraphBuilder
from rsmdask.hashing import digest
from rsmdask.labels import renumbered
from rsmdask.methods.contract import Draw
from rsmdask.methods.spec import MethodSpec
from rsmdask.storage.results import Checkpoint

MOST_GENUINE_PAIRS = 20_000_000

_BLOCKS, _SMALLEST_BLOCK, _LARGEST_BLOCK = 6, 256, 2048  # samples, cut by the data alone
_MOST_TILES = 8  # in a task
_GENUINE = "genuine"  # the name of that part


class PairsRun(CellRun):
    """One setting of a method on the probes of a split. Fused bands each have a split."""

    def __init__(
        self, specs: Sequence[MethodSpec], splits: Sequence[BandSplit], draw: Draw, keep: Keep
    ) -> None:
        self.specs, self.splits, self.keep = specs, splits, keep
        self.draw = specs[0].scoring_draw(draw)
        self.palms = renumbered(splits[0].probes.palms)
        keys = [spec.key(ignoring=spec.method.vote_options) for spec in specs]
        contents = [split.content for split in splits]
        self.key = digest("all-pairs", keys, contents, self.palms, self.draw)
        counts = np.bincount(self.palms)
        if (genuine := counts @ (counts - 1) // 2) > MOST_GENUINE_PAIRS:
            raise InputError(
                f"There are {genuine:,} genuine pairs, and the limit is {MOST_GENUINE_PAIRS:,}. "
                "Compare fewer samples of each palm."
            )
        self.genuine: Checkpoint | None = None
        self._counts, self._seconds = np.zeros(0, np.int64), 0.0
        self._done: set[str] = set()
        self._encoded: dict[tuple[GraphBuilder, int], TaskRef] = {}

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """The probes of each block of whole palms."""
        side = np.clip(-(-len(self.palms) // _BLOCKS), _SMALLEST_BLOCK, _LARGEST_BLOCK)
        counts = np.bincount(self.palms)
        block = ((counts.cumsum() - counts) // side)[self.palms]
        return [np.flatnonzero(block == number) for number in np.unique(block)]

    @cached_property
    def tiles(self) -> dict[str, tuple[int, range]]:
        """For each part, a block and those from itself on that it is scored against."""
        count = len(self.blocks)
        most = int(np.clip(count // 4, 1, _MOST_TILES))
        return {
            f"{row}-{columns.start}-{columns.stop}": (row, columns)
            for row in range(count)
            for columns in even_blocks(range(row, count), -(-(count - row) // most))
        }

    def add(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        self.genuine = checkpoints.get(_GENUINE, self.genuine)
        for part in checkpoints.keys() & self.tiles.keys() - self._done:
            bins = checkpoints[part]["steps"].cumsum(dtype=np.intp)
            if len(bins) and bins[-1] >= len(self._counts):
                self._counts = np.pad(self._counts, (0, bins[-1] + 1 - len(self._counts)))
            self._counts[bins] += checkpoints[part]["counts"]
            self._seconds += float(checkpoints[part]["seconds"])
            self._done.add(part)

    def share_done(self) -> float:
        return (len(self._done) + (self.genuine is not None)) / (len(self.tiles) + 1)

    def take_figures(self) -> Figures | None:
        if self.genuine is None or self.share_done() < 1:
            return None
        genuine, edges = self.genuine, pairs.bins_for(self.genuine).edges()
        counts = np.pad(self._counts, (0, len(edges) - len(self._counts)))
        self.genuine, self._counts = {}, np.zeros(0, np.int64)
        return all_pairs_figures(genuine["genuine"], edges, counts) | {
            "genuine_palms": genuine["palms"],
            "seconds_per_probe": (self._seconds + genuine["seconds"].sum()) / len(self.palms),
            "template_bytes": genuine["template_bytes"][0],
        }

    @classmethod
    def cut(cls, runs: Sequence[Self], slots: int) -> list[Work]:
        work: list[Work] = [GenuinePairs(run) for run in runs if run.genuine is None]
        return work + [ImpostorPairs(r, p) for r in runs for p in r.tiles if p not in r._done]

    def encoded(self, builder: GraphBuilder, block: int) -> TaskRef:
        if (builder, block) not in self._encoded:
            bands, samples = list(map(builder.steps, self.splits, self.specs)), self.blocks[block]
            fitted = [s.scorer(spec, self.draw) for s, spec in zip(bands, self.specs, strict=True)]
            prepared = [steps.prepared(steps.split.probes[samples]) for steps in bands]
            timings = [steps.seconds_to_prepare for steps in bands]
            given = (List(*fitted), List(*prepared), self.palms[samples], List(*timings))
            task = builder.graph.add("encode-samples", (self.key, block), pairs.encode, *given)
            self._encoded[builder, block] = task
        return self._encoded[builder, block]

    def genuine_task(self, builder: GraphBuilder) -> TaskRef:
        if known := builder.graph.find("join-genuine", self.key):
            return known
        blocks = (self.encoded(builder, block) for block in range(len(self.blocks)))
        scored = [builder.add("score-genuine", pairs.score_genuine, block) for block in blocks]
        return builder.graph.add("join-genuine", self.key, pairs.join_genuine, List(*scored))


@dataclass(frozen=True)
class GenuinePairs(Work):
    stage = "Score genuine pairs"

    run: PairsRun

    @property
    def cost(self) -> float:
        return len(self.run.palms)

    @property
    def memory(self) -> int:
        return 8 * int(np.square(np.bincount(self.run.palms)).sum())

    def add_to(self, builder: GraphBuilder) -> TaskRef:
        return self.run.genuine_task(builder)

    def checkpoints(self, result: Checkpoint) -> dict[str, Checkpoint]:
        return {_GENUINE: result}


@dataclass(frozen=True)
class ImpostorPairs(Work):
    stage = "Count impostor pairs"

    run: PairsRun
    part: str

    @property
    def cost(self) -> float:
        row, columns = self.run.tiles[self.part]
        return len(self.run.blocks[row]) * sum(len(self.run.blocks[block]) for block in columns)

    @property
    def memory(self) -> int:
        return 24 * len(self.run.blocks[self.run.tiles[self.part][0]]) ** 2

    def add_to(self, builder: GraphBuilder) -> TaskRef:
        run, graph, (row, columns) = self.run, builder.graph, self.run.tiles[self.part]
        genuine = run.genuine or run.genuine_task(builder)
        bins = graph.add("cut-bins", run.key, pairs.bins_for, genuine)
        others = [run.encoded(builder, block) for block in columns if block != row]
        given = (bins, run.encoded(builder, row), List(*others), row in columns)
        return graph.add("count-impostors", (run.key, self.part), pairs.count_impostors, *given)

    def checkpoints(self, result: Checkpoint) -> dict[str, Checkpoint]:
        return {self.part: result}
