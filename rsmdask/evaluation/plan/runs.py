"""What the planner asks of each kind of run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from dask.task_spec import TaskRef

from rsmdask.evaluation.metrics.figures import Figures
from rsmdask.evaluation.tasks.builder import GraphBuilder
from rsmdask.storage.results import Checkpoint


class Keep(IntEnum):
    """What is wanted of a cell. Each includes those before it, and costs more."""

    ACCURACY = 1
    RIGHT_PROBES = 2
    FIGURES = 3
    SCORES = 4


class CellRun(ABC):
    """The work behind one or more cells, and the checkpoints that it has so far."""

    key: str
    """A hash of all that decides its answers. Its checkpoints are stored under this."""

    keep: Keep

    @abstractmethod
    def add(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        """Take checkpoints by part, new or stored. Stored ones that do not fit are passed over."""

    @abstractmethod
    def share_done(self) -> float: ...

    @abstractmethod
    def take_figures(self) -> Figures | None:
        """What is known so far, if anything. A finished run then lets its checkpoints go."""

    @classmethod
    @abstractmethod
    def cut(cls, runs: Sequence[Self], slots: int) -> Sequence["Work"]:
        """The missing work of these runs, in tasks for so many workers."""


class Work(ABC):
    """One task of a run, whose result is stored."""

    stage: ClassVar[str]
    run: CellRun

    @property
    @abstractmethod
    def cost(self) -> float:
        """Proportional to its time, among work of its stage."""

    @property
    @abstractmethod
    def memory(self) -> int:
        """Roughly, the bytes that it needs."""

    @abstractmethod
    def add_to(self, builder: GraphBuilder) -> TaskRef: ...

    @abstractmethod
    def checkpoints(self, result: Any) -> dict[str, Checkpoint]:
        """The task's result, by part."""

    def shortened(self) -> "Work":
        """Work of the same pace that is quicker to time."""
        return self


def even_blocks(whole: range, count: int) -> list[range]:
    edges = np.linspace(whole.start, whole.stop, min(count, len(whole)) + 1).astype(int).tolist()
    return [range(start, stop) for start, stop in pairwise(edges)]
