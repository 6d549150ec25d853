"""The gallery's work, on threads beside the event loop.

Photos are cut on several. One makes the changes, and one searches: it takes all the requests that
have come meanwhile as one batch, which costs far less than each by itself and gives the same.
"""

import asyncio
import dataclasses
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rsmdask.data.pictures import EncodedImage
from rsmdask.data.rois import UNREADABLE, Rois
from rsmdask.data.samples import Samples
from rsmdask.errors import InputError
from rsmdask.gallery.decisions import Decisions
from rsmdask.gallery.gallery import Gallery

Record = dict[str, Any]

_Result = TypeVar("_Result")
_MOST_CUTTING_THREADS = 4  # each may hold a decoded photo


class Cut(NamedTuple):
    """A request's images as ROIs."""

    names: list[str]
    rois: Rois


class Identify(NamedTuple):
    top: int
    fpir: float

    def ask(self, gallery: Gallery, samples: Samples, groups: np.ndarray) -> Decisions:
        return gallery.search(samples, self.top, fpir=self.fpir, together=groups)


class Verify(NamedTuple):
    palms: tuple[str, ...]
    fmr: float

    def ask(self, gallery: Gallery, samples: Samples, groups: np.ndarray) -> Decisions:
        return gallery.compare(self.palms, samples, fmr=self.fmr, together=groups)


class _Waiting(NamedTuple):
    cut: Cut
    answer: asyncio.Future[Record]


class Workers:
    """Its coroutines must all run on one event loop."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._cutting = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_CUTTING_THREADS))
        self._searching, self._writing = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        # By the question and the pixels' type, which must not depend on others in a batch.
        self._waiting: dict[tuple[Identify | Verify, np.dtype], list[_Waiting]] = {}
        self._searcher: asyncio.Task[None] | None = None

    async def cut(self, images: list[EncodedImage]) -> Cut:
        """A file that cannot be read is an error. A photo without a hand is a failure."""
        return await self.run(self._cut, images)

    async def run(self, function: Callable[..., _Result], *args: Any) -> _Result:
        """For work on one request's images."""
        return await asyncio.wrap_future(self._cutting.submit(function, *args))

    async def decide(self, question: Identify | Verify, cut: Cut) -> Record:
        """One decision from all of a request's images, with each one's own as ``images``."""
        waiting = _Waiting(cut, asyncio.get_running_loop().create_future())
        self._waiting.setdefault((question, cut.rois.images.dtype), []).append(waiting)
        if self._searcher is None or self._searcher.done():
            self._searcher = asyncio.create_task(self._search_while_any_wait())
        return await waiting.answer

    async def change(self, function: Callable[..., _Result], *args: Any, **options: Any) -> _Result:
        return await asyncio.wrap_future(self._writing.submit(function, *args, **options))

    def samples(self, cuts: list[Cut]) -> Samples:
        """The ROIs as the gallery takes them, with their names and failures."""
        samples = self._gallery.find(np.concatenate([cut.rois.images for cut in cuts]))
        names = np.array([name for cut in cuts for name in cut.names], object)
        failures = np.concatenate([cut.rois.failures for cut in cuts])
        return dataclasses.replace(samples, names=names, failures=failures)

    def _cut(self, images: list[EncodedImage]) -> Cut:
        (rois,) = self._gallery.find(images).map(lambda rois: rois)
        for image, failure in zip(images, rois.failures, strict=True):
            if failure.startswith(UNREADABLE):
                raise InputError(f"{image.name} is {failure}")
        return Cut([image.name for image in images], rois)

    async def _search_while_any_wait(self) -> None:
        while self._waiting:
            question, _ = oldest = next(iter(self._waiting))
            batch = self._waiting.pop(oldest)
            search = self._searching.submit(self._answer, question, [one.cut for one in batch])
            await asyncio.wait([done := asyncio.wrap_future(search)])
            for place, (_, answer) in enumerate(batch):
                if answer.cancelled():
                    continue
                if error := done.exception():
                    answer.set_exception(error)
                else:
                    answer.set_result(done.result()[place])

    def _answer(self, question: Identify | Verify, cuts: list[Cut]) -> list[Record]:
        sizes = [len(cut.names) for cut in cuts]
        found = question.ask(self._gallery, self.samples(cuts), np.arange(len(cuts)).repeat(sizes))
        assert found.images
        records, images, first = found.records(), found.images.records(), 0
        for record, size in zip(records, sizes, strict=True):
            record |= {"image": record["image"] - first, "images": images[first : first + size]}
            first += size
        return records
