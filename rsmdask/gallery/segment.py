"""A segment: some enrolled samples, in one part of the store."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rsmdask.gallery import ids
from rsmdask.gallery.memory import kept
from rsmdask.storage.parts import Part

_READ_WHOLE = 4096  # samples: a segment up to this size keeps its templates in memory too


class Rows(NamedTuple):
    """Samples as a segment holds them, in the order of their enrolment."""

    palm: np.ndarray  # (sample,) ids as bytes
    digest: np.ndarray  # (sample,) of the template
    embedding: np.ndarray  # (sample, byte)
    template: np.ndarray  # (sample, byte)

    def arrays(self) -> dict[str, np.ndarray]:
        return self._replace(palm=ids.to_rows(self.palm))._asdict()


@dataclass(frozen=True)
class Segment:
    """What searches need of it stays in memory."""

    part: Part
    size: int

    @property
    def palms(self) -> np.ndarray:
        return kept(self.part, "palm", lambda: ids.from_rows(self.part.read("palm")))

    @property
    def digests(self) -> np.ndarray:
        return kept(self.part, "digest", lambda: self.part.read("digest"))

    def templates(self, rows: np.ndarray) -> np.ndarray:
        if self.size <= _READ_WHOLE:
            return kept(self.part, "template", lambda: self.read().template)[rows]
        return self.part.read_rows("template", rows, self.digests)

    def read(self) -> Rows:
        arrays = self.part.read_all()
        return Rows(**arrays | {"palm": ids.from_rows(arrays["palm"])})

    def rows_of(self, palms: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """The rows of some distinct ids, in rising order. ``hashes`` are their `ids.hashes`."""
        own, order = kept(self.part, "palm-index", self._index)
        starts = own.searchsorted(hashes)
        counts = own.searchsorted(hashes, side="right") - starts
        if not counts.any():
            return np.empty(0, np.intp)
        places = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        rows = order[places].astype(np.intp)
        return np.sort(rows[self.palms[rows] == np.repeat(palms, counts)])

    def _index(self) -> np.ndarray:
        """(2, sample): the ids' hashes in rising order, and the row of each."""
        hashes = ids.hashes(self.palms)
        order = np.argsort(hashes)
        return np.stack([hashes[order], order.astype(hashes.dtype)])
