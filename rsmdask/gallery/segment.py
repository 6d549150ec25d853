"""A segment: some enrolled samples, in one part of the store."""

import datetime
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsmdask.gallery import ids
from rsmdask.gallery.memory import kept
from rsmdask.storage.parts import Part

_READ_WHOLE = 4096  # samples: a segment up to this size keeps its templates in memory too
_EPOCH = datetime.date(1970, 1, 1)

UNKNOWN_QUALITY = 255
_UNKNOWN = {"quality": np.uint8(UNKNOWN_QUALITY), "day": np.uint16(0)}  # format 1 kept neither


def sample_id(digest: int) -> str:
    return f"{digest:016x}"


def quality_of(stored: int) -> float | None:
    return None if stored == UNKNOWN_QUALITY else stored / 100


def date_of(day: int) -> datetime.date | None:
    return _EPOCH + datetime.timedelta(day) if day else None


def today() -> int:
    return (datetime.datetime.now(datetime.UTC).date() - _EPOCH).days


class Rows(NamedTuple):
    """Samples as a segment holds them, in the order of their enrolment."""

    palm: np.ndarray  # (sample,) ids as bytes
    digest: np.ndarray  # (sample,) of the template
    embedding: np.ndarray  # (sample, byte)
    template: np.ndarray  # (sample, byte)
    quality: np.ndarray  # (sample,) uint8, in hundredths
    day: np.ndarray  # (sample,) uint16: that of the enrolment, counted from 1970
    metadata: np.ndarray  # (sample,) objects: JSON as bytes in a palm's first sample, or b""

    def arrays(self) -> dict[str, np.ndarray]:
        """The metadata becomes one text with a line for each sample, unless there is none."""
        arrays = self._replace(palm=ids.to_rows(self.palm))._asdict()
        if any(lines := arrays.pop("metadata").tolist()):
            arrays["metadata"] = np.frombuffer(b"\n".join([*lines, b""]), np.uint8)
        return arrays


@dataclass(frozen=True)
class Segment:
    """What searches need of it stays in memory."""

    part: Part
    size: int

    def __reduce__(self) -> tuple[type, tuple[Part, int]]:
        """Without its ids, which each worker keeps for itself."""
        return Segment, (self.part, self.size)

    @cached_property
    def palms(self) -> np.ndarray:
        return kept(self.part, "palm", lambda: ids.from_rows(self.part.read("palm")))

    @property
    def digests(self) -> np.ndarray:
        return kept(self.part, "digest", lambda: self.part.read("digest"))

    @property
    def sorted_palms(self) -> np.ndarray:
        """Each id once."""
        return kept(self.part, "palm-sorted", lambda: np.unique(self.palms))

    @property
    def qualities(self) -> np.ndarray:
        return self._column("quality")

    @property
    def days(self) -> np.ndarray:
        return self._column("day")

    @property
    def has_metadata(self) -> bool:
        return self._has("metadata")

    def metadata(self, rows: np.ndarray) -> list[bytes]:
        if not self.has_metadata:
            return [b""] * len(rows)
        text = kept(self.part, "metadata", lambda: self.part.read("metadata"))
        ends = kept(
            self.part, "metadata-ends", lambda: np.r_[-1, np.flatnonzero(text == ord("\n"))]
        )
        return [text[ends[row] + 1 : ends[row + 1]].tobytes() for row in rows.tolist()]

    def templates(self, rows: np.ndarray) -> np.ndarray:
        if self.size <= _READ_WHOLE:
            return kept(self.part, "template", lambda: self.read().template)[rows]
        return self.part.read_rows("template", rows, self.digests)

    def read(self) -> Rows:
        unknown = {name: np.full(self.size, value) for name, value in _UNKNOWN.items()}
        arrays = unknown | self.part.read_all()
        text = arrays["metadata"].tobytes() if "metadata" in arrays else b"\n" * self.size
        lines = np.array(text.splitlines(), object)
        return Rows(**arrays | {"palm": ids.from_rows(arrays["palm"]), "metadata": lines})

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

    def _has(self, name: str) -> bool:
        """By the files that the part's root names, so that a lost array is not taken for none."""
        names = kept(self.part, "arrays", lambda: {Path(f).parent.name for f in self.part.files()})
        return name in names

    def _column(self, name: str) -> np.ndarray:
        if not self._has(name):
            return np.full(self.size, _UNKNOWN[name])
        return kept(self.part, name, lambda: self.part.read(name))

    def _index(self) -> np.ndarray:
        """(2, sample): the ids' hashes in rising order, and the row of each."""
        hashes = ids.hashes(self.palms)
        order = np.argsort(hashes)
        return np.stack([hashes[order], order.astype(hashes.dtype)])
