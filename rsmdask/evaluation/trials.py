"""One band under one split, and its prepared images as tasks."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from dask.task_spec import TaskRef

from rsmdask.evaluation.inputs import Band, step
from rsmdask.evaluation.protocols import Split
from rsmdask.evaluation.recipes import Recipe
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.runtime.graph import Graph, digest


@dataclass(frozen=True, eq=False)
class Trial:
    """The model learns from ``teacher``: the band itself, or one of another data set."""

    band: Band
    teacher: Band
    split: Split
    seed: int

    @cached_property
    def training_palms(self) -> np.ndarray:
        return renumbered(self.teacher.labels.palms[self.split.training])

    @cached_property
    def enrolled_palms(self) -> np.ndarray:
        """The data set's number for each palm of the gallery, whose own numbers count from 0."""
        return np.unique(self.band.labels.palms[self.split.gallery])

    @cached_property
    def gallery_palms(self) -> np.ndarray:
        return np.searchsorted(self.enrolled_palms, self.band.labels.palms[self.split.gallery])

    @cached_property
    def truth(self) -> np.ndarray:
        return np.searchsorted(self.enrolled_palms, self.band.labels.palms[self.split.probes])

    @cached_property
    def content(self) -> str:
        """A hash of the selected samples and their labels."""
        return digest(
            (self.teacher.content(self.split.training), self.training_palms),
            (self.band.content(self.split.gallery), self.gallery_palms),
            (self.band.content(self.split.probes), self.truth),
        )

    def probes_among(self, band: Band, samples: np.ndarray) -> int:
        """How many probes are, pixel for pixel, one of these samples."""
        sides = (self.band.digests[self.split.probes], band.digests[samples])
        return int(np.isin(*(digests.view(np.uint64)[:, 0] for digests in sides)).sum())


@dataclass(eq=False)
class TrialTasks:
    """A trial's inputs for one method. Each is added to the graph when it is first wanted."""

    graph: Graph
    trial: Trial
    given: Recipe
    _blocks: dict[range, TaskRef] = field(default_factory=dict)

    @cached_property
    def recipe(self) -> TaskRef:
        """The given one, adapted to the training samples."""
        graph, trial = self.graph, self.trial
        recipe = graph.add("set-up-method", self.given.family, _itself, self.given)
        if not (wanted := self.given.method.adapts_to):
            return recipe
        # Each palm's first sample, so that every train of a protocol shares the preparation.
        firsts = trial.split.training[place_in_palm(trial.training_palms) == 0]
        images = trial.teacher.gather(graph, firsts[:wanted])
        return step(graph, "adapt-method", Recipe.adapt, recipe, images, trial.seed)

    @cached_property
    def training(self) -> TaskRef:
        return self._prepared(self.trial.teacher, self.trial.split.training)

    @cached_property
    def gallery(self) -> TaskRef:
        return self._prepared(self.trial.band, self.trial.split.gallery)

    @cached_property
    def gallery_palms(self) -> TaskRef:
        return step(self.graph, "label-gallery", _itself, self.trial.gallery_palms)

    def probes(self, block: range) -> TaskRef:
        if block not in self._blocks:
            samples = self.trial.split.probes[block.start : block.stop]
            self._blocks[block] = self._prepared(self.trial.band, samples)
        return self._blocks[block]

    def _prepared(self, band: Band, samples: np.ndarray) -> TaskRef:
        return band.gather(self.graph, samples, self.recipe, self._prepared_bytes)

    @cached_property
    def _prepared_bytes(self) -> int:
        """Roughly, of one image."""
        blank = self.trial.band.blank
        shape = self.given.method.prepared_shape(blank) if self.given.sizes else blank.shape
        return 4 * math.prod(shape)


def even_blocks(whole: range, count: int) -> list[range]:
    edges = np.linspace(whole.start, whole.stop, min(count, len(whole)) + 1).astype(int).tolist()
    return [range(start, stop) for start, stop in pairwise(edges)]


def _itself(value: object) -> object:
    return value
