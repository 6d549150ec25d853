"""A data set's images as inputs of a graph: checked, hashed, prepared and gathered."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import getitem
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import Alias, List, Task, TaskRef

from rsmdask.errors import InputError
from rsmdask.evaluation.protocols import Labels
from rsmdask.evaluation.recipes import Recipe
from rsmdask.imaging.pixels import checked_images, digests
from rsmdask.labels import band_names, checked_labels, session_numbers, texts
from rsmdask.runtime.execution import Job
from rsmdask.runtime.graph import Graph, digest
from rsmdask.storage.datasets import chunk_length

if TYPE_CHECKING:
    import dask.array as da
    import xarray as xr

_MOST_GATHERED_BYTES = 48 << 20


@dataclass(eq=False)
class Band:
    """One band of a data set, in chunks of consecutive samples."""

    name: str
    labels: Labels
    usable: np.ndarray  # the samples that have an image
    blank: np.ndarray  # (1, row, col), to learn what `prepare` makes of this shape
    starts: np.ndarray  # of each chunk, then the end
    chunks: list[Any]  # arrays, or references into ``tasks``
    tasks: dict[Any, Any]
    is_synthetic: bool
    is_unverified: bool  # a store of ours, read by plain xarray
    digests: np.ndarray = field(init=False)  # (sample, byte), set by `check_images`

    def content(self, samples: np.ndarray) -> str:
        return digest(self.digests[samples], self.blank.dtype.str, self.blank.shape)

    def narrowed(self, samples: np.ndarray) -> "Band":
        """This band, for work that needs only these samples prepared."""
        band = copy.copy(self)
        band.usable = samples
        return band

    def add_chunk(self, graph: Graph, index: int) -> Any:
        graph.include(self.tasks)
        return self.chunks[index]

    def gather(
        self, graph: Graph, samples: np.ndarray, recipe: TaskRef | None = None, nbytes: int = 0
    ) -> TaskRef:
        """The images of usable ``samples`` in rising order: raw, or prepared to about ``nbytes``.

        Each chunk is prepared only once, whatever is gathered from it.
        """
        content = (self.content(samples), recipe)
        if known := graph.find("gather-samples", content):
            return known
        cuts, offers = (np.searchsorted(some, self.starts) for some in (samples, self.usable))
        touched = np.flatnonzero(np.diff(cuts)).tolist()
        # Whole chunks go to one worker only if they are small; otherwise each is thinned first.
        held = np.diff(self.starts)[touched].sum() * (nbytes or self.blank.nbytes)
        parts: list[Any] = []
        for index in touched:
            chunk, wanted = self.add_chunk(graph, index), samples[cuts[index] : cuts[index + 1]]
            rows = wanted - self.starts[index]
            if recipe is not None:
                usable = self.usable[offers[index] : offers[index + 1]]
                given = (recipe, chunk, usable - self.starts[index])
                chunk = graph.add(
                    "prepare-images", (self.content(usable), recipe), _prepare, *given
                )
                rows = np.searchsorted(usable, wanted)
            if held > _MOST_GATHERED_BYTES:
                selected = (self.content(wanted), recipe)
                parts.append(graph.add("select-samples", selected, getitem, chunk, rows))
            else:
                parts.append(Task(None, getitem, chunk, rows))
        return graph.add("gather-samples", content, np.concatenate, List(*parts))


def step(graph: Graph, name: str, function: Callable[..., Any], *args: Any) -> TaskRef:
    """Add a task whose arguments are all that decides its result."""
    return graph.add(name, args, function, *args)


def bands_of(dataset: "xr.Dataset", wanted: str | Sequence[str] | None = None) -> list[Band]:
    """The ``wanted`` bands, or all, of a data set that may have been changed with xarray."""
    if "image" not in getattr(dataset, "data_vars", ()) or "palm" not in dataset.variables:
        raise InputError("Expected a data set, from rsmdask.open_dataset or rsmdask.from_arrays.")
    if set(dataset.image.dims) - {"band"} != {"sample", "row", "col"}:
        raise InputError(
            f"The images have the dimensions {', '.join(map(str, dataset.image.dims))}. "
            "They need sample, row and col, and may have band."
        )
    if not dataset.sizes["sample"]:
        raise InputError("The data set has no samples to split.")

    image = dataset.image
    named = image.band.values if "band" in (*image.dims, *image.coords) else None
    present = band_names(named, image.sizes.get("band", 1)).tolist()
    names = present if wanted is None else texts(wanted).tolist()
    for name in names or [""]:
        if name not in present:
            raise InputError(f"There is no band {name!r}. The data set has {', '.join(present)}.")
    labels = _labels_of(dataset)
    if "band" not in image.dims:
        return [_band(dataset, present[0], labels)]
    return [
        _band(dataset.isel(band=present.index(name)), name, labels) for name in dict.fromkeys(names)
    ]


def _labels_of(dataset: "xr.Dataset") -> Labels:
    count = dataset.sizes["sample"]
    given = {
        name: dataset[name].values if dataset[name].ndim else np.full(count, dataset[name].values)
        for name in dataset.variables.keys() & {"palm", "session", "person"}
    }
    palms = np.array(checked_labels("palm", given["palm"], count).tolist())
    if palms.dtype.kind in "uO":  # too large for int64, which also has room for "no palm"
        palms = palms.astype(str)
    persons = checked_labels("person", given["person"], count) if "person" in given else palms
    return Labels.of(palms, session_numbers(given.get("session"), count), persons)


def _band(dataset: "xr.Dataset", name: str, labels: Labels) -> Band:
    images = dataset.image.transpose("sample", "row", "col").data
    blank = checked_images(np.zeros((1, *images.shape[1:]), images.dtype))
    length = chunk_length(blank.nbytes)
    usable = np.arange(len(images))
    if "failure" in dataset.variables:
        failed = dataset.failure.transpose("sample", ...).values != ""
        usable = usable[~failed.reshape(len(images), -1).any(axis=1)]
    if not len(usable):
        raise InputError(f"The band {name} has no usable image.")

    starts = np.r_[0 : len(images) : length, len(images)]
    chunks: list[Any]
    tasks: dict[Any, Any]
    if isinstance(images, np.ndarray):
        chunks, tasks = np.split(images, starts[1:-1]), {}
    else:
        chunks, tasks = _reads(images.rechunk((length, -1, -1)))
    is_synthetic, is_unverified = bool(dataset.attrs.get("synthetic")), "checksums" in dataset.attrs
    return Band(name, labels, usable, blank, starts, chunks, tasks, is_synthetic, is_unverified)


def _reads(images: "da.Array") -> tuple[list[TaskRef], dict[Any, Any]]:
    """A task for each chunk, under a plain name: Dask's lists every step that it has fused."""
    chunks = images.to_delayed().ravel()
    tasks, reads = dict(chunks[0].dask), []
    for chunk in chunks:
        node, key = tasks[chunk.key], f"read-images-{digest(chunk.key)}"
        tasks[key] = Task(key, np.asarray, tasks[node.target] if isinstance(node, Alias) else node)
        reads.append(TaskRef(key))
    return reads, tasks


