"""The enrolled palms and their samples, for people. It needs none of the method's code."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from rsmdask.gallery import ids, metadata
from rsmdask.gallery.segment import date_of, quality_of, sample_id
from rsmdask.gallery.snapshot import Contents


@dataclass(frozen=True)
class EnrolledSample:
    """One sample of an `EnrolledPalm`.

    Attributes
    ----------
    id
        What `Gallery.remove_sample` takes. It follows from the template, so it never changes.
    quality, date
        From 0 to 1, and the day of its enrolment in UTC. Both are None if format 1 enrolled it.
    """

    id: str
    quality: float | None
    date: datetime.date | None


@dataclass(frozen=True)
class EnrolledPalm:
    """What `Gallery.list_palms` tells of a palm. Its samples are in the order of enrolment."""

    id: Any
    metadata: dict[str, Any]
    samples: list[EnrolledSample]

    @property
    def best_quality(self) -> float | None:
        """The highest of its samples', or None if none is known."""
        return max((one.quality for one in self.samples if one.quality is not None), default=None)

    def as_json(self) -> dict[str, Any]:
        samples = [vars(one) | {"date": one.date and one.date.isoformat()} for one in self.samples]
        return vars(self) | {"samples": samples}


def palm_ids(gallery: Contents) -> list[Any]:
    """In the order of their first enrolment."""
    return _shown(gallery, list(dict.fromkeys(gallery.palms().tolist())))


def page_of_ids(gallery: Contents, after: bytes, count: int) -> list[Any]:
    """The first ids above ``after``, by their bytes. Changes between pages move no other id."""
    found = [np.empty(0, "S1")]
    for segment in gallery.segments:
        start = (palms := segment.sorted_palms).searchsorted(after, side="right")
        found.append(palms[start : start + count])
    return _shown(gallery, np.unique(np.concatenate(found))[:count].tolist())


def list_palms(gallery: Contents, wanted: list[bytes] | None) -> list[EnrolledPalm]:
    """The ``wanted`` palms in that order, or else all in the order of their first enrolment."""
    samples = np.arange(gallery.size)
    if wanted is not None:
        gallery.check_present(set(wanted))
        samples = gallery.samples_of(set(wanted))
    found: dict[bytes, tuple[bytes, list[EnrolledSample]]] = {}
    for segment, rows in gallery.rows(samples):
        columns = (segment.palms, segment.digests, segment.qualities, segment.days)
        for palm, digest, quality, day, content in zip(
            *(column[rows].tolist() for column in columns), segment.metadata(rows), strict=True
        ):
            sample = EnrolledSample(sample_id(digest), quality_of(quality), date_of(day))
            found.setdefault(palm, (content, []))[1].append(sample)
    palms = list(found) if wanted is None else wanted
    return [
        EnrolledPalm(shown, metadata.decoded(found[palm][0]), found[palm][1])
        for palm, shown in zip(palms, _shown(gallery, palms), strict=True)
    ]


def _shown(gallery: Contents, palms: list[bytes]) -> list[Any]:
    return ids.from_bytes(np.array(palms, "S"), numbered=gallery.numbered).tolist()
