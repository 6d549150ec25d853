"""Identification and verification: scores, thresholds, and yes or no."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rsmdask.batches import batches
from rsmdask.checks import whole_number
from rsmdask.data.samples import Samples
from rsmdask.errors import InputError
from rsmdask.gallery import ids
from rsmdask.gallery.encoder import MARKED
from rsmdask.gallery.ranking import Plan, Probes, Ranking, rank, unscored
from rsmdask.gallery.search import search
from rsmdask.gallery.snapshot import Read, Snapshot
from rsmdask.gallery.thresholds import checked_rate
from rsmdask.imaging.quality import BLURRED
from rsmdask.records import joined, taken
from rsmdask.threads import one_blas_thread

if TYPE_CHECKING:
    import xarray as xr

MOST_CANDIDATES = 1000

_PROBES_AT_ONCE = 256


@dataclass(frozen=True)
class Decisions:
    """The result of a search or a verification as plain arrays, which needs no xarray.

    Attributes
    ----------
    variables
        Named arrays over (probe,) or (probe, rank).
    attrs
        The rate that was asked for, and the gallery's size.
    files
        (probe,) each probe's name, or "" where it has only a number.
    """

    variables: dict[str, np.ndarray]
    attrs: dict[str, Any]
    files: np.ndarray

    def to_dataset(self) -> "xr.Dataset":
        import xarray as xr

        variables = {k: (("probe", "rank")[: v.ndim], v) for k, v in self.variables.items()}
        coords: dict[str, Any] = {}
        if "candidate" in variables:
            coords["rank"] = 1 + np.arange(self.variables["candidate"].shape[1])
        if (self.files != "").any():
            coords["file"] = ("probe", self.files.astype(str))
        return xr.Dataset(variables, coords, self.attrs)


def identify(read: Read, samples: Samples, top: int, fpir: float, exhaustive: bool) -> Decisions:
    fpir, top = checked_rate("fpir", fpir), whole_number("top", top)
    probes, failures = _encode(read, samples)

    def decide(gallery: Snapshot) -> Decisions:
        plan = Plan(gallery, min(top, gallery.palm_count), fpir, gallery.size, None, exhaustive)
        if plan.top > MOST_CANDIDATES:
            raise InputError(f"top={top} is too large: the limit is {MOST_CANDIDATES:,}.")
        ranking = _ranked(plan, probes, failures, search)
        variables = {
            "candidate": ids.from_bytes(ranking.palms, numbered=gallery.numbered),
            "score": ranking.scores,
            "votes": ranking.votes,
        }
        attrs = {"fpir": fpir, "palms": gallery.palm_count, "samples": gallery.size}
        return Decisions(variables | _verdicts(ranking, failures), attrs, samples.names)

    return read(decide)


def verify(read: Read, samples: Samples, palm: Any, fmr: float) -> Decisions:
    fmr, wanted = checked_rate("fmr", fmr), {ids.encoded(palm)}
    read(lambda gallery: gallery.check_present(wanted))
    probes, failures = _encode(read, samples)

    def decide(gallery: Snapshot) -> Ranking:
        if not len(own := gallery.samples_of(wanted)):
            gallery.check_present(wanted)

        def compare(plan: Plan, probes: Probes) -> Ranking:
            claimed = np.full((len(probes.own), 1), own[0])
            parts = [(taken(probes, b), claimed[b]) for b in batches(len(claimed), _PROBES_AT_ONCE)]
            with one_blas_thread():
                return joined([rank(plan, some, unscored(own), own) for some, own in parts])

        return _ranked(Plan(gallery, 1, fmr, len(own), voting=False), probes, failures, compare)

    ranking = read(decide)
    variables = {"score": ranking.scores[:, 0]} | _verdicts(ranking, failures)
    return Decisions(variables, {"fmr": fmr}, samples.names)


def _encode(read: Read, samples: Samples) -> tuple[Probes, np.ndarray]:
    """The probes that can be searched for, and each sample's failure."""
    encoder = read(lambda gallery: gallery.encoder)
    if not len(samples):
        return Probes(*np.empty((3, 0))), samples.failures
    encoded = joined(encoder.map(samples, encoder.encode))
    failures = np.where(encoded.failures == "", encoded.doubts, encoded.failures)
    if encoder.pictures != "none":  # these may still match, and a match is confirmed
        failures[np.isin(failures, [MARKED, BLURRED])] = ""
    probes = Probes(encoded.templates, encoded.skin, np.zeros(len(failures), "S1"))
    return taken(probes, failures == ""), failures


def _ranked(
    plan: Plan, probes: Probes, failures: np.ndarray, ranker: Callable[[Plan, Probes], Ranking]
) -> Ranking:
    """A row for each sample. One that failed has no candidates."""
    if not (plan.top and len(probes.own)):
        return Ranking.none(plan, len(failures))
    is_usable = failures == ""
    rows = np.where(is_usable, np.cumsum(is_usable) - 1, -1)
    return taken(joined([ranker(plan, probes), Ranking.none(plan, 1)]), rows)


def _verdicts(ranking: Ranking, failures: np.ndarray) -> dict[str, np.ndarray]:
    failures = np.where(failures == "", ranking.objections, failures)
    passes = (ranking.scores[:, :1] >= ranking.thresholds[:, None]).any(axis=1)
    accepted = passes & (failures == "")
    return {"accepted": accepted, "threshold": ranking.thresholds, "failure": failures.astype(str)}
