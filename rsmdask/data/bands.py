"""A data set's bands as chunks that tasks can read, whatever xarray has done to the data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rsmdask.data.dataset import checked_splits
from rsmdask.errors import InputError
from rsmdask.imaging.pixels import checked_images
from rsmdask.labels import band_names, checked_labels, session_numbers, texts
from rsmdask.storage.datasets import Labels, chunk_length

if TYPE_CHECKING:
    import dask.array as da
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Band:
    """One band of a data set, in chunks of consecutive samples."""

    name: str
    chunks: list[Any]  # (sample, row, col) arrays, or references into ``tasks``
    tasks: dict[Any, Any]
    starts: np.ndarray  # of each chunk, then the end
    blank: np.ndarray  # (1, row, col) zeros, in the images' size and type
    files: np.ndarray  # (sample,) objects; "" where there is none
    failures: np.ndarray  # (sample,) objects; "" for a usable image

    @property
    def usable(self) -> np.ndarray:
        """The samples that have an image."""
        return np.flatnonzero(self.failures == "")


def band_names_of(dataset: "xr.Dataset") -> list[str]:
    """The names of a data set's bands. Anything but a data set is refused."""
    if "image" not in getattr(dataset, "data_vars", ()) or "palm" not in dataset.variables:
        raise InputError("Expected a data set, from rsmdask.open_dataset or rsmdask.from_arrays.")
    image = dataset.image
    if set(image.dims) - {"band"} != {"sample", "row", "col"}:
        raise InputError(
            f"The images have the dimensions {', '.join(map(str, image.dims))}. "
            "They need sample, row and col, and may have band."
        )
    named = image.band.values if "band" in (*image.dims, *image.coords) else None
    return band_names(named, image.sizes.get("band", 1)).tolist()


def bands_of(dataset: "xr.Dataset", wanted: str | Sequence[str] | None = None) -> list[Band]:
    """The ``wanted`` bands of a data set, or all of them. No image is read."""
    present = band_names_of(dataset)
    if not dataset.sizes["sample"]:
        raise InputError("The data set has no samples.")
    names = present if wanted is None else texts(wanted).tolist()
    for name in names or [""]:
        if name not in present:
            raise InputError(f"There is no band {name!r}. The data set has {', '.join(present)}.")
    if "band" not in dataset.image.dims:
        return [_band(dataset, present[0])]
    return [_band(dataset.isel(band=present.index(name)), name) for name in dict.fromkeys(names)]


def labels_of(dataset: "xr.Dataset") -> Labels:
    """The checked (sample,) "palm" and "session", and "person" and "split" if there are any."""
    band_names_of(dataset)
    count = dataset.sizes["sample"]
    given = {
        name: dataset[name].values if dataset[name].ndim else np.full(count, dataset[name].values)
        for name in dataset.variables.keys() & {"palm", "session", "person", "split"}
    }
    palms = np.array(checked_labels("palm", given["palm"], count).tolist())
    if palms.dtype.kind in "uO":  # too large for int64, which also has room for "no palm"
        palms = palms.astype(str)
    labels = {"palm": palms, "session": session_numbers(given.get("session"), count)}
    if "person" in given:
        labels["person"] = checked_labels("person", given["person"], count)
    if "split" in given:
        labels["split"] = checked_splits(given["split"], count)
    return labels


def _band(dataset: "xr.Dataset", name: str) -> Band:
    images = dataset.image.transpose("sample", "row", "col").data
    blank = checked_images(np.zeros((1, *images.shape[1:]), images.dtype))
    length = chunk_length(blank.nbytes)
    starts = np.r_[0 : len(images) : length, len(images)]
    chunks: list[Any]
    tasks: dict[Any, Any]
    if isinstance(images, np.ndarray):
        chunks, tasks = np.split(images, starts[1:-1]), {}
    else:
        chunks, tasks = _reads(images.rechunk((length, -1, -1)))
    files, failures = _per_sample(dataset, "file"), _per_sample(dataset, "failure")
    return Band(name, chunks, tasks, starts, blank, files, failures)


def _per_sample(dataset: "xr.Dataset", name: str) -> np.ndarray:
    """A text for each sample. Images that were merged over bands take the first of any band."""
    count = dataset.sizes["sample"]
    if name not in dataset.variables:
        return np.full(count, "", object)
    values = dataset[name].transpose("sample", ...).values.reshape(count, -1)
    return values[np.arange(count), (values != "").argmax(axis=1)].astype(object)


def _reads(images: "da.Array") -> tuple[list[Any], dict[Any, Any]]:
    """A task for each chunk, under a plain name: Dask's lists every step that it has fused."""
    from dask.task_spec import Alias, Task, TaskRef

    from rsmdask.runtime.graph import digest

    chunks = images.to_delayed().ravel()
    tasks, reads = dict(chunks[0].dask), []
    for chunk in chunks:
        node, key = tasks[chunk.key], f"read-images-{digest(chunk.key)}"
        tasks[key] = Task(key, np.asarray, tasks[node.target] if isinstance(node, Alias) else node)
        reads.append(TaskRef(key))
    return reads, tasks
