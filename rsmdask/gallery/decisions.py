"""Identification and verification: scores, thresholds, and yes or no."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.checks import whole_number
from rsmdask.data.samples import Samples
from rsmdask.errors import InputError
from rsmdask.gallery import fusion, ids
from rsmdask.gallery.encoder import MARKED
from rsmdask.gallery.metadata import persons_of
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
    images
        Where images were decided together, what each one gave at its share of the rate.
    """

    variables: dict[str, np.ndarray]
    attrs: dict[str, Any]
    files: np.ndarray
    images: "Decisions | None" = None

    def records(self) -> list[dict[str, Any]]:
        """JSON values for each probe. After a search, ``palm`` is the accepted one, or None."""
        columns = {name: values.tolist() for name, values in self.variables.items()}
        records = []
        for probe, values in enumerate(zip(*columns.values(), strict=True)):
            row = {name: _known(value) for name, value in zip(columns, values, strict=True)}
            if "candidate" in row:
                ranks = zip(row.pop("candidate"), row.pop("score"), row.pop("votes"), strict=True)
                candidates = [
                    {"palm": palm, "score": score, "votes": votes}
                    for palm, score, votes in ranks
                    if not math.isnan(score)
                ]
                palm = candidates[0]["palm"] if row["accepted"] else None
                row = {"palm": palm, **row, "candidates": candidates}
            records.append({"probe": self.files[probe] or f"image {row.get('image', probe)}"} | row)
        return records

    def to_dataset(self) -> "xr.Dataset":
        import xarray as xr

        variables = {k: (("probe", "rank")[: v.ndim], v) for k, v in self.variables.items()}
        coords: dict[str, Any] = {}
        if "candidate" in variables:
            coords["rank"] = 1 + np.arange(self.variables["candidate"].shape[1])
        if (self.files != "").any():
            coords["file"] = ("probe", self.files.astype(str))
        return xr.Dataset(variables, coords, self.attrs)


class Examined(NamedTuple):
    """Some images as probes. The template of a failure means nothing."""

    templates: np.ndarray  # (image, byte)
    skin: np.ndarray  # (image, byte)
    failures: np.ndarray  # (image,) objects: why it cannot be searched for, or ""
    quality: np.ndarray  # (image,) NaN where there is no ROI

    @property
    def probes(self) -> Probes:
        return Probes(self.templates, self.skin, np.zeros(len(self.failures), "S1"))


Ranker = Callable[[Plan, Probes], Ranking]


def identify(
    read: Read, samples: Samples, top: int, fpir: float, exhaustive: bool, together: Any
) -> Decisions:
    fpir, top = checked_rate("fpir", fpir), whole_number("top", top)
    groups, examined = _groups(together, samples), examine(read, samples)

    def decide(gallery: Snapshot) -> Decisions:
        plan = Plan(gallery, min(top, gallery.palm_count), fpir, gallery.size, None, exhaustive)
        if plan.top > MOST_CANDIDATES:
            raise InputError(f"top={top} is too large: the limit is {MOST_CANDIDATES:,}.")
        ranking = _ranked_in_groups(plan, examined, groups, search)
        variables = {
            "candidate": ids.from_bytes(ranking.palms, numbered=gallery.numbered),
            "score": ranking.scores,
            "votes": ranking.votes,
        }
        attrs = {"fpir": fpir, "palms": gallery.palm_count, "samples": gallery.size}
        each = Decisions(variables | verdicts(ranking, examined), attrs, samples.names)
        if groups is None:
            return each
        return _of_one_person(gallery, _fused(each, ranking, groups), ranking, groups)

    return read(decide)


def verify(read: Read, samples: Samples, palms: Any, fmr: float, together: Any) -> Decisions:
    fmr, wanted = checked_rate("fmr", fmr), set(ids.to_bytes(palms).tolist())
    if not wanted:
        raise InputError("Give the id of the palm that is claimed.")
    read(lambda gallery: gallery.check_present(wanted))
    groups, examined = _groups(together, samples), examine(read, samples)

    def decide(gallery: Snapshot) -> Ranking:
        gallery.check_present(wanted)
        own = gallery.samples_of(wanted)

        def with_own(plan: Plan, probes: Probes) -> Ranking:
            return compare(plan, probes, np.tile(own, (len(probes.own), 1)))

        return _ranked_in_groups(Plan(gallery, 1, fmr, len(own)), examined, groups, with_own)

    ranking = read(decide)
    variables = {"score": ranking.scores[:, 0]} | verdicts(ranking, examined)
    each = Decisions(variables, {"fmr": fmr}, samples.names)
    return each if groups is None else _fused(each, ranking, groups)


