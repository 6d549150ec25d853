"""The steps that all runs share: prepare, analyse, fit and enrol.

Each task is named by all that decides its result. So cells that need the same step get one task,
and nothing else has to know what they share.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import getitem
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from rsmdask.evaluation.study.images import Selection
from rsmdask.evaluation.study.splits import BandSplit
from rsmdask.evaluation.tasks import fitting
from rsmdask.evaluation.tasks.stopwatch import seconds_per_image
from rsmdask.imaging.perturbations import Perturbation
from rsmdask.labels import place_in_palm
from rsmdask.methods.contract import Draw
from rsmdask.methods.spec import MethodSpec
from rsmdask.runtime.graph import Graph

_MOST_GATHERED_BYTES = 48 << 20
_TIMED_PROBES = 32


class GraphBuilder:
    """A graph, with the shared steps of each split and method."""

    def __init__(self, graph: Graph | None = None) -> None:
        self.graph = graph or Graph()
        self._steps: dict[tuple[BandSplit, str], SharedSteps] = {}

    def steps(self, split: BandSplit, spec: MethodSpec) -> "SharedSteps":
        key = split, spec.early_key
        if key not in self._steps:
            self._steps[key] = SharedSteps(self, split, spec)
        return self._steps[key]

    def add(self, name: str, function: Callable[..., Any], *args: Any) -> TaskRef:
        """Add a task whose arguments are all that decides its result."""
        return self.graph.add(name, args, function, *args)

    def gather(self, wanted: Selection, method: TaskRef | None = None, nbytes: int = 0) -> TaskRef:
        """The selected images: as they are, or prepared by ``method`` to about ``nbytes`` each.

        Each chunk is prepared only once, whatever is gathered from it.
        """
        graph, band, content = self.graph, wanted.images.band, (wanted.content, method)
        if known := graph.find("gather-samples", content):
            return known
        graph.include(band.tasks)
        cuts = np.searchsorted(wanted.samples, band.starts)
        touched = np.flatnonzero(np.diff(cuts)).tolist()
        # Whole chunks go to one worker only if they are small; otherwise each is thinned first.
        held = np.diff(band.starts)[touched].sum() * (nbytes or band.blank.nbytes)
        parts: list[Any] = []
        for index in touched:
            part, offered = wanted[cuts[index] : cuts[index + 1]], wanted.in_chunk(index)
            chunk = self._chunk(offered, index, method)
            rows = np.searchsorted(offered.samples, part.samples)
            if held > _MOST_GATHERED_BYTES:
                parts.append(
                    graph.add("select-samples", (part.content, method), getitem, chunk, rows)
                )
            else:
                parts.append(Task(None, getitem, chunk, rows))
        return graph.add("gather-samples", content, np.concatenate, List(*parts))

    def _chunk(self, offered: Selection, index: int, method: TaskRef | None) -> Any:
        """The usable images of one chunk, changed if they are probes, and prepared."""
        band, change = offered.images.band, offered.perturbation
        chunk = band.chunks[index]
        if len(offered) < band.starts[index + 1] - band.starts[index]:
            chunk = Task(None, getitem, chunk, offered.samples - band.starts[index])
        if change is not None:
            given = (change, chunk, offered.samples, offered.seed)
            chunk = self.graph.add("change-probes", offered.content, Perturbation.apply, *given)
        if method is None:
            return chunk
        content = (offered.content, method)
        return self.graph.add("prepare-images", content, MethodSpec.prepare, method, chunk)


@dataclass(eq=False)
class SharedSteps:
    """One split's steps for a method, whatever its late options. Each is added on first use."""

    builder: GraphBuilder
    split: BandSplit
    spec: MethodSpec
    _probe_blocks: dict[range, TaskRef] = field(default_factory=dict)
    _check: TaskRef | None = None

    @cached_property
    def method(self) -> TaskRef:
        """The method, adapted to the training samples."""
        method = self.builder.graph.add("set-up-method", self.spec.early_key, _itself, self.spec)
        if not (wanted := self.spec.method.adapts_to):
            return method
        # Each palm's first sample, so that every train of a protocol shares the preparation.
        firsts = self.split.training[place_in_palm(self.split.training_palms) == 0]
        images = self.builder.gather(firsts[:wanted])
        return self.builder.add("adapt-method", MethodSpec.adapt, method, images, self.split.seed)

    @cached_property
    def analysis(self) -> TaskRef:
        return self.builder.add("analyse-training", fitting.analyse, self.method, *self._training)

    @cached_property
    def gallery(self) -> TaskRef:
        return self.prepared(self.split.gallery)

    @cached_property
    def gallery_palms(self) -> TaskRef:
        return self.builder.add("label-gallery", _itself, self.split.gallery_palms)

    @cached_property
    def seconds_to_prepare(self) -> TaskRef:
        """Images are prepared once for every run, so a few are prepared again to time it."""
        images = self.builder.gather(self.split.probes[:_TIMED_PROBES])
        return self.builder.add("time-preparation", seconds_per_image, self.method, images)

    def probes(self, block: range) -> TaskRef:
        if block not in self._probe_blocks:
            self._probe_blocks[block] = self.prepared(self.split.probes[block.start : block.stop])
        return self._probe_blocks[block]

    def prepared(self, selection: Selection) -> TaskRef:
        return self.builder.gather(selection, self.method, self._prepared_bytes)

    def checked(self, settings: Mapping[str, dict[str, Any]]) -> TaskRef:
        """A task that refuses these late options, by key, unless all suit the training set."""
        if self._check is None:  # all work on a split is planned with the same settings
            given = (fitting.check_options, self.analysis, list(settings.values()))
            content = (self.analysis, list(settings))
            self._check = self.builder.graph.add("check-options", content, *given)
        return self._check

    def fitted(self, spec: MethodSpec, draw: Draw, ignoring: Collection[str] = ()) -> TaskRef:
        """The matcher of ``spec``, or of any that differs from it only in ``ignoring``."""
        fit: Callable[..., fitting.FittedMethod]
        inputs: tuple[Any, ...]
        if spec.method.fits_in_two_steps:
            fit, inputs = fitting.fit_analysed, (self.analysis,)
        elif spec.learns:
            fit, inputs = fitting.fit, (self.method, *self._training)
        else:
            fit, inputs = fitting.fit, (self.method, np.zeros(0), np.zeros(0, int))
        content = (inputs, spec.key(ignoring), draw)
        return self.builder.graph.add("fit-method", content, fit, *inputs, spec.late, draw)

    def scorer(self, spec: MethodSpec, draw: Draw) -> TaskRef:
        """A matcher with the scores of ``spec``. All that differ only in their vote share one."""
        return self.fitted(spec, spec.scoring_draw(draw), ignoring=spec.method.vote_options)

    def enrolled(self, fitted: TaskRef) -> TaskRef:
        gallery = (self.gallery, self.gallery_palms)
        return self.builder.add("enrol-gallery", fitting.enrol, fitted, *gallery)

    @cached_property
    def _training(self) -> tuple[TaskRef, TaskRef]:
        palms = self.builder.add("label-training", _itself, self.split.training_palms)
        return self.prepared(self.split.training), palms

    @cached_property
    def _prepared_bytes(self) -> int:
        return self.spec.prepared_bytes(self.split.probes.images.example(self.spec))


def _itself(value: object) -> object:
    return value
