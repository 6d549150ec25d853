"""How a sweep's work is cut into tasks, around what is already stored."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rsmdask.evaluation.trials import Trial, even_blocks
from rsmdask.methods.contract import Draw
from rsmdask.methods.rsm.search import largest_batch
from rsmdask.storage.results import Piece

_LONGEST_TASK_SECONDS = 6
_SHORTEST_TASK_SECONDS = 0.5  # unless a worker would otherwise have nothing
_TASKS_PER_SLOT = 6  # so that the last ones end at about the same time
_EFFICIENT_PROBES = 800  # projecting the gallery costs as much as about 200
_FEWEST_PROBES = 48


@dataclass(eq=False)
class Pass:
    """All probes through one ensemble, which gives every m and L of a band, train, N and repeat."""

    key: str
    trial: Trial
    N: int
    draw: Draw
    m_values: list[int]
    L_values: list[int]
    right: np.ndarray = field(init=False)  # (m, L) probes so far
    counted: list[list[range]] = field(init=False)  # the probes that each m has had

    def __post_init__(self) -> None:
        self.right = np.zeros((len(self.m_values), len(self.L_values)), int)
        self.counted = [[] for _ in self.m_values]

    def reuse(self, pieces: Mapping[str, Piece]) -> None:
        """Count the stored pieces that reach our largest L, whoever cut them and for whatever m."""
        usable = [p for p in pieces.values() if p["right"].shape[1] >= self.L_values[-1]]
        for piece in sorted(usable, key=lambda piece: (piece["probes"][0], -piece["probes"][1])):
            self.add(piece)

    def add(self, piece: Piece) -> None:
        block = range(*piece["probes"].tolist())
        at_our_L = piece["right"][:, np.subtract(self.L_values, 1)]
        for m, right in zip(piece["m"].tolist(), at_our_L, strict=True):
            if m in self.m_values:
                stage = self.m_values.index(m)
                if all(block.stop <= b.start or b.stop <= block.start for b in self.counted[stage]):
                    self.counted[stage].append(block)
                    self.right[stage] += right

    def accuracy(self) -> np.ndarray:
        """(m, L), NaN until every probe is counted."""
        probes = len(self.trial.truth)
        whole = np.array([sum(map(len, blocks)) == probes for blocks in self.counted])
        return np.where(whole[:, None], self.right / probes, np.nan)

    def missing(self) -> list["Search"]:
        wanting = defaultdict(list)
        for m, blocks in zip(self.m_values, self.counted, strict=True):
            edges = sorted(edge for block in blocks for edge in (block.start, block.stop))
            edges = [0, *edges, len(self.trial.truth)]
            for gap in filter(None, map(range, edges[::2], edges[1::2])):
                wanting[gap].append(m)
        return [Search(self, gap, m_values) for gap, m_values in wanting.items()]


@dataclass(frozen=True)
class Search:
    """Some probes of a pass, at some of its m."""

    of: Pass
    block: range
    m_values: list[int]

    @property
    def sizes(self) -> dict[str, int]:
        return {"N": self.of.N, "m": self.m_values[-1], "L": self.of.L_values[-1]}

    @property
    def seconds(self) -> float:
        """A rough model of one core's time. It sizes tasks and weighs progress, nothing else."""
        N, m, L = self.sizes.values()
        ballot = (200 + 1.5 * N * m + 25 * len(self.m_values)) * 1e-9
        return len(self.block) * L * ballot * (0.4 + 0.6 * len(self.of.trial.gallery_palms) / 1000)

    def piece(self, right: np.ndarray) -> Piece:
        probes = np.array([self.block.start, self.block.stop])
        return {"probes": probes, "m": np.array(self.m_values), "right": right}

    @property
    def part(self) -> str:
        m_bits = sum(1 << m for m in self.m_values)
        return f"{self.block.start}-{self.block.stop}-L{self.sizes['L']}-m{m_bits:x}"


def cut_into_tasks(wanted: Sequence[Search], slots: int, shape: tuple[int, ...]) -> list[Search]:
    """Blocks of probes that fill every slot, fit in memory and, if they can, last a few seconds.

    Each block projects the whole gallery again, so they are no smaller than they must be.
    """
    fair_share = sum(search.seconds for search in wanted) / (slots * _TASKS_PER_SLOT)
    seconds = min(_LONGEST_TASK_SECONDS, max(_SHORTEST_TASK_SECONDS, fair_share))
    tasks = []
    for search in wanted:
        probes, palms = len(search.block), len(search.of.trial.enrolled_palms)
        for_memory = math.ceil(probes / largest_batch(shape, palms, len(search.m_values)))
        count = min(math.ceil(search.seconds / seconds), max(1, probes // _EFFICIENT_PROBES))
        if count * len(wanted) < slots * _TASKS_PER_SLOT:  # so few that a ragged last round shows
            per_round = math.ceil(slots / len(wanted))
            count = math.ceil(count / per_round) * per_round
        blocks = even_blocks(search.block, max(for_memory, min(count, probes // _FEWEST_PROBES)))
        tasks += [Search(search.of, block, search.m_values) for block in blocks]
    return tasks
