"""One state of a gallery. It holds only paths and numbers, so tasks may carry it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rsmdask.errors import InputError
from rsmdask.gallery.intake import Intake
from rsmdask.gallery.memory import kept
from rsmdask.gallery.stages import Stages, stages_of
from rsmdask.gallery.thresholds import Tail
from rsmdask.methods.robust.shortlist import tile
from rsmdask.storage.galleries import Manifest
from rsmdask.storage.parts import Part

_READ_WHOLE = 4096  # samples: a segment up to this size keeps its templates in memory too
_FEW_IDS = 16


class Rows(NamedTuple):
    """Samples as a segment holds them, in the order of their enrolment."""

    palm: np.ndarray  # (sample,) ids as bytes
    digest: np.ndarray  # (sample,) of the template
    embedding: np.ndarray  # (sample, byte)
    template: np.ndarray  # (sample, byte)

    def arrays(self) -> dict[str, np.ndarray]:
        width = np.strings.str_len(self.palm).max()
        palm = self.palm.astype(f"S{width}").view(np.uint8).reshape(-1, width)
        return self._replace(palm=palm)._asdict()


@dataclass(frozen=True)
class Segment:
    """Some enrolled samples, in one part of the store. What searches need stays in memory."""

    part: Part
    size: int

    @property
    def palms(self) -> np.ndarray:
        return kept(self.part, "palm", lambda: _as_ids(self.part.read("palm")))

    @property
    def digests(self) -> np.ndarray:
        return kept(self.part, "digest", lambda: self.part.read("digest"))

    @property
    def tiles(self) -> np.ndarray:
        return kept(self.part, "embedding", lambda: tile(self.part.read("embedding")))

    def templates(self, rows: np.ndarray) -> np.ndarray:
        if self.size <= _READ_WHOLE:
            return kept(self.part, "template", lambda: self.read().template)[rows]
        return self.part.read_rows("template", rows, self.digests)

    def read(self) -> Rows:
        arrays = self.part.read_all()
        return Rows(**arrays | {"palm": _as_ids(arrays["palm"])})

    def holds(self, palms: set[bytes]) -> np.ndarray:
        """(sample,) whether each is of one of these palms."""
        if len(palms) <= _FEW_IDS:
            return np.isin(self.palms, np.array(list(palms), "S"))
        return np.fromiter(map(palms.__contains__, self.palms.tolist()), bool, self.size)


@dataclass(frozen=True)
class Snapshot:
    """A gallery as one manifest describes it.

    Samples are numbered through the segments, in the order of their enrolment.
    """

    intake: Intake
    model_part: Part
    segments: tuple[Segment, ...]
    strangers: Tail
    palm_count: int
    numbered: bool

    @classmethod
    def of(cls, folder: Path, manifest: Manifest) -> "Snapshot":
        intake = Intake(**manifest["intake"])
        if intake.version != intake.make_method().version:
            raise InputError(
                f"{folder} holds templates of another version of {intake.method}. Use rsmdask "
                f"{manifest['rsmdask_version']}, or create the gallery again."
            )
        segments = tuple(Segment(Part(folder / name), size) for name, size in manifest["segments"])
        model, tail = Part(folder / manifest["model"]), Tail(**manifest["strangers"])
        if seen := manifest["newcomers"]["strangers"]:
            tail = tail.at_least(Tail(**seen))
        return cls(intake, model, segments, tail, manifest["palms"], manifest["numbered"])

    @property
    def placed(self) -> list[tuple[Segment, int]]:
        """Each segment, with the number of its first sample."""
        starts = accumulate((segment.size for segment in self.segments), initial=0)
        return list(zip(self.segments, starts, strict=False))

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    @property
    def model(self) -> Stages:
        stages = stages_of(self.intake.method)
        return kept(self.model_part, "", lambda: stages.from_arrays(self.model_part.read_all()))

    def fetch(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The templates and the ids of some ``samples``, which are in rising order."""
        parts = []
        for segment, first in self.placed:
            start, stop = samples.searchsorted([first, first + segment.size])
            if len(rows := samples[start:stop] - first):
                parts.append((segment.templates(rows), segment.palms[rows]))
        templates, palms = map(np.concatenate, zip(*parts, strict=True))
        return templates, palms

    def samples_of(self, palms: set[bytes]) -> np.ndarray:
        """The numbers of these palms' samples, in rising order."""
        held = [segment.holds(palms) for segment in self.segments]
        return np.flatnonzero(np.concatenate([np.empty(0, bool), *held]))

    def check_present(self, palms: set[bytes], outcome: str = "") -> None:
        if unknown := palms - self.present(palms):
            others = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            example = [f" Its ids are like {s.palms[0].decode()!r}." for s in self.segments[:1]]
            message = f"The gallery has no palm {min(unknown).decode()!r}{others}{outcome}."
            raise InputError("".join([message, *example]))

    def present(self, palms: set[bytes]) -> set[bytes]:
        """Those of these palms that are enrolled."""
        return {palm for s in self.segments for palm in s.palms[s.holds(palms)].tolist()}

    def palms(self) -> np.ndarray:
        """The id of every sample."""
        return np.concatenate([np.empty(0, "S1"), *(segment.palms for segment in self.segments)])


Read = Callable[[Callable[[Snapshot], Any]], Any]
"""Gives what a function makes of one snapshot, and tries again if a writer overtakes it."""


def _as_ids(padded: np.ndarray) -> np.ndarray:
    return padded.view(f"S{padded.shape[1]}")[:, 0]
