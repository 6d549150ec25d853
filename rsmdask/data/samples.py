"""The way in for images: any source, as samples in chunks that tasks turn into ROIs."""

import dataclasses
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from rsmdask.batches import batches
from rsmdask.data.bands import band_names_of, bands_of
from rsmdask.data.catalog import Catalog, Sample, arrange
from rsmdask.data.dataset import open_dataset
from rsmdask.data.decoding import IMAGE_SUFFIXES
from rsmdask.data.files import existing_path, is_store, list_images
from rsmdask.data.fixed_splits import folders_of
from rsmdask.data.folders import NoFoldersError, folder_per_palm
from rsmdask.data.pictures import EncodedImage
from rsmdask.data.rois import RoiForm, Rois, rois_of_array, rois_of_pictures
from rsmdask.data.sources import read_source
from rsmdask.data.zips import closing_zips
from rsmdask.errors import InputError
from rsmdask.imaging.pixels import as_pixels, checked_images
from rsmdask.labels import GRAY
from rsmdask.storage.datasets import chunk_length
from rsmdask.storage.location import PathLike
from rsmdask.threads import one_blas_thread

if TYPE_CHECKING:
    import xarray as xr

_CHUNK_PICTURES = 32
_ENCODED = bytes | bytearray | memoryview | Image.Image | EncodedImage
_Result = TypeVar("_Result")


class _Chunk(NamedTuple):
    """Consecutive samples: a list of their pictures, an array, or a reference to one."""

    content: Any
    length: int
    band: int = 0  # of the pictures
    is_cut: bool = False  # whether the array is known to hold ROIs


@dataclass(frozen=True, eq=False)
class Samples:
    """Images that have been found and counted, but not read. `map` reads them."""

    form: RoiForm
    chunks: list[_Chunk]
    names: np.ndarray  # (sample,) objects, for people; "" where there is only a number
    failures: np.ndarray  # (sample,) objects: those that are known before any image is read
    palms: np.ndarray | None = None  # (sample,) as the source labels them
    tasks: dict[Any, Any] = field(default_factory=dict)
    skipped: int = 0  # files that are not images, or not any palm's

    def __len__(self) -> int:
        return len(self.names)

    def name(self, sample: int) -> str:
        return str(self.names[sample]) or f"image {sample}"

    def map(
        self,
        function: Callable[[Rois], _Result],
        which: np.ndarray | None = None,
        *,
        stage: str = "encode-images",
        resize_arrays: bool = True,
    ) -> list[_Result]:
        """Call ``function`` on the ROIs of each chunk, within the task that reads it.

        Parameters
        ----------
        function
            Takes `Rois`. It must be picklable to run on a cluster.
        which
            The samples to read, in rising order. By default, all.
        stage
            The tasks' name, on the dashboard and in the progress bar.
        resize_arrays
            If false, arrays that are not far larger than the form keep their size.
        """
        which = np.arange(len(self)) if which is None else which
        starts = np.cumsum([0, *(chunk.length for chunk in self.chunks)])
        cuts = np.searchsorted(which, starts)
        calls = []
        for index in np.flatnonzero(np.diff(cuts)):
            chunk, some = self.chunks[index], which[cuts[index] : cuts[index + 1]]
            read = _Read(self.form, some, int(starts[index]), self.failures[some], resize_arrays)
            calls.append((read, function, chunk.content, chunk.band, chunk.is_cut))
        with closing_zips():
            if len(calls) <= 1 and not self.tasks:  # not worth a task, nor Dask's import
                with one_blas_thread():
                    return [_Read.call(*call) for call in calls]
            from rsmdask.runtime.execution import parallel_map

            return parallel_map(stage, _Read.call, *zip(*calls, strict=True), reads=self.tasks)


@dataclass(frozen=True, eq=False)
class _Read:
    """The task that reads some samples of the chunk that begins with the sample ``start``."""

    form: RoiForm
    samples: np.ndarray
    start: int
    known_failures: np.ndarray
    resize_arrays: bool

    def call(self, function: Callable[[Rois], Any], content: Any, band: int, is_cut: bool) -> Any:
        rows = self.samples - self.start
        if isinstance(content, np.ndarray):
            images = content if len(rows) == len(content) else content[rows]
            checked_images(images.reshape(*images.shape[:2], -1), self.samples)
            rois = rois_of_array(images, self.form, is_cut=is_cut, resize=self.resize_arrays)
        else:
            rois = rois_of_pictures([content[row] for row in rows], band, self.form)
        failures = np.where(self.known_failures == "", rois.failures, self.known_failures)
        return function(Rois(rois.images, failures))


