"""The immutable parts of a gallery: Zarr groups of plain arrays, named by their content.

Each array is one uncompressed chunk, so a row can be read from its offset, without Zarr.
"""

import errno
import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np

from rsmdask.imaging.pixels import digests
from rsmdask.storage import disk, stores
from rsmdask.storage.location import Location
from rsmdask.storage.publishing import publish

NAME = re.compile(r"(model|segment|training)-[0-9a-f]{32}")

_KIND = "gallery-part"
_Result = TypeVar("_Result")


def row_digests(rows: np.ndarray) -> np.ndarray:
    """The first 8 bytes of each (sample, byte) row's SHA-256, as a number."""
    return digests(rows, 8).view("<u8")[:, 0]


@dataclass(frozen=True)
class Part:
    """A folder, whose name ends in the hash of its root. Whatever is read from it is verified."""

    folder: Path

    def read(self, name: str) -> np.ndarray:
        checksums = self._checksums()
        metadata = json.loads(self._verified(f"{name}/{stores.ROOT}", checksums).tobytes())
        dtype = np.dtype(metadata["data_type"]).newbyteorder("<")
        content = self._verified(_chunk(name, len(metadata["shape"])), checksums)
        return content.view(dtype).reshape(metadata["shape"])

    def read_all(self) -> dict[str, np.ndarray]:
        names = dict.fromkeys(file.partition("/")[0] for file in self._checksums())
        return {name: self.read(name) for name in names}

    def read_rows(self, name: str, rows: np.ndarray, digests: np.ndarray) -> np.ndarray:
        """Some rows of a (sample, byte) array. ``digests`` are `row_digests` of the whole."""
        chunk = _chunk(name, 2)

        def pick(file: BinaryIO) -> np.ndarray | None:
            width, spare = divmod(os.fstat(file.fileno()).st_size, len(digests))
            parts = []
            for row in rows.tolist():
                file.seek(row * width)
                parts.append(file.read(width))
            found = np.frombuffer(bytearray().join(parts), np.uint8)
            return None if spare else found.reshape(len(rows), width)

        found = self._with_file(chunk, pick)
        if found is None or (row_digests(found) != digests[rows]).any():
            raise stores.damaged(self._location(chunk), "is damaged: its checksum differs")
        return found

    def files(self) -> dict[str, os.stat_result]:
        """By their paths. All of them must be there."""
        return {
            str(self.folder / name): self._with_file(name, lambda file: os.fstat(file.fileno()))
            for name in (stores.ROOT, *self._checksums())
        }

    def _checksums(self) -> dict[str, int]:
        content = self._with_file(stores.ROOT, lambda file: file.read())
        if not self.folder.name.endswith(_hash(content)):
            raise stores.damaged(self._location(stores.ROOT), "is damaged: its checksum differs")
        return stores.parse_root(Location(str(self.folder)), content).checksums

    def _verified(self, name: str, checksums: Mapping[str, int]) -> np.ndarray:
        content = self._with_file(name, lambda file: np.fromfile(file, np.uint8))
        if stores.checksum(content.data) != checksums[name]:
            raise stores.damaged(self._location(name), "is damaged: its checksum differs")
        return content

    def _with_file(self, name: str, reader: Callable[[BinaryIO], _Result]) -> _Result:
        path = self.folder / name

        def read() -> _Result:
            with path.open("rb", buffering=0) as file:
                return reader(file)

        location = Location(str(path))
        with location.access("read"):
            try:
                return disk.patiently(read)
            except OSError as error:
                if isinstance(error, disk.ABSENT) or error.errno == errno.ESTALE:
                    raise stores.damaged(location, "is missing") from None
                raise

    def _location(self, name: str) -> Location:
        return Location(str(self.folder / name))


def write_part(parent: Path, kind: str, arrays: Mapping[str, np.ndarray]) -> Part:
    """Write a "model", or a "segment" or "training" part, whose arrays share their first axis.

    A folder of the same name must be whole: it is left as it is.
    """
    files: dict[str, bytes | memoryview] = {}
    for name, array in arrays.items():
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        dims = [f"{name}_{axis}" for axis in range(array.ndim)]
        if kind != "model" and name != "metadata":  # which is text of any length
            dims[0] = "sample"
        files[f"{name}/{stores.ROOT}"] = _metadata(array, dims)
        files[_chunk(name, array.ndim)] = array.reshape(-1).view(np.uint8).data
    content = hashlib.sha256()
    for file in files.values():
        content.update(file)
    checksums = {name: stores.checksum(file) for name, file in files.items()}
    files[stores.ROOT] = root = stores.group_root(_KIND, {"sha256": content.hexdigest()}, checksums)

    folder = parent / f"{kind}-{_hash(root)}"
    if not folder.exists():
        location = Location(str(folder), private=True)
        publish(location, files, draft=location)
    return Part(folder)


def _metadata(array: np.ndarray, dims: list[str]) -> bytes:
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": array.shape,
        "data_type": array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": array.shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
        "dimension_names": dims,
    }
    return json.dumps(metadata).encode()


def _chunk(name: str, ndim: int) -> str:
    return f"{name}/c{'.0' * ndim}"


def _hash(root: bytes) -> str:
    return hashlib.sha256(root).hexdigest()[:32]
