"""Data set stores: image chunks written in parallel to a draft, then published at once.

Zarr alone reads and writes them, because importing xarray takes longer than a usual `ingest`.
"""

import contextlib
import json
import math
import socket
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rsmdask.batches import batches
from rsmdask.errors import ClusterError, DamagedStoreError, InputError
from rsmdask.labels import texts
from rsmdask.storage import stores
from rsmdask.storage.artifacts import check_permission
from rsmdask.storage.location import Location, PathLike, in_parallel
from rsmdask.storage.publishing import drafting, publish

IMAGE_DIMS = ("sample", "band", "row", "col")
LABEL_DIMS = {
    "band": ("band",),
    "palm": ("sample",),
    "session": ("sample",),
    "person": ("sample",),
    "split": ("sample",),
    "file": ("sample", "band"),
    "failure": ("sample", "band"),
    "quality": ("sample", "band"),
}

Labels = dict[str, np.ndarray]  # by the names of LABEL_DIMS; all but the first three are optional
Checksums = dict[str, int]  # by file

_KIND = "dataset"
_IMAGE_METADATA = f"image/{stores.ROOT}"
_CHUNK_BYTES = 4 << 20
_MOST_CHUNK_SAMPLES = 256


def chunk_length(image_bytes: int) -> int:
    """How many images of this size make a chunk, in a store or in a task."""
    return max(1, min(_MOST_CHUNK_SAMPLES, _CHUNK_BYTES // image_bytes))


@dataclass(frozen=True)
class ImageChunks:
    """The image array of a store. Each chunk holds up to ``length`` samples of one band."""

    store: Location
    shape: tuple[int, int, int, int]
    dtype: np.dtype
    length: int

    @classmethod
    def of(cls, root: stores.Root) -> "ImageChunks":
        file = root.location / _IMAGE_METADATA
        array = json.loads(stores.verified(file, file.read(), root.checksums[_IMAGE_METADATA]))
        length = array["chunk_grid"]["configuration"]["chunk_shape"][0]
        return cls(root.location, tuple(array["shape"]), np.dtype(array["data_type"]), length)

    @property
    def runs(self) -> list[range]:
        """The range of samples in each chunk."""
        samples = range(self.shape[0])
        return [samples[batch] for batch in batches(len(samples), self.length)]

    def name(self, run: range, band: int) -> str:
        return f"image/c/{run.start // self.length}/{band}/0/0"

    def write(self, run: range, band: int, images: np.ndarray) -> Checksums:
        """Store the (sample, row, col) images of one of ``runs``."""
        import zarr

        buffers: dict[str, Any] = {}
        zarr.create_array(
            buffers,
            data=images.astype(self.dtype, casting="safe", copy=False),
            chunks=(self.length, *self.shape[2:]),
            compressors=zarr.codecs.Crc32cCodec(),
            config={"write_empty_chunks": True},
        )
        name, content = self.name(run, band), buffers["c/0/0/0"].to_bytes()
        (self.store / name).write(content)
        return {name: stores.checksum(content)}

    def write_bands(self, run: range, images: np.ndarray) -> Checksums:
        """Store the (band, sample, row, col) images of one of ``runs``."""
        written: Checksums = {}
        for band, some in enumerate(images):
            written |= self.write(run, band, some)
        return written

    def read(self, run: range, band: int, checksum: int) -> np.ndarray:
        """One verified chunk, (sample, 1, row, col)."""
        file = self.store / self.name(run, band)
        if (content := file.read()) is None and not (self.store / "image").exists():
            raise ClusterError(
                f"A worker on {socket.gethostname()} cannot see {self.store}. "
                "Put the data set on a file system that all machines share, or on S3."
            )
        content = stores.verified(file, content, checksum)
        shape = (len(run), 1, *self.shape[2:])
        return np.frombuffer(content, self.dtype.newbyteorder("<"), math.prod(shape)).reshape(shape)


@dataclass(frozen=True)
class StoredDataset:
    """The labels in memory, and where the images are."""

    images: ImageChunks
    labels: Labels
    attrs: dict[str, Any]
    checksums: Checksums

    def chunks(self) -> list[tuple[range, int, int]]:
        """The run, band and checksum of each chunk, as ``images.read`` takes them."""
        return [
            (run, band, self.checksums[self.images.name(run, band)])
            for run in self.images.runs
            for band in range(self.images.shape[1])
        ]

    def verify(self) -> None:
        """Read every image, and name a file that is missing or damaged."""
        in_parallel(lambda chunk: self.images.read(*chunk).shape, self.chunks())


def read_dataset(path: PathLike) -> StoredDataset:
    import zarr

    try:
        root = stores.read_root(Location.of(path), _KIND)
        buffers = stores.read_buffers(root, root.read, without="image")
    except DamagedStoreError as error:  # `to_zarr` copies the attributes that mark a store as ours
        cure = "If xarray saved it, give xarray.open_zarr's result to rsmdask in Python."
        raise DamagedStoreError(f"{error}\n{cure}") from error
    labels = {}
    for name in LABEL_DIMS:
        if f"{name}/{stores.ROOT}" in buffers:
            values = np.asarray(zarr.open_array(buffers, path=name, zarr_format=3)[...])
            labels[name] = texts(values) if values.dtype.kind in "OT" else values
    return StoredDataset(ImageChunks.of(root), labels, root.attrs, root.checksums)


@dataclass(frozen=True)
class DatasetDraft:
    """A data set being written. Tasks write ``images``, and `record` takes their checksums."""

    target: Location
    images: ImageChunks
    overwrite: bool
    written: Checksums = field(default_factory=dict)

    def record(self, written: Iterable[Checksums]) -> None:
        for checksums in written:
            self.written.update(checksums)

    def erase(self, unwanted: np.ndarray) -> None:
        """Set the written images to zero where (sample, band) ``unwanted`` is true."""
        self._check_visible()
        for run in self.images.runs:
            marks = unwanted[run.start : run.stop]
            for band in np.flatnonzero(marks.any(axis=0)).tolist():
                checksum = self.written[self.images.name(run, band)]
                images = self.images.read(run, band, checksum)[:, 0].copy()
                images[marks[:, band]] = 0
                self.record([self.images.write(run, band, images)])

    def publish(self, labels: Labels, attrs: dict[str, Any]) -> None:
        """Put the store in place."""
        self._check_visible()
        files = stores.sealed(self._encode(labels, attrs), self.written)
        old = stores.check_writable(self.target, _KIND)
        if old and old.checksums and not self.overwrite:
            images, new = ImageChunks.of(old), stores.parse_root(self.target, files[stores.ROOT])
            is_alike = (images.shape, images.dtype) == (self.images.shape, self.images.dtype)
            if not is_alike or _content(old) != _content(new):
                raise _occupied(self.target)
        publish(self.target, files, draft=self.images.store, withdraw=True)

    def _check_visible(self) -> None:
        if self.written.keys() - set(self.images.store.files()):
            raise InputError(
                f"The workers wrote {self.target} where this machine cannot see it. "
                "Use a path that all of them share, or an s3:// URL."
            )

    def _encode(self, labels: Labels, attrs: dict[str, Any]) -> dict[str, Any]:
        """Zarr's files for all but the image chunks, laid out as xarray expects."""
        import zarr
        from zarr.codecs import Crc32cCodec

        buffers: dict[str, Any] = {}
        group = zarr.create_group(buffers, attributes=attrs | stores.identity(_KIND))
        for name, values in labels.items():
            stores.add_array(group, name, values, LABEL_DIMS[name])
        group.create_array(
            "image",
            shape=self.images.shape,
            dtype=self.images.dtype,
            chunks=(self.images.length, 1, *self.images.shape[2:]),
            compressors=Crc32cCodec(),
            dimension_names=IMAGE_DIMS,
            attributes={"coordinates": " ".join(sorted(labels.keys() - {"band"}))},
        )
        return buffers


def check_dataset_path(path: PathLike) -> stores.Root | None:
    """Refuse a path that holds anything but a data set. Gives the root of any that is there."""
    old = stores.check_writable(Location.of(path), _KIND)
    check_permission(Location.of(path))
    return old


def check_same_labels(path: PathLike, labels: Labels, **attrs: Any) -> None:
    """Refuse, before long work, to replace a data set that has other labels or attributes."""
    if (old := check_dataset_path(path)) and old.checksums:
        stored = read_dataset(path)
        known = stored.labels.keys() - {"failure", "quality"}
        if (
            known != labels.keys()
            or not all(np.array_equal(stored.labels[name], labels[name]) for name in known)
            or any(stored.attrs.get(name) != value for name, value in attrs.items())
        ):
            raise _occupied(Location.of(path))


@contextlib.contextmanager
def draft_dataset(
    path: PathLike,
    shape: tuple[int, int, int, int],
    dtype: Any,
    *,
    overwrite: bool = False,
    private: bool = False,
    longest_run: int = _MOST_CHUNK_SAMPLES,
) -> Iterator[DatasetDraft]:
    """Start a data set of ``shape`` (sample, band, row, col). If it fails, nothing is left.

    A different data set at ``path`` is replaced only with ``overwrite``. A ``private`` one is
    for its owner alone. ``longest_run`` keeps chunks short where each sample takes long to make.
    """
    target, dtype = Location.of(path, private=private), np.dtype(dtype)
    length = min(chunk_length(shape[2] * shape[3] * dtype.itemsize), longest_run, shape[0])
    if (old := check_dataset_path(path)) and old.checksums and not overwrite:
        before = ImageChunks.of(old)
        if before.shape[:2] != shape[:2]:  # the size of an image may still be a guess
            raise _occupied(target)
        if before.shape == shape:  # so that the same images give the same files
            length = before.length
    with drafting(target) as draft:
        yield DatasetDraft(target, ImageChunks(draft, shape, dtype, length), overwrite)


def _content(root: stores.Root) -> Checksums:
    """What tells data sets apart: not the wording of Zarr's metadata, nor the derived quality."""
    chunks = (name for name in root.checksums if "/c/" in name)
    return {name: root.checksums[name] for name in chunks if not name.startswith("quality/")}


def _occupied(target: Location) -> InputError:
    return InputError(
        f"{target} holds a different data set. Use another path, or --overwrite to replace it."
    )
