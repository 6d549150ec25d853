"""One state of a gallery. It holds only paths, numbers and the method, so tasks may carry it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np

from rsmdask.gallery import ids
from rsmdask.gallery.confirmation import Confirmation
from rsmdask.gallery.encoder import Encoder
from rsmdask.gallery.memory import kept
from rsmdask.gallery.model import Model
from rsmdask.gallery.segment import Segment
from rsmdask.gallery.thresholds import Tail
from rsmdask.gallery.training import Training
from rsmdask.storage.galleries import Manifest
from rsmdask.storage.parts import Part, row_digests


@dataclass(frozen=True)
class Contents:
    """The enrolled samples, which can be read without the method.

    Samples are numbered through the segments, in the order of their enrolment.
    """

    segments: tuple[Segment, ...]
    palm_count: int
    numbered: bool

    @classmethod
    def of(cls, folder: Path, manifest: Manifest) -> "Contents":
        segments = tuple(Segment(Part(folder / name), size) for name, size in manifest["segments"])
        return Contents(segments, manifest["palms"], manifest["numbered"])

    @property
    def placed(self) -> list[tuple[Segment, int]]:
        """Each segment, with the number of its first sample."""
        starts = accumulate((segment.size for segment in self.segments), initial=0)
        return list(zip(self.segments, starts, strict=False))

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    def fetch(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The templates and the ids of some ``samples``, which are in rising order."""
        parts = [(s.templates(rows), s.palms[rows]) for s, rows in self.rows(samples)]
        templates, palms = map(np.concatenate, zip(*parts, strict=True))
        return templates, palms

    def palms(self, samples: np.ndarray | None = None) -> np.ndarray:
        """The ids of some ``samples``, which are in rising order, or of all."""
        rows = self.rows(np.arange(self.size) if samples is None else samples)
        return np.concatenate([np.empty(0, "S1"), *(s.palms[some] for s, some in rows)])

    def digests(self, samples: np.ndarray) -> np.ndarray:
        """Those of some ``samples``, which are in rising order."""
        return np.concatenate([segment.digests[rows] for segment, rows in self.rows(samples)])

    def metadata(self, samples: np.ndarray) -> list[bytes]:
        """What the rows of some ``samples`` hold, which are in rising order."""
        return [line for segment, rows in self.rows(samples) for line in segment.metadata(rows)]

    def first_samples(self, palms: set[bytes]) -> np.ndarray:
        """The number of each one's first sample, in rising order."""
        samples = self.samples_of(palms)
        return np.sort(samples[np.unique(self.palms(samples), return_index=True)[1]])

    def samples_of(self, palms: set[bytes]) -> np.ndarray:
        """The numbers of these palms' samples, in rising order."""
        wanted = np.array(list(palms), "S")
        hashes = ids.hashes(wanted)
        found = (first + segment.rows_of(wanted, hashes) for segment, first in self.placed)
        return np.concatenate([np.empty(0, np.intp), *found])

    def present(self, palms: set[bytes]) -> set[bytes]:
        """Those of these palms that are enrolled."""
        return set(self.palms(self.samples_of(palms)).tolist())

    def check_present(self, palms: set[bytes], outcome: str = "") -> None:
        if unknown := palms - self.present(palms):
            others = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            example = [f" Its ids are like {s.palms[0].decode()!r}." for s in self.segments[:1]]
            message = f"The gallery has no palm {min(unknown).decode()!r}{others}{outcome}."
            raise ids.NotEnrolledError("".join([message, *example]))

    def has_templates(self, templates: np.ndarray) -> np.ndarray:
        """(sample,) whether each is enrolled, under any id."""
        enrolled = np.concatenate([np.empty(0, np.uint64), *(s.digests for s in self.segments)])
        return np.isin(row_digests(templates), enrolled)

    def rows(self, samples: np.ndarray) -> Iterator[tuple[Segment, np.ndarray]]:
        """Each segment that has some of these ``samples``, and their rows in it."""
        for segment, first in self.placed:
            start, stop = samples.searchsorted([first, first + segment.size])
            if stop > start:
                yield segment, samples[start:stop] - first


@dataclass(frozen=True)
class Snapshot(Contents):
    """A gallery as one manifest describes it."""

    encoder: Encoder
    model_part: Part
    training_part: Part | None  # format 1 kept none
    seed: int
    impostors: Tail
    confirmation: Confirmation

    @classmethod
    def with_encoder(cls, folder: Path, manifest: Manifest, encoder: Encoder) -> Self:
        training = manifest["training_part"]
        return cls(
            **vars(Contents.of(folder, manifest)),
            encoder=encoder,
            model_part=Part(folder / manifest["model"]),
            training_part=Part(folder / training) if training else None,
            seed=manifest["training"]["seed"],
            impostors=Tail(**manifest["strangers"]),
            confirmation=Confirmation(**manifest["confirmation"]),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Without the model, which each worker keeps for itself."""
        return {name: value for name, value in vars(self).items() if name != "model"}

    @cached_property
    def model(self) -> Model:
        def samples() -> tuple[np.ndarray, np.ndarray]:
            training = self.training()
            assert training
            return training.template, training.palm

        code = self.encoder.spec.code
        return kept(
            self.model_part,
            f"{self.training_part} {code and code.run}",
            lambda: Model.restore(self.encoder, self.model_part.read_all(), samples),
        )

    def training(self) -> Training | None:
        return Training.from_arrays(self.training_part.read_all()) if self.training_part else None


Read = Callable[[Callable[[Snapshot], Any]], Any]
"""Gives what a function makes of one snapshot, and tries again if a writer overtakes it."""
