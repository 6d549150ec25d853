"""A data set: ``image(sample, band, row, col)``, labelled by palm and capture session.

It may also have ``person(sample)``, ``file(sample, band)`` and ``failure(sample, band)``. A failure
is "" for a usable image, and otherwise the reason why its pixels are zeros.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from rsmdask.errors import InputError
from rsmdask.labels import band_names, checked_labels, session_numbers
from rsmdask.storage.datasets import IMAGE_DIMS, read_dataset
from rsmdask.storage.location import PathLike


def open_dataset(path: PathLike) -> xr.Dataset:
    """The data set that `ingest` or `synth` stored at ``path``. Its images load lazily."""
    return read_dataset(path)


def from_arrays(
    images: Any,
    palms: ArrayLike,
    sessions: ArrayLike | None = None,
    *,
    bands: Sequence[str] | None = None,
    persons: ArrayLike | None = None,
) -> xr.Dataset:
    """A data set from arrays in capture order. Order, dtype and label types stay as given.

    Parameters
    ----------
    images
        (sample, row, col), or (sample, band, row, col) with ``bands``. A Dask array stays lazy,
        and its pixels are checked as they are read.
    palms, sessions, persons
        (sample,). Capture sessions are whole numbers, and 1 by default.

    Examples
    --------
    >>> from_arrays(np.zeros((4, 8, 8)), ["a", "a", "b", "b"]).image.shape
    (4, 1, 8, 8)
    """
    images = _checked_images(images)
    if images.ndim == 4 and bands is None and images.shape[1] > 1:
        raise InputError(
            f"Images of shape {images.shape} are read as (sample, band, row, col). "
            "Name the bands with bands=, or give grey (sample, row, col) images."
        )
    if images.ndim == 3:
        images = images[:, np.newaxis]
    count = len(images)
    coords = {
        "band": band_names(bands, images.shape[1]),
        "palm": ("sample", checked_labels("palms", palms, count)),
        "session": ("sample", session_numbers(sessions, count)),
    }
    if persons is not None:
        coords["person"] = ("sample", checked_labels("persons", persons, count))
    return xr.Dataset({"image": (IMAGE_DIMS, images)}, coords)


def describe(dataset: xr.Dataset) -> dict[str, Any]:
    """What a data set holds and what was left out of it, as JSON values. It reads no image."""
    counts = np.unique(dataset["palm"].values, return_counts=True)[1]
    attrs = dataset.attrs
    return {
        "kind": "dataset",
        "source": attrs.get("source"),
        "layout": attrs.get("layout"),
        "palms": len(counts),
        "persons": len(np.unique(dataset["person"].values)) if "person" in dataset else None,
        "samples": dataset.sizes["sample"],
        "samples_per_palm": {"min": int(counts.min()), "max": int(counts.max())},
        "sessions": np.unique(dataset["session"].values).tolist(),
        "bands": np.atleast_1d(dataset["band"].values).tolist(),
        "rows": dataset.sizes["row"],
        "cols": dataset.sizes["col"],
        "dtype": dataset["image"].dtype.name,
        "roi": bool(attrs.get("roi", False)),
        "resized": int(attrs.get("resized", 0)),
        "failures": _failures(dataset),
        "skipped": json.loads(attrs.get("skipped", "[]")),
    }


def _failures(dataset: xr.Dataset) -> list[dict[str, Any]]:
    if "failure" not in dataset:
        return []
    fields = {"palm": "palm", "band": "band", "file": "file", "reason": "failure"}
    failure = dataset["failure"].variable
    failed = failure.values != ""
    columns = {
        field: dataset[name].variable.set_dims(failure.sizes).values[failed].tolist()
        for field, name in fields.items()
        if name in dataset
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _checked_images(images: Any) -> Any:
    if isinstance(images, xr.DataArray):
        images = images.data
    lazy = hasattr(images, "map_blocks")
    if np.ma.is_masked(images):
        raise InputError("The images have masked pixels. Fill them, or leave those samples out.")
    try:
        images = images if lazy else np.asarray(images)
    except ValueError as error:
        raise InputError("The images differ in size. Resize them to one size.") from error
    if images.dtype.kind not in "biuf":
        raise InputError(f"The images hold {images.dtype.name}. Give real numbers, in one array.")
    if images.ndim not in (3, 4) or not images.size > 0:  # a lazy size may be NaN
        raise InputError(
            f"The images have shape {images.shape}. Give (sample, row, col) or "
            "(sample, band, row, col), with no empty axis."
        )
    if images.dtype.kind != "f":
        return images
    return images.map_blocks(_finite, meta=images) if lazy else _finite(images)


def _finite(images: np.ndarray, block_info: Any = None) -> np.ndarray:
    axes = tuple(range(1, images.ndim))
    # Any NaN or infinity shows in a sample's extremes, which need no copy of the images.
    finite = np.isfinite(images.min(axes, initial=0)) & np.isfinite(images.max(axes, initial=0))
    if not finite.all():
        first = block_info[0]["array-location"][0][0] if block_info else 0
        raise InputError(
            f"Sample {first + finite.argmin()} has NaN or infinite pixels. "
            "Fill them, or leave the sample out."
        )
    return images
