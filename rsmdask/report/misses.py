"""The probes that each method misidentified, and their images if the user asks for them."""

import base64
import io
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image, ImageOps

from rsmdask.errors import InputError
from rsmdask.evaluation.inputs import bands_of, check_images, data_hash
from rsmdask.report.reading import parameters_of
from rsmdask.report.tables import TextTable
from rsmdask.runtime.execution import Job

_MOST_LISTED = 100
_MOST_PICTURED = 12
_ROWS_ON_A_PAGE = 5000
_THUMBNAIL = (96, 96)


@dataclass(frozen=True)
class Misses:
    """The probes that one method missed, for one band and train, in the first repeat."""

    title: str
    band: str
    table: TextTable
    samples: np.ndarray  # (row, 3): the probe, then an enrolled sample of its palm and the winner's


def list_misses(table: xr.Dataset, *, pictured: bool) -> list[Misses]:
    """The misses of each band, train and method. Those that most repeats missed come first."""
    axes = ("band", "train", "method")
    cells = list(product(*(table[axis].values for axis in axes)))
    most = max(1, min(_MOST_PICTURED if pictured else _MOST_LISTED, _ROWS_ON_A_PAGE // len(cells)))
    parts = (table.sel(dict(zip(axes, cell, strict=True))) for cell in cells)
    return [_misses(part, most) for part in parts if part.errors[0] > 0]


def _misses(part: xr.Dataset, most: int) -> Misses:
    first = part.isel(repeat=0)
    missed = np.flatnonzero(first.true_rank.values > 1)
    times = (part.true_rank > 1).sum("repeat").values
    shown = missed[np.argsort(-times[missed], kind="stable")[:most]]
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
    if (times[missed] < part.sizes["repeat"]).any():
        tries = (part.true_rank > 0).sum("repeat").values
        columns["repeats missed"] = [f"{times[sample]} of {tries[sample]}" for sample in shown]
    rows = [list(map(str, row)) for row in zip(*columns.values(), strict=True)]

    enrolled = np.flatnonzero(first.is_enrolled.values)[::-1]
    earliest = dict(zip(first.palm.values[enrolled], enrolled, strict=True))
    others = [[earliest.get(palm, -1) for palm in probes[n].values] for n in ("palm", "predicted")]
    band = str(part.band.item())
    title = f"{part.method.item()} on {band}, train={part.train.item()}: "
    title += f"{len(missed):,} of {int(first.probes):,} probes"
    caption = f"The first {len(shown)} of {len(missed):,}." if len(shown) < len(missed) else ""
    return Misses(title, band, TextTable(list(columns), rows, 4, caption), np.c_[shown, *others])


def pictures(table: xr.Dataset, dataset: xr.Dataset, listed: list[Misses]) -> list[np.ndarray]:
    """For each of ``listed``, its samples as data URLs. Fused bands show the first."""
    parameters = parameters_of(table)
    bands = bands_of(dataset, parameters["band"])
    check_images(Job("Report"), bands)
    if data_hash(bands) != table.attrs["data_hash"]:
        raise InputError("The images are not those that were evaluated. Give the same data set.")
    if not listed:
        return []
    samples = np.unique(np.concatenate([misses.samples for misses in listed]))
    images = dataset.image.isel(sample=samples).compute()
    urls = []
    for misses in listed:
        name = misses.band if misses.band in parameters["band"] else parameters["band"][0]
        band = images.sel(band=name) if "band" in images.dims else images
        chosen = band.transpose("sample", ...).values[np.searchsorted(samples, misses.samples)]
        urls.append(np.array([[_data_url(image) for image in row] for row in chosen]))
    return urls


def _data_url(image: np.ndarray) -> str:
    """A JPEG thumbnail at full contrast, since a palm's lines are faint in most bands."""
    levels = image.astype(float) - image.min()
    stretched = Image.fromarray((levels * (255 / (levels.max() or 1))).astype(np.uint8))
    content = io.BytesIO()
    ImageOps.contain(stretched, _THUMBNAIL).save(content, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