def find_samples(
    images: Any,
    form: RoiForm,
    *,
    labelled: bool = False,
    pattern: str | None = None,
    hand_model: PathLike | None = None,
) -> Samples:
    """Find and count the images of any source, without reading them.

    Parameters
    ----------
    images
        A data set; an array of one image or several, grey or with colour last; an image file's
        bytes or a Pillow image; the path of an image, a folder, a zip, a manifest or a data set;
        or a list of paths or of single images.
    form
        How the ROIs are wanted.
    labelled, pattern
        Take the files' palms from their layout, or from this pattern, as `ingest` does.
    hand_model
        The landmark model, in place of RSMDASK_HAND_MODEL's or the form's own.

    Examples
    --------
    >>> samples = find_samples([Image.new("RGB", (18, 18)), b""], RoiForm((16, 16), "uint8"))
    >>> (rois,) = samples.map(lambda rois: rois)
    >>> rois.images.shape, rois.failures.tolist()
    ((2, 16, 16), ['', 'unreadable: it is empty. Replace or remove it.'])
    """
    if isinstance(images, Samples):
        return images
    form = form.with_hand_model(hand_model)
    if hasattr(images, "data_vars"):
        return _from_dataset(images, form)
    if {"sample", "row", "col"} <= set(getattr(images, "dims", ())):
        numbered = images.assign_coords(palm=("sample", np.arange(images.sizes["sample"])))
        palms = images["palm"].values if "palm" in images.coords else None
        samples = _from_dataset(numbered.to_dataset(name="image"), form)
        return dataclasses.replace(samples, palms=palms)
    if isinstance(images, str | os.PathLike | _ENCODED):
        images = [images]
    if isinstance(images, list | tuple) and not _is_one_array(images):
        return _joined([_from_item(item, form, labelled, pattern) for item in images])
    return _from_array(_as_stack(images), form)


def _is_one_array(items: Sequence[Any]) -> bool:
    if any(isinstance(item, str | os.PathLike | _ENCODED) for item in items):
        return False
    shapes = {getattr(item, "shape", ()) for item in items}
    return len(shapes) <= 1 or min(map(len, shapes)) < 2


def _from_item(item: Any, form: RoiForm, labelled: bool, pattern: str | None) -> Samples:
    if isinstance(item, str | os.PathLike):
        return _from_path(item, form, labelled, pattern)
    if not isinstance(item, _ENCODED):
        return _from_array(_as_stack(item), form)
    if not isinstance(item, EncodedImage):
        item = EncodedImage("", item if isinstance(item, Image.Image) else bytes(item))
    return _from_pictures([[item]], form, [item.name])


def _from_dataset(dataset: "xr.Dataset", form: RoiForm) -> Samples:
    (band,) = bands_of(dataset, _matching_band(band_names_of(dataset), form.band))
    is_cut, lengths = "roi_size" in dataset.attrs, np.diff(band.starts).tolist()
    chunks = [_Chunk(*chunk, is_cut=is_cut) for chunk in zip(band.chunks, lengths, strict=True)]
    palms = np.broadcast_to(dataset["palm"].values, len(band.files))
    return Samples(form, chunks, band.files, band.failures, palms, band.tasks)


def _matching_band(present: Sequence[str], band: str) -> str:
    """Which of the ``present`` bands is the wanted one. A lone gray one matches any name."""
    if band in present:
        return band
    if len(present) == 1 and GRAY in (band, present[0]):
        return present[0]
    raise InputError(
        f"The gallery holds the band {band}, and these images have {', '.join(present)}. "
        "Give images of the gallery's band."
    )


