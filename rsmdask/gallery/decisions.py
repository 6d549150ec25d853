"""Identification and verification: scores, thresholds, and yes or no."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rsmdask.batches import batches
from rsmdask.checks import whole_number
from rsmdask.data.files import closing_zips
from rsmdask.errors import InputError
from rsmdask.gallery import ids
from rsmdask.gallery.intake import Encoded
from rsmdask.gallery.ranking import Plan, Ranking
from rsmdask.gallery.search import search
from rsmdask.gallery.snapshot import Read, Snapshot
from rsmdask.gallery.sources import Source
from rsmdask.gallery.thresholds import FPIR, checked_rate
from rsmdask.records import joined
from rsmdask.threads import one_blas_thread

if TYPE_CHECKING:
    import xarray as xr

MOST_CANDIDATES = 1000

_PROBES_AT_ONCE = 256


@dataclass(frozen=True)
class Decisions:
    """The result of `identify` or `verify`: named arrays over (probe,) or (probe, rank)."""

    variables: dict[str, np.ndarray]
    attrs: dict[str, Any]

    def to_dataset(self, source: Source) -> "xr.Dataset":
        import xarray as xr

        variables = {k: (("probe", "rank")[: v.ndim], v) for k, v in self.variables.items()}
        coords: dict[str, Any] = {}
        if "candidate" in variables:
            coords["rank"] = 1 + np.arange(self.variables["candidate"].shape[1])
        if (source.names != "").any():
            coords["file"] = ("probe", source.names.astype(str))
        return xr.Dataset(variables, coords, self.attrs)


def identify(read: Read, source: Source, top: int, fpir: float, exhaustive: bool) -> Decisions:
    fpir, top = checked_rate("fpir", fpir), whole_number("top", top)
    probes, failures = _encode(read, source)

    def decide(gallery: Snapshot) -> Decisions:
        shape = (len(probes), min(top, gallery.palm_count))
        if shape[1] > MOST_CANDIDATES:
            raise InputError(f"top={top} is too large: the limit is {MOST_CANDIDATES:,}.")
        if all(shape):
            sure, tiers = gallery.strangers.threshold(FPIR, gallery.size), len(gallery.model.quotas)
            ranking = search(Plan(gallery, shape[1], sure, tiers, exhaustive), probes)
        else:
            empty = (np.zeros(shape, dtype) for dtype in ("S1", np.float32, np.int64))
            ranking = Ranking._make([*empty, np.full(len(probes), -np.inf)])
        thresholds = np.maximum(
            gallery.strangers.threshold(fpir, gallery.size),
            gallery.strangers.above_crowd(fpir, ranking.crowd),
        )
        variables = {
            "candidate": ids.from_bytes(ranking.palms, numbered=gallery.numbered),
            "score": ranking.scores,
            "votes": ranking.votes,
        }
        best = ranking.scores[:, :1].max(axis=1, initial=-np.inf)
        attrs = {"fpir": fpir, "palms": gallery.palm_count, "samples": gallery.size}
        return Decisions(variables | _verdicts(best, thresholds, failures), attrs)

    return read(decide)


def verify(read: Read, source: Source, palm: Any, fmr: float) -> Decisions:
    fmr, wanted = checked_rate("fmr", fmr), ids.encoded(palm)

    def templates(gallery: Snapshot) -> np.ndarray:
        if not len(samples := gallery.samples_of({wanted})):
            gallery.check_present({wanted})
        return gallery.fetch(samples)[0]

    enrolled, model, tail = read(lambda g: (templates(g), g.model, g.strangers))
    probes, failures = _encode(read, source)
    scores = np.empty(len(probes), np.float32)
    with one_blas_thread():
        for batch in batches(len(probes), _PROBES_AT_ONCE):
            scores[batch] = model.score(probes[batch], enrolled).max(axis=1)
    thresholds = np.full(len(probes), tail.threshold(fmr, len(enrolled)))
    return Decisions({"score": scores} | _verdicts(scores, thresholds, failures), {"fmr": fmr})


def _encode(read: Read, source: Source) -> Encoded:
    with closing_zips():
        chunks = source.encode(read(lambda gallery: gallery.intake), np.arange(len(source)))
    if not chunks:
        return Encoded(np.empty((0, 0), np.uint8), source.failures)
    return joined(chunks)


def _verdicts(
    scores: np.ndarray, thresholds: np.ndarray, failures: np.ndarray
) -> dict[str, np.ndarray]:
    accepted = (scores >= thresholds) & (failures == "")
    return {"accepted": accepted, "threshold": thresholds, "failure": failures.astype(str)}
