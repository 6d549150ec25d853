"""The probes that each method misidentified, and their images if the user asks for them."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image, ImageOps

from rsmdask.errors import InputError
from rsmdask.evaluation.study.images import hash_dataset
from rsmdask.report import reading
from rsmdask.report.reading import Place
from rsmdask.report.tables import TextTable
from rsmdask.report.text import plural, spelled

_MOST_LISTED = 100
_MOST_PICTURED = 12
_ROWS_ON_A_PAGE, _PICTURED_ON_A_PAGE = 5000, 500
_THUMBNAIL = (128, 128)


@dataclass(frozen=True)
class Misses:
    """Probes that one method missed on one split, in one repeat."""

    title: str
    place: Place
    table: TextTable
    samples: np.ndarray  # (row, 3): the probe, then an enrolled sample of its palm and the winner's
    pictures: Sequence[Sequence[str]] = ()  # data URLs of those


def list_misses(table: xr.Dataset, images: Sequence[xr.Dataset] = ()) -> list[Misses]:
    """The misses of each split and method, with the probes least changed."""
    table = table.isel({axis: [at] for axis, at in reading.usual_cell(table).items()})
    axes = [*(axis for axis in reading.cell_axes(table) if axis != "method"), "method"]
    places = [at for at in reading.places(table, axes) if at.of(table.errors).values[0] > 0]
    most, on_a_page = (_MOST_LISTED, _ROWS_ON_A_PAGE)
    if images:
        most, on_a_page = _MOST_PICTURED, _PICTURED_ON_A_PAGE
    most = max(1, min(most, on_a_page // max(1, len(places))))
    listed = [_misses(place, place.of(table), most) for place in places]
    for dataset in images:
        listed = _with_pictures(table, dataset, listed)
    return listed


def across_palms(palms: np.ndarray, most: int) -> np.ndarray:
    """Positions in ``palms``, drawn at random, with no palm twice before every palm once."""
    shuffled = np.random.default_rng(0).permutation(len(palms))
    by_palm = shuffled[np.argsort(palms[shuffled], kind="stable")]
    turn = np.empty(len(palms), int)
    turn[by_palm] = np.arange(len(palms)) - np.searchsorted(palms[by_palm], palms[by_palm])
    return np.sort(shuffled[np.argsort(turn[shuffled], kind="stable")[:most]])


def _misses(place: Place, part: xr.Dataset, most: int) -> Misses:
    first = part.isel(repeat=0)
    missed = np.flatnonzero(first.true_rank.values > 1)
    shown = missed[across_palms(first.palm.values[missed], most)]
    probes = first.isel(sample=shown)
    columns: dict[str, Any] = {
        "sample": shown,
        "palm": probes.palm.values,
        "session": probes.session.values,
        "taken for": probes.predicted.values,
        "rank of its palm": probes.true_rank.values,
    }
    if probes.votes.any():
        columns["votes for its palm"] = probes.true_votes.values
        columns["leading votes"] = [", ".join(map(str, v[v > 0])) for v in probes.votes.values]
    columns["its palm's score"] = [f"{score:.4g}" for score in probes.genuine.values]
    columns["best other score"] = [f"{score:.4g}" for score in probes.best_impostor.values]
    ranks = part.true_rank.transpose("repeat", "sample").values
    times, tries = (ranks > 1).sum(axis=0), (ranks > 0).sum(axis=0)
    if (times[missed] < len(ranks)).any():
        columns["repeats missed"] = [f"{times[sample]} of {tries[sample]}" for sample in shown]
    rows = [list(map(str, row)) for row in zip(*columns.values(), strict=True)]

    enrolled = np.flatnonzero(first.is_enrolled.values)[::-1]
    earliest = dict(zip(first.palm.values[enrolled], enrolled, strict=True))
    others = [[earliest[palm] for palm in probes[name].values] for name in ("palm", "predicted")]
    where = dict(place.labels)
    title = f"{where.pop('method')} on {spelled(where)}: {len(missed):,} of {int(first.probes):,} "
    title += f"probes, from {plural(len(set(first.palm.values[missed])), 'palm')}"
    caption = f"{len(shown)} of them, drawn at random across palms." * (len(shown) < len(missed))
    return Misses(title, place, TextTable(list(columns), rows, 4, caption), np.c_[shown, *others])


def _with_pictures(table: xr.Dataset, dataset: xr.Dataset, listed: list[Misses]) -> list[Misses]:
    """Add pictures to the misses that are of this data set. Fused bands show the first."""
    parameters = reading.json_attr(table, "parameters", {})
    offered = np.atleast_1d(dataset.band.values).tolist() if "band" in dataset.coords else ["gray"]
    evaluated = [*parameters.get("band", offered), *parameters.get("probe_band", [])]
    bands = [band for band in dict.fromkeys(evaluated) if band in offered]
    found = hash_dataset(dataset, bands) if bands else None
    if found not in (hashes := reading.of_each_dataset(table, "data_hash")):
        raise InputError("The images are not those that were evaluated. Give the same data set.")
    own = [one for one in listed if hashes[one.place.at.get("dataset", 0)] == found]
    samples = np.unique(np.concatenate([np.empty((0, 3), int), *(one.samples for one in own)]))
    images = dataset.image.isel(sample=samples).compute()

    def picture(band: str, sample: int) -> str:
        image = images.isel(sample=np.searchsorted(samples, sample))
        if "band" in image.dims:
            image = image.isel(band=offered.index(band if band in bands else bands[0]))
        return _data_url(image.transpose("row", "col").values)

    def pictured(one: Misses) -> Misses:
        band = one.place.labels["band"]
        shown = [one.place.labels.get("probe_band", band), band, band]
        return replace(one, pictures=[list(map(picture, shown, row)) for row in one.samples])

    return [pictured(one) if any(one is each for each in own) else one for one in listed]


def _data_url(image: np.ndarray) -> str:
    """A JPEG thumbnail at full contrast, since a palm's lines are faint in most bands."""
    levels = image.astype(float) - image.min()
    stretched = Image.fromarray((levels * (255 / (levels.max() or 1))).astype(np.uint8))
    content = io.BytesIO()
    ImageOps.contain(stretched, _THUMBNAIL).save(content, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