def check_images(job: Job, bands: Sequence[Band]) -> None:
    """Read every image once before long work, and hash it: keys follow pixels, not paths."""
    graph = Graph()
    tasks = [
        graph.add("check-images", None, _digests, band.add_chunk(graph, index), start)
        for band in bands
        for index, start in enumerate(band.starts[:-1])
    ]
    results = iter(job.compute(graph, "Check images", tasks))
    for band in bands:
        band.digests = np.concatenate([next(results) for _ in band.chunks])
        is_blank = (band.digests[band.usable] == _digests(band.blank, 0)).all(axis=1)
        if band.is_unverified and is_blank.any():
            raise InputError(
                f"Sample {band.usable[is_blank][0]} is all zeros, as xarray reads a chunk that is "
                "missing or that a worker cannot see. Open the store with rsmdask.open_dataset."
            )


def data_hash(bands: Sequence[Band]) -> str:
    """Of the pixels and labels of checked bands."""
    labels = bands[0].labels
    images = [band.content(np.arange(len(labels.palms))) for band in bands]
    return digest(images, labels.palms, labels.names.tolist(), labels.sessions.tolist())


def _digests(images: np.ndarray, start: int) -> np.ndarray:
    return digests(checked_images(images, np.arange(len(images)) + start))


def _prepare(recipe: Recipe, images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return recipe.prepare(images if len(rows) == len(images) else images[rows])
