"""Data set stores: image chunks written in parallel to a draft, then published at once."""

import contextlib
import json
import socket
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rsmdask.errors import ClusterError, DamagedStoreError, InputError
from rsmdask.storage import stores
from rsmdask.storage.artifacts import check_permission
from rsmdask.storage.location import Location, PathLike, private_name

if TYPE_CHECKING:
    import xarray as xr

IMAGE_DIMS = ("sample", "band", "row", "col")

_KIND = "dataset"
_CHUNK_BYTES = 4 << 20
_MOST_CHUNK_SAMPLES = 256


def chunk_length(image_bytes: int) -> int:
    """How many images of this size make a chunk, in a store or in a task."""
    return max(1, min(_MOST_CHUNK_SAMPLES, _CHUNK_BYTES // image_bytes))


@dataclass(frozen=True)
class ImageChunks:
    """The image array of a store. Each chunk holds consecutive samples of one band."""

    store: Location
    shape: tuple[int, int, int, int]
    dtype: str
    chunk_samples: int

    @property
    def ranges(self) -> list[range]:
        """The samples of each chunk."""
        starts = range(0, self.shape[0], self.chunk_samples)
        return [range(start, min(start + self.chunk_samples, self.shape[0])) for start in starts]

    def write(self, samples: range, band: int, images: np.ndarray) -> dict[str, int]:
        """Store (sample, row, col) images as the chunk of one of ``ranges``; give its checksum."""
        import zarr

        buffers: dict[str, Any] = {}
        zarr.create_array(
            buffers,
            data=images.astype(self.dtype, casting="safe", copy=False),
            chunks=(self.chunk_samples, *self.shape[2:]),
            compressors=zarr.codecs.Crc32cCodec(),
            config={"write_empty_chunks": True},
        )
        name = _chunk_name(samples.start // self.chunk_samples, band)
        content = buffers["c/0/0/0"].to_bytes()
        (self.store / name).write(content)
        return {name: stores.checksum(content)}

    def erase(
        self, images: Iterable[tuple[int, int]], checksums: Mapping[str, int]
    ) -> dict[str, int]:
        """Set these written (sample, band) images to zero; give their chunks' new checksums."""
        by_chunk: dict[tuple[int, int], list[int]] = {}
        for sample, band in images:
            chunk, within = divmod(sample, self.chunk_samples)
            by_chunk.setdefault((chunk, band), []).append(within)
        written: dict[str, int] = {}
        for (chunk, band), erased in by_chunk.items():
            block = self.read(chunk, band, checksums[_chunk_name(chunk, band)]).copy()
            block[erased] = 0
            written |= self.write(self.ranges[chunk], band, block[:, 0])
        return written

    def read(self, chunk: int, band: int, checksum: int) -> np.ndarray:
        """One verified chunk, (sample, 1, row, col)."""
        file = self.store / _chunk_name(chunk, band)
        if (content := file.read()) is None and not (self.store / "image").exists():
            raise ClusterError(
                f"A worker on {socket.gethostname()} cannot see {self.store}. "
                "Put the data set on a file system that all machines share, or on S3."
            )
        content = stores.verified(file, content, checksum)
        shape = (len(self.ranges[chunk]), 1, *self.shape[2:])
        return np.frombuffer(content, self.dtype, count=int(np.prod(shape))).reshape(shape)

    @property
    def dask_chunks(self) -> tuple[tuple[int, ...], ...]:
        _, bands, rows, cols = self.shape
        return tuple(map(len, self.ranges)), (1,) * bands, (rows,), (cols,)


@dataclass(frozen=True)
class DatasetDraft:
    """A data set being written. Tasks call ``images.write``; the client then calls ``publish``."""

    target: Location
    images: ImageChunks
    overwrite: bool

    def publish(self, labels: "xr.Dataset", checksums: Mapping[str, int]) -> None:
        """Put the store in place. ``labels`` has the coordinates and attributes."""
        import dask.array as da

        draft = self.images.store
        if checksums.keys() - set(draft.files()):
            raise InputError(
                f"The workers wrote {self.target} where this machine cannot see it. "
                "Use a path that all of them share, or an s3:// URL."
            )
        shape, dtype = self.images.shape, self.images.dtype
        # Zarr takes its chunk shape from the first chunk, which must be full length.
        chunks = (self.images.chunk_samples, 1, *shape[2:])
        dataset = labels.assign(image=(IMAGE_DIMS, da.empty(shape, dtype=dtype, chunks=chunks)))
        files = stores.encode(dataset, _KIND, checksums)
        for name, content in files.items():
            (draft / name).write(content)

        new = stores.read_root(draft)
        old = stores.check_writable(self.target, _KIND)
        if old is None and self.target.is_local and not self.target.exists():
            draft.move_to(self.target)
            return
        if old and old.checksums not in ({}, new.checksums) and not self.overwrite:
            raise InputError(_occupied(self.target))
        # File by file, so that whatever the user keeps in the folder stays.
        (self.target / stores.ROOT).write(stores.empty_root(_KIND))
        for name in new.checksums:
            (draft / name).move_to(self.target / name)
        for name in old.checksums.keys() - new.checksums.keys() if old else ():
            (self.target / name).remove()
        (draft / stores.ROOT).move_to(self.target / stores.ROOT)


def check_dataset_path(path: PathLike) -> None:
    """Refuse, before long work, a path that holds anything but a data set."""
    stores.check_writable(Location.of(path), _KIND)
    check_permission(Location.of(path))


@contextlib.contextmanager
def draft_dataset(
    path: PathLike,
    shape: tuple[int, int, int, int],
    dtype: Any,
    *,
    overwrite: bool = False,
    chunk_samples: int | None = None,
) -> Iterator[DatasetDraft]:
    """Start a data set of ``shape`` (sample, band, row, col). If it fails, nothing is left.

    A different data set at ``path`` is replaced only with ``overwrite``. ``chunk_samples``
    keeps chunks short where each sample takes long to make.
    """
    target = Location.of(path)
    old = stores.check_writable(target, _KIND)
    check_permission(target)
    dtype = np.dtype(dtype).newbyteorder("<")
    if old and old.checksums and not overwrite and _image_chunks(old).shape != shape:
        raise InputError(_occupied(target))
    fitting = chunk_length(shape[2] * shape[3] * dtype.itemsize)
    chunk_samples = min(fitting, chunk_samples or fitting, shape[0])
    # A folder that is there may be a disk of its own, or the only one that the user can write.
    is_there = target.is_local and target.exists()
    folder = (target if is_there else Location(target.url.rpartition("/")[0])) / private_name()
    try:
        yield DatasetDraft(target, ImageChunks(folder, shape, dtype.str, chunk_samples), overwrite)
    finally:
        folder.remove_folder()


def read_dataset(path: PathLike) -> "xr.Dataset":
    """The labels in memory and the images lazily. Each chunk is verified when it is read."""
    import dask.array as da
    from dask.task_spec import Task
    from dask.tokenize import tokenize

    try:
        root = stores.read_root(Location.of(path), _KIND)
        labels = stores.decode(root, root.read, without="image")
    except DamagedStoreError as error:  # `to_zarr` copies the attributes that mark a store as ours
        cure = "If xarray saved it, give xarray.open_zarr's result to rsmdask in Python."
        raise DamagedStoreError(f"{error}\n{cure}") from error
    chunks = _image_chunks(root)
    name = f"read-images-{tokenize(root.location.url, root.checksums)}"
    reads = [
        Task((name, *index, 0, 0), chunks.read, *index, root.checksums[_chunk_name(*index)])
        for index in np.ndindex(len(chunks.ranges), chunks.shape[1])
    ]
    image = da.Array({read.key: read for read in reads}, name, chunks.dask_chunks, chunks.dtype)
    # With one variable, every other array of the store labels it.
    return labels.set_coords(list(labels.data_vars)).assign(image=(IMAGE_DIMS, image))


def _image_chunks(root: stores.Root) -> ImageChunks:
    name = f"image/{stores.ROOT}"
    file = root.location / name
    array = json.loads(stores.verified(file, file.read(), root.checksums[name]))
    dtype = np.dtype(array["data_type"]).newbyteorder("<").str
    chunk_samples = array["chunk_grid"]["configuration"]["chunk_shape"][0]
    return ImageChunks(root.location, tuple(array["shape"]), dtype, chunk_samples)


def _chunk_name(chunk: int, band: int) -> str:
    return f"image/c/{chunk}/{band}/0/0"


def _occupied(target: Location) -> str:
    return f"{target} holds a different data set. Use another path, or --overwrite to replace it."
