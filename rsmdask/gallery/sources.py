"""Images to enrol or identify, wherever they are: arrays, data sets or files."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rsmdask.batches import batches
from rsmdask.data.dataset import open_dataset
from rsmdask.data.decoding import IMAGE_SUFFIXES
from rsmdask.data.files import existing_path, is_store, list_images
from rsmdask.errors import InputError
from rsmdask.gallery import ids
from rsmdask.gallery.intake import Encoded, Intake
from rsmdask.imaging.pixels import as_pixels, checked_images
from rsmdask.labels import GRAY
from rsmdask.storage.datasets import chunk_length
from rsmdask.storage.location import PathLike
from rsmdask.threads import one_blas_thread

if TYPE_CHECKING:
    import xarray as xr

    from rsmdask.data.catalog import Sample

_CHUNK_FILES = 32


@dataclass
class Files:
    """A chunk of samples that are still files, and the band that is wanted of them."""

    samples: list["Sample"]
    band: int


@dataclass(eq=False)
class Source:
    """Images to encode, in chunks: arrays, `Files`, or references into ``tasks``."""

    chunks: list[Any]
    sizes: list[int]
    names: np.ndarray  # (sample,) for people; "" where there is only a number
    failures: np.ndarray  # (sample,) those that are known before any image is read
    palms: np.ndarray | None = None  # (sample,) ids as bytes
    tasks: dict[Any, Any] = field(default_factory=dict)
    skipped: int = 0  # files that are not images, or not any palm's

    def __len__(self) -> int:
        return len(self.names)

    def name(self, sample: int) -> str:
        return str(self.names[sample]) or f"image {sample}"

    def has_several_palms(self) -> bool:
        return self.palms is not None and bool((self.palms != self.palms[:1]).any())

    def encode(
        self, intake: Intake, samples: np.ndarray, then: Callable[[Encoded], Any] | None = None
    ) -> list[Any]:
        """Encode the ``samples``, given in rising order, with a task for each chunk.

        Gives each chunk's `Encoded`, or what ``then`` makes of it within the task.
        """
        starts = np.cumsum([0, *self.sizes])
        cuts = np.searchsorted(samples, starts)
        calls = []
        for index in np.flatnonzero(np.diff(cuts)):
            some = samples[cuts[index] : cuts[index + 1]]
            known = self.failures[some]
            calls.append((intake, self.chunks[index], some - starts[index], some, known, then))
        if len(calls) == 1 and not self.tasks:  # not worth a task, nor Dask's import
            with one_blas_thread():
                return [_encode(*calls[0])]
        from rsmdask.runtime.execution import parallel_map

        return parallel_map("encode-images", _encode, *zip(*calls, strict=True), reads=self.tasks)


def _encode(
    intake: Intake,
    chunk: np.ndarray | Files,
    rows: np.ndarray,
    numbers: np.ndarray,
    known: np.ndarray,
    then: Callable[[Encoded], Any] | None,
) -> Any:
    if isinstance(chunk, Files):
        templates, failures = intake.encode_files([chunk.samples[row] for row in rows], chunk.band)
    else:
        templates, failures = intake.encode_arrays(chunk[rows], numbers)
    encoded = Encoded(templates, np.where(known == "", failures, known))
    return then(encoded) if then else encoded


def source_of(
    images: Any, band: str, *, labelled: bool = False, pattern: str | None = None
) -> Source:
    """Anything that a gallery takes as images, as a `Source` of the gallery's ``band``.

    With ``labelled``, files get their palms from their layout, as in `ingest`.
    """
    if isinstance(images, Source):
        return images
    if isinstance(images, str | os.PathLike):
        images = [images]
    if isinstance(images, list | tuple) and images and isinstance(images[0], str | os.PathLike):
        return _concatenated([_from_path(path, band, labelled, pattern) for path in images])
    if hasattr(images, "data_vars"):
        return from_dataset(images, band)
    if {"sample", "row", "col"} <= set(getattr(images, "dims", ())):
        unlabelled = images.assign_coords(palm=("sample", np.arange(images.sizes["sample"])))
        source = from_dataset(unlabelled.to_dataset(name="image"), band)
        source.palms = ids.to_bytes(images["palm"].values) if "palm" in images.coords else None
        return source
    return _from_array(images)


def from_dataset(dataset: "xr.Dataset", band: str) -> Source:
    from rsmdask.evaluation.inputs import bands_of

    name = choose_band(bands_in(dataset), band)
    (found,) = bands_of(dataset, name)

    def per_sample(variable: str) -> np.ndarray:
        if variable not in dataset.variables:
            return np.full(dataset.sizes["sample"], "", object)
        values = dataset[variable]
        return (values.sel(band=name) if "band" in values.dims else values).values.astype(object)

    sizes, palms = np.diff(found.starts).tolist(), ids.to_bytes(dataset["palm"].values)
    return Source(
        found.chunks, sizes, per_sample("file"), per_sample("failure"), palms, found.tasks
    )


def bands_in(dataset: "xr.Dataset") -> list[str]:
    if "image" not in getattr(dataset, "data_vars", ()):
        raise InputError("Expected a data set, from rsmdask.open_dataset or rsmdask.from_arrays.")
    return np.atleast_1d(dataset.coords.get("band", GRAY)).astype(str).tolist()


def choose_band(present: Sequence[str], band: str) -> str:
    """Which of the ``present`` bands is the gallery's. A lone gray one matches any name."""
    if band in present:
        return band
    if len(present) == 1 and GRAY in (band, present[0]):
        return present[0]
    raise InputError(
        f"The gallery holds the band {band}, and these images have {', '.join(present)}. "
        "Give images of the gallery's band."
    )


