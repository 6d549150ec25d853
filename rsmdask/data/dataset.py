"""A data set: ``image(sample, band, row, col)``, labelled by palm and capture session.

It may also have ``person`` and ``split`` over sample, and ``file``, ``failure`` and ``quality``
over (sample, band). A failure is "" for a usable image, or else the reason why it is all zeros.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rsmdask.data.splits import TEST, TRAIN, split_named, unknown_split
from rsmdask.errors import InputError
from rsmdask.imaging.pixels import as_pixels, checked_images
from rsmdask.labels import band_names, checked_labels, session_numbers
from rsmdask.storage.datasets import IMAGE_DIMS, LABEL_DIMS, Labels, read_dataset
from rsmdask.storage.location import PathLike

if TYPE_CHECKING:
    import xarray as xr


def open_dataset(path: PathLike) -> "xr.Dataset":
    """Open a data set that `ingest` or `synth` stored.

    Parameters
    ----------
    path
        The data set's folder, or its ``s3://`` URL.

    Returns
    -------
    ``image`` over (sample, band, row, col), with the labels as coordinates. The images load
    lazily, and each chunk is verified when it is read.

    Examples
    --------
    >>> import tempfile, rsmdask
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = rsmdask.synth(folder, palms=2, samples=3, size=16)
    ...     open_dataset(folder).image.values.shape
    (6, 1, 16, 16)
    """
    import dask.array as da
    from dask.task_spec import Task
    from dask.tokenize import tokenize

    stored = read_dataset(path)
    images = stored.images
    name = f"read-images-{tokenize(images.store.url, stored.checksums)}"
    reads = [
        Task((name, run.start // images.length, band, 0, 0), images.read, run, band, checksum)
        for run, band, checksum in stored.chunks()
    ]
    graph, chunks = {read.key: read for read in reads}, (images.length, 1, -1, -1)
    lazy = da.Array(graph, name, chunks, images.dtype, shape=images.shape)
    dataset = dataset_of(lazy, stored.labels, stored.attrs)
    dataset.encoding["source"] = images.store.url  # where xarray keeps a file's path
    return dataset


def from_arrays(
    images: Any,
    palms: ArrayLike,
    sessions: ArrayLike | None = None,
    *,
    bands: Sequence[str] | None = None,
    persons: ArrayLike | None = None,
    split: ArrayLike | None = None,
) -> "xr.Dataset":
    """A data set from arrays in capture order. Order, dtype and label types stay as given.

    Parameters
    ----------
    images
        (sample, row, col), or (sample, band, row, col) with ``bands``. A Dask array stays lazy,
        and its pixels are checked as they are read.
    palms, sessions, persons
        (sample,). Capture sessions are whole numbers, and 1 by default.
    bands
        The name of each band.
    split
        (sample,) "train" for a sample to enrol and "test" for a probe, to fix the split.

    Returns
    -------
    ``image`` over (sample, band, row, col), with the labels as coordinates.

    Examples
    --------
    >>> from_arrays(np.zeros((4, 8, 8)), ["a", "a", "b", "b"]).image.shape
    (4, 1, 8, 8)
    """
    import xarray as xr

    images = images.data if isinstance(images, xr.DataArray) else images
    images, labels = checked_arrays(images, palms, sessions, bands, persons)
    if split is not None:
        labels["split"] = checked_splits(split, len(images))
    return dataset_of(images, labels, {})


def dataset_of(images: Any, labels: Labels, attrs: dict[str, Any]) -> "xr.Dataset":
    import xarray as xr

    coords = {name: (LABEL_DIMS[name], values) for name, values in labels.items()}
    return xr.Dataset({"image": (IMAGE_DIMS, images)}, coords, attrs)


def checked_arrays(
    images: Any,
    palms: ArrayLike,
    sessions: ArrayLike | None = None,
    bands: ArrayLike | None = None,
    persons: ArrayLike | None = None,
) -> tuple[Any, Labels]:
    """The arguments of `from_arrays` as (sample, band, row, col) images and their labels."""
    is_lazy = hasattr(images, "map_blocks")
    images = images if is_lazy else as_pixels(images)
    if images.ndim not in (3, 4) or not images.size > 0:  # a lazy size may be NaN
        raise InputError(
            f"The images have shape {images.shape}. Give (sample, row, col) or "
            "(sample, band, row, col), with no empty axis."
        )
    if images.ndim == 3:
        images = images[:, np.newaxis]
    elif bands is None and images.shape[1] > 1:
        raise InputError(
            f"Images of shape {images.shape} are read as (sample, band, row, col). "
            "Name the bands with bands=, or give grey (sample, row, col) images."
        )
    if images.dtype.kind not in "biu":
        as_pixels(np.empty(0, images.dtype))  # a lazy array's type is checked at once
        images = images.map_blocks(_finite, meta=images) if is_lazy else _finite(images)
    labels = {
        "band": band_names(bands, images.shape[1]),
        "palm": checked_labels("palms", palms, len(images)),
        "session": session_numbers(sessions, len(images)),
    }
    if persons is not None:
        labels["person"] = checked_labels("persons", persons, len(images))
    return images, labels


def checked_splits(given: ArrayLike, count: int) -> np.ndarray:
    """(sample,) "train" or "test", from any usual word for either."""
    words, which = np.unique(checked_labels("split", given, count), return_inverse=True)
    sides = [split_named(str(word)) for word in words]
    for word, side in zip(words.tolist(), sides, strict=True):
        if side not in (TRAIN, TEST):
            raise InputError(unknown_split(word))
    return np.array(sides)[which]


def _finite(images: np.ndarray, block_info: Any = None) -> np.ndarray:
    """Refuse NaN and infinite pixels. Dask's ``block_info`` numbers a lazy block's samples."""
    first = block_info[0]["array-location"][0][0] if block_info else 0
    for band in images.swapaxes(0, 1) if images.size else ():
        checked_images(band, first + np.arange(len(band)))
    return images


def describe_dataset(path: PathLike, *, verify: bool = False) -> dict[str, Any]:
    """What a stored data set holds and what was left out of it, as JSON values.

    Parameters
    ----------
    path
        The data set's folder, or its ``s3://`` URL.
    verify
        Read every image, and name a file that is missing or damaged.

    Returns
    -------
    What ``rsmdask info --json`` prints.

    Examples
    --------
    >>> import tempfile, rsmdask
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = rsmdask.synth(folder, palms=2, samples=3, size=16)
    ...     describe_dataset(folder)["samples_per_palm"]
    {'min': 3, 'max': 3}
    """
    stored = read_dataset(path)
    if verify:
        stored.verify()
    labels, attrs = stored.labels, stored.attrs
    samples, _, rows, cols = stored.images.shape
    counts = np.unique(labels["palm"], return_counts=True)[1]
    failures = [
        {
            "palm": str(labels["palm"][sample]),
            "band": str(labels["band"][band]),
            "file": str(labels["file"][sample, band]),
            "reason": str(labels["failure"][sample, band]),
        }
        for sample, band in (np.argwhere(labels["failure"] != "") if "failure" in labels else ())
    ]
    return {
        "kind": "dataset",
        "source": attrs.get("source"),
        "layout": attrs.get("layout"),
        "palms": len(counts),
        "persons": len(np.unique(labels["person"])) if "person" in labels else None,
        "samples": samples,
        "samples_per_palm": {"min": int(counts.min()), "max": int(counts.max())},
        "sessions": np.unique(labels["session"]).tolist(),
        "split": _split_counts(labels["split"]) if "split" in labels else None,
        "bands": labels["band"].tolist(),
        "rows": rows,
        "cols": cols,
        "dtype": stored.images.dtype.name,
        "roi": attrs.get("roi", False),
        "hand_model": attrs.get("hand_model"),
        "resized": attrs.get("resized", 0),
        "failures": failures,
        "doubtful": labels["file"][labels["quality"] == 0].tolist() if "quality" in labels else [],
        "skipped": json.loads(attrs.get("skipped", "[]")),
    }


def _split_counts(split: np.ndarray) -> dict[str, int]:
    return {side: int((split == side).sum()) for side in (TRAIN, TEST)}