def _as_stack(images: Any) -> np.ndarray:
    """One image or several, as (sample, row, col) or (sample, row, col, 3)."""
    stack = as_pixels(images)
    if stack.shape == (0,):
        return np.empty((0, 1, 1))
    if stack.ndim == 2 or (stack.ndim == 3 and stack.shape[2] <= 4 < len(stack)):
        stack = stack[np.newaxis]
    if stack.ndim == 4 and stack.shape[3] <= 4:  # colour comes last, and alpha is dropped
        stack = stack[..., :3] if stack.shape[3] >= 3 else stack[..., 0]
    elif stack.ndim == 4 and stack.shape[1] == 1:
        stack = stack[:, 0]
    is_colour = stack.ndim == 4 and stack.shape[3] == 3
    if (stack.ndim != 3 and not is_colour) or 0 in stack.shape[1:]:
        raise InputError(
            "Images must have shape (sample, row, col), or (sample, row, col, 3) in colour, "
            f"not {stack.shape}."
        )
    return stack


def _from_array(stack: np.ndarray, form: RoiForm) -> Samples:
    length = chunk_length(stack.itemsize * math.prod(stack.shape[1:]))
    chunks = [_Chunk(stack[run], run.stop - run.start) for run in batches(len(stack), length)]
    nothing = np.full(len(stack), "", object)
    return Samples(form, chunks, nothing, nothing)


def _from_path(given: PathLike, form: RoiForm, labelled: bool, pattern: str | None) -> Samples:
    if is_store(given):
        return _from_dataset(open_dataset(given), form)
    path = existing_path(given)
    is_image = path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()
    if labelled and is_image:
        raise InputError(f"Nothing says which palm {given} shows. Give its id with --palm.")
    palms, band = None, 0
    if labelled or not (is_image or path.is_dir() or path.suffix.lower() == ".zip"):
        catalog = _catalog(path, form, pattern)
        pictures, labels = arrange(catalog.entries)
        present = labels["band"].tolist()
        band = present.index(_matching_band(present, form.band))
        names, palms, skipped = labels["file"][:, band].tolist(), labels["palm"], catalog.skipped
    else:
        files, skipped = list_images(path)
        pictures = [[file] for file in files]
        names = [os.fspath(given) if is_image else str(Path(given, file.name)) for file in files]
    samples = _from_pictures(pictures, form, names, band)
    return dataclasses.replace(samples, palms=palms, skipped=sum(map(len, skipped.values())))


def _catalog(path: Path, form: RoiForm, pattern: str | None) -> Catalog:
    try:
        return read_source(path, pattern=pattern, roi=bool(form.roi_size))
    except NoFoldersError as error:
        # To `ingest`, one palm's folder alone is too little to be a layout.
        files, skipped = list_images(path)
        folders = {folders_of(file.name) for file in files}
        if [len(folder) for folder in folders] != [1]:
            raise InputError(f"{error} For images of one palm, give --palm ID.") from None
        return folder_per_palm(files, skipped, fewest_palms=1)


def _from_pictures(
    pictures: list[Sample], form: RoiForm, names: list[str], band: int = 0
) -> Samples:
    runs = [pictures[run] for run in batches(len(pictures), _CHUNK_PICTURES)]
    chunks = [_Chunk(run, len(run), band) for run in runs]
    return Samples(form, chunks, np.array(names, object), np.full(len(names), "", object))


def _joined(parts: list[Samples]) -> Samples:
    """The samples of each part in turn. Single files share chunks, as those of a folder do."""
    chunks: list[_Chunk] = []
    for chunk in (chunk for part in parts for chunk in part.chunks):
        if chunks and _fit_together(last := chunks[-1], chunk):
            chunks[-1] = _Chunk(last.content + chunk.content, last.length + chunk.length, last.band)
        else:
            chunks.append(chunk)
    palms = [part.palms.astype(object) for part in parts if part.palms is not None]
    return Samples(
        parts[0].form,
        chunks,
        np.concatenate([part.names for part in parts]),
        np.concatenate([part.failures for part in parts]),
        np.concatenate(palms) if len(palms) == len(parts) else None,
        {key: task for part in parts for key, task in part.tasks.items()},
        sum(part.skipped for part in parts),
    )


def _fit_together(first: _Chunk, second: _Chunk) -> bool:
    are_pictures = isinstance(first.content, list) and isinstance(second.content, list)
    is_short = first.length + second.length <= _CHUNK_PICTURES
    return are_pictures and is_short and first.band == second.band