def examine(read: Read, samples: Samples) -> Examined:
    if not len(samples):
        return Examined(np.empty(0), np.empty(0), samples.failures, np.empty(0))
    encoder = read(lambda gallery: gallery.encoder)
    encoded = joined(encoder.map(samples, encoder.encode))
    failures = np.where(encoded.failures == "", encoded.doubts, encoded.failures)
    if encoder.pictures != "none":  # these may still match, and a match is confirmed
        failures[(failures == MARKED) | (failures == BLURRED)] = ""
    quality = np.where(encoded.failures == "", encoded.quality / 100, np.nan)
    return Examined(encoded.templates, encoded.skin, failures, quality)


def compare(plan: Plan, probes: Probes, claimed: np.ndarray) -> Ranking:
    """Rank the palms of each probe's (probe, place) ``claimed`` samples by their scores."""
    plan = dataclasses.replace(plan, voting=False)
    parts = [
        (taken(probes, some), claimed[some]) for some in batches(len(claimed), _PROBES_AT_ONCE)
    ]
    with one_blas_thread():
        return joined([rank(plan, some, unscored(own), own) for some, own in parts])


def ranked(plan: Plan, examined: Examined, ranker: Ranker) -> Ranking:
    """A row for each image. One that failed has no candidates."""
    is_usable = examined.failures == ""
    if not (plan.top and is_usable.any()):
        return Ranking.none(plan, len(is_usable))
    if is_usable.all():
        return ranker(plan, examined.probes)
    ranking = ranker(plan, taken(examined.probes, is_usable))
    rows = np.where(is_usable, np.cumsum(is_usable) - 1, -1)
    return taken(joined([ranking, Ranking.none(plan, 1)]), rows)


def verdicts(ranking: Ranking, examined: Examined) -> dict[str, np.ndarray]:
    failures = np.where(examined.failures == "", ranking.objections, examined.failures)
    passes = (ranking.scores[:, :1] >= ranking.thresholds[:, None]).any(axis=1)
    return {
        "accepted": passes & (failures == ""),
        "threshold": ranking.thresholds,
        "failure": failures.astype(str),
        "quality": examined.quality,
    }


def _known(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _groups(together: Any, samples: Samples) -> np.ndarray | None:
    return None if together is False else fusion.groups_of(together, len(samples))


def _ranked_in_groups(
    plan: Plan, examined: Examined, groups: np.ndarray | None, ranker: Ranker
) -> Ranking:
    """The images of a group share the plan's rate."""
    if groups is None or not len(groups):
        return ranked(plan, examined, ranker)
    sizes = np.bincount(groups)[groups]
    rankings = [
        ranked(
            dataclasses.replace(plan, rate=plan.rate / size), taken(examined, sizes == size), ranker
        )
        for size in sorted(set(sizes.tolist()))
    ]
    return taken(joined(rankings), np.argsort(np.argsort(sizes, kind="stable")))


def _fused(each: Decisions, ranking: Ranking, groups: np.ndarray) -> Decisions:
    """For each group, the decision of its best image."""
    margins = np.fmax.reduce(ranking.scores[:, :1], axis=1, initial=np.nan) - ranking.thresholds
    best = fusion.deciding_images(groups, each.variables["accepted"], margins)
    variables = {name: values[best] for name, values in each.variables.items()}
    return Decisions(variables | {"image": best}, each.attrs, each.files[best], each)


def _of_one_person(
    gallery: Snapshot, fused: Decisions, ranking: Ranking, groups: np.ndarray
) -> Decisions:
    """Name each accepted group's person, and refuse a group whose images disagree on it."""
    assert fused.images
    accepted = np.flatnonzero(fused.images.variables["accepted"])
    palms = ranking.palms[accepted, :1].ravel()
    persons, variables = persons_of(gallery, set(palms.tolist())), dict(fused.variables)
    if refused := fusion.disagreeing(groups[accepted], palms, persons):
        is_refused = np.isin(np.arange(len(fused.files)), refused)
        variables["accepted"] = variables["accepted"] & ~is_refused
        variables["failure"] = np.where(is_refused, fusion.SEVERAL_PERSONS, variables["failure"])
    winners = zip(variables["accepted"], ranking.palms[variables["image"]], strict=True)
    names = [persons.get(listed[0], "") if is_accepted else "" for is_accepted, listed in winners]
    return dataclasses.replace(fused, variables=variables | {"person": np.array(names, str)})