def _from_array(images: Any) -> Source:
    stack = as_pixels(images)
    if stack.ndim == 2:
        stack = stack[None]
    elif stack.ndim == 4 and stack.shape[1] == 1:
        stack = stack[:, 0]
    elif stack.shape == (0,):
        stack = np.empty((0, 1, 1))
    checked_images(stack[:1] if stack.ndim == 3 else stack)
    if stack.shape[2] <= 4 < len(stack):
        raise InputError(f"Images of shape {stack.shape} may be in colour. Give grey ones.")
    length = chunk_length(stack.itemsize * math.prod(stack.shape[1:]))
    chunks = [stack[batch] for batch in batches(len(stack), length)]
    nothing = np.full(len(stack), "", object)
    return Source(chunks, list(map(len, chunks)), nothing, nothing)


def _from_path(given: PathLike, band: str, labelled: bool, pattern: str | None) -> Source:
    if is_store(given):
        return from_dataset(open_dataset(given), band)
    path = existing_path(given)
    is_image = path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()
    if labelled and is_image:
        raise InputError(f"Nothing says which palm {given} shows. Give its id with --palm.")
    if labelled or not (is_image or path.is_dir() or path.suffix.lower() == ".zip"):
        return _from_catalog(path, band, pattern)
    files, skipped = list_images(path)
    names = [os.fspath(given) if is_image else str(Path(given, file.name)) for file in files]
    return _from_files([[file] for file in files], 0, names, None, skipped)


def _from_catalog(path: Path, band: str, pattern: str | None) -> Source:
    from rsmdask.data.catalog import arrange
    from rsmdask.data.folders import NoFoldersError
    from rsmdask.data.sources import read_source

    try:
        catalog = read_source(path, pattern=pattern)
    except NoFoldersError as error:
        # To `ingest`, one palm's folder alone is too little to be a layout.
        if any(file.name.count("/") != 1 for file in list_images(path)[0]):
            raise InputError(f"{error} For images of one palm, give --palm ID.") from None
        catalog = read_source(path, pattern="{palm}/*")
    samples, labels = arrange(catalog.entries)
    present = labels["band"].tolist()
    index = present.index(choose_band(present, band))
    names, palms = labels["file"][:, index].tolist(), ids.to_bytes(labels["palm"])
    return _from_files(samples, index, names, palms, catalog.skipped)


def _from_files(
    samples: list["Sample"],
    band: int,
    names: list[str],
    palms: np.ndarray | None,
    skipped: dict[str, list[str]],
) -> Source:
    runs = [samples[batch] for batch in batches(len(samples), _CHUNK_FILES)]
    chunks, failures = [Files(run, band) for run in runs], np.full(len(samples), "", object)
    left_out = sum(map(len, skipped.values()))
    sizes = list(map(len, runs))
    return Source(chunks, sizes, np.array(names, object), failures, palms, skipped=left_out)


def _concatenated(sources: list[Source]) -> Source:
    palms = [source.palms for source in sources if source.palms is not None]
    return Source(
        [chunk for source in sources for chunk in source.chunks],
        [size for source in sources for size in source.sizes],
        np.concatenate([source.names for source in sources]),
        np.concatenate([source.failures for source in sources]),
        np.concatenate(palms) if len(palms) == len(sources) else None,
        {key: task for source in sources for key, task in source.tasks.items()},
        sum(source.skipped for source in sources),
    )
