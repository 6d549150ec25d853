"""How a gallery does on a user's own labelled probes and strangers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rsmdask.data.samples import Samples
from rsmdask.errors import InputError
from rsmdask.gallery import decisions, ids, listing
from rsmdask.gallery.decisions import Examined
from rsmdask.gallery.ranking import Plan
from rsmdask.gallery.search import search
from rsmdask.gallery.snapshot import Read, Snapshot
from rsmdask.gallery.thresholds import checked_rate
from rsmdask.records import joined, taken

Record = dict[str, Any]

CORRECT, MISSED, MISIDENTIFIED = "correct", "missed", "misidentified"
REFUSED, FALSE_ACCEPT = "refused", "false accept"
ENROLLED_IMAGE, UNUSABLE = "enrolled image", "unusable"

OF_ENROLLED, OF_STRANGERS = (CORRECT, MISSED, MISIDENTIFIED), (REFUSED, FALSE_ACCEPT)
RATES = {  # the outcomes that are errors, and those that they are counted among
    "misses": ((MISSED, MISIDENTIFIED), OF_ENROLLED),
    "misidentified": ((MISIDENTIFIED,), OF_ENROLLED),
    "false_accepts": ((FALSE_ACCEPT,), OF_STRANGERS),
}


@dataclass(frozen=True)
class Assessment:
    """What `Gallery.test` measured.

    Attributes
    ----------
    probes
        A dict for each image: its name as ``image``, its ``palm``, the ``outcome``, the first
        ``candidate`` with its ``score``, its own palm's score as ``own_score``, ``threshold``,
        ``quality`` and ``failure``.
    enrolments
        A dict for each enrolled palm that has probes, the weakest first: ``palm``, ``probes``,
        ``misses``, the median ``own_score``, its ``samples``, and their best ``quality``.
    fpir
        The rate that the thresholds were set for.
    gallery_palms
        How many palms the gallery has, with or without probes.
    """

    probes: list[Record]
    enrolments: list[Record]
    fpir: float
    gallery_palms: int

    @property
    def misses(self) -> list[Record]:
        """The probes of enrolled palms that were not accepted as their own palm."""
        return self.with_outcome(MISSED, MISIDENTIFIED)

    @property
    def false_accepts(self) -> list[Record]:
        """The strangers that were accepted."""
        return self.with_outcome(FALSE_ACCEPT)

    def with_outcome(self, *outcomes: str) -> list[Record]:
        """The probes that had any of these outcomes."""
        return [probe for probe in self.probes if probe["outcome"] in outcomes]

    def rates(self) -> dict[str, Record]:
        """A ``count``, ``of`` and ``rate`` for each of misses, misidentified and false_accepts."""
        rates: dict[str, Record] = {}
        for name, outcomes in RATES.items():
            errors, among = (len(self.with_outcome(*some)) for some in outcomes)
            rates[name] = {"count": errors, "of": among, "rate": errors / among if among else None}
        return rates


def assess(
    read: Read, probes: Samples, palms: np.ndarray, strangers: Samples, fpir: float
) -> Assessment:
    """``palms`` are the ids of the ``probes``. Those that are not enrolled are strangers too."""
    fpir, sources = checked_rate("fpir", fpir), [some for some in (probes, strangers) if len(some)]
    if not sources:
        raise InputError("There are no images to test with. Give probes or strangers.")
    examined = joined([decisions.examine(read, some) for some in sources])
    names = [some.name(sample) for some in sources for sample in range(len(some))]
    palms = np.concatenate([palms, np.zeros(len(strangers), "S1")])
    return read(lambda gallery: _assess(gallery, examined, names, palms, fpir))


def _assess(
    gallery: Snapshot, examined: Examined, names: list[str], palms: np.ndarray, fpir: float
) -> Assessment:
    if not gallery.size:
        raise InputError("The gallery is empty. Enrol palms before testing it.")
    firsts = gallery.first_samples(set(palms.tolist()))
    first_of = dict(zip(gallery.palms(firsts).tolist(), firsts.tolist(), strict=True))
    own = np.array([first_of.get(palm, -1) for palm in palms.tolist()])
    plan = Plan(gallery, 1, fpir, gallery.size)
    ranking = decisions.ranked(plan, examined, search)
    verdicts = decisions.verdicts(ranking, examined)
    is_first, accepted = ranking.palms[:, 0] == palms, verdicts["accepted"]
    is_usable, is_enrolled = examined.failures == "", own >= 0

    own_scores = np.where(is_first & is_enrolled, ranking.scores[:, 0], np.nan)
    if len(others := np.flatnonzero(is_enrolled & is_usable & ~is_first)):
        claims = taken(examined.probes, others)
        own_scores[others] = decisions.compare(plan, claims, own[others, None]).scores[:, 0]

    # An enrolled image would flatter the gallery, and so would a stranger who cannot be searched.
    cases = {
        ENROLLED_IMAGE: is_enrolled & is_first & gallery.has_templates(examined.probes.templates),
        CORRECT: is_enrolled & accepted & is_first,
        MISIDENTIFIED: is_enrolled & accepted,
        MISSED: is_enrolled,
        UNUSABLE: ~is_usable,
        FALSE_ACCEPT: accepted,
    }
    columns = {
        "image": names,
        "palm": _shown(gallery, palms),
        "outcome": np.select(list(cases.values()), list(cases), REFUSED).tolist(),
        "candidate": _shown(gallery, ranking.palms[:, 0]),
        "score": _known(ranking.scores[:, 0]),
        "own_score": _known(own_scores),
        "threshold": ranking.thresholds.tolist(),
        "quality": _known(verdicts["quality"]),
        "failure": verdicts["failure"].tolist(),
    }
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Assessment(records, _enrolments(gallery, records), fpir, gallery.palm_count)


def _enrolments(gallery: Snapshot, probes: list[Record]) -> list[Record]:
    """By the share of misses among the usable probes, and then by the median score."""
    by_palm: dict[bytes, list[Record]] = {}
    for probe in probes:
        if probe["outcome"] in OF_ENROLLED and probe["own_score"] is not None:
            by_palm.setdefault(ids.encoded(probe["palm"]), []).append(probe)
    records = [
        {
            "palm": palm.id,
            "probes": len(own),
            "misses": sum(probe["outcome"] != CORRECT for probe in own),
            "own_score": float(np.median([probe["own_score"] for probe in own])),
            "samples": len(palm.samples),
            "quality": palm.best_quality,
        }
        for palm, own in zip(
            listing.list_palms(gallery, list(by_palm)), by_palm.values(), strict=True
        )
    ]
    return sorted(records, key=lambda one: (-one["misses"] / one["probes"], one["own_score"]))


def _shown(gallery: Snapshot, palms: np.ndarray) -> list[Any]:
    shown = ids.from_bytes(palms, numbered=gallery.numbered).tolist()
    return [one if palm else None for one, palm in zip(shown, palms.tolist(), strict=True)]


def _known(values: np.ndarray) -> list[float | None]:
    return np.where(np.isnan(values), np.array(None), values).tolist()
