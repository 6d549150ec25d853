"""What every store shares: a Zarr group whose root says what it is and checksums every file."""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

import rsmdask
from rsmdask.errors import DamagedStoreError, InputError
from rsmdask.storage.location import Location, in_parallel

if TYPE_CHECKING:
    import xarray as xr
    import zarr

FORMAT_VERSION = 2
ROOT = "zarr.json"
PLAIN_GROUP = b'{"zarr_format": 3, "node_type": "group"}'

_CHECKSUMS = "checksums"
_KINDS = {
    "dataset": "a data set",
    "sweep": "a sweep",
    "evaluation": "an evaluation",
    "gallery": "a gallery",
    "gallery-part": "a part of a gallery",
}

Files = dict[str, bytes]


def checksum(content: bytes | memoryview) -> int:
    return zlib.crc32(content)


@dataclass(frozen=True)
class Root:
    """A store's root file: its attributes, and the checksum of each other file."""

    location: Location
    attrs: dict[str, Any]
    checksums: dict[str, int]

    @property
    def kind(self) -> str:
        return self.attrs["rsmdask_kind"]

    @property
    def arrays(self) -> set[str]:
        return {name.partition("/")[0] for name in self.checksums}

    def read(self, name: str) -> bytes | None:
        return (self.location / name).read()


def is_ours(content: bytes | None) -> TypeGuard[bytes]:
    """Whether rsmdask wrote this root file, even if it has been damaged since."""
    return content is not None and b"rsmdask_" in content


def read_root(location: Location, *kinds: str) -> Root:
    """The root of the store at ``location``, which must be of one of ``kinds`` if any are given."""
    content = (location / ROOT).read()
    if content is None and not location.exists():
        raise InputError(f"{location} does not exist. Check the path.")
    if not is_ours(content):
        raise InputError(
            f"{location} is not an rsmdask store. `rsmdask ingest` makes a data set from images."
        )
    root = parse_root(location, content)
    if kinds and root.kind not in kinds:
        wanted = " or ".join(_KINDS[kind] for kind in kinds)
        raise InputError(f"{location} holds {_KINDS[root.kind]}, not {wanted}.")
    return root


def parse_root(location: Location, content: bytes) -> Root:
    try:
        attrs = json.loads(content)["attributes"]
        if attrs["rsmdask_format"] > FORMAT_VERSION:
            raise InputError(f"{location} was written by a newer rsmdask. Upgrade rsmdask.")
        checksums = json.loads(attrs.pop(_CHECKSUMS))
        intact = checksums.pop(ROOT) == _seal(attrs, checksums)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        intact = False
    if not intact:
        raise damaged(location / ROOT, "is damaged")
    return Root(location, attrs, checksums)


def check_writable(location: Location, kind: str) -> Root | None:
    """The store of this kind at ``location``, or None if it is vacant. Anything else is refused."""
    content = (location / ROOT).read()
    if content is None:
        if location.is_vacant():
            return None
        content = (location / ROOT).read()  # another run may have just begun
    if not is_ours(content):
        raise InputError(
            f"{location} holds something that rsmdask did not write. Use another path."
        )
    root = parse_root(location, content)
    if root.kind != kind:
        raise InputError(
            f"{location} holds {_KINDS[root.kind]}, not {_KINDS[kind]}. Use another path."
        )
    return root


def verified(file: Location, content: bytes | None, expected: int) -> bytes:
    if content is None:
        raise damaged(file, "is missing")
    if checksum(content) != expected:
        raise damaged(file, "is damaged: its checksum differs")
    return content


def encode(dataset: "xr.Dataset", kind: str) -> Files:
    """The files of a store that holds ``dataset``, the root last."""
    import zarr

    buffers: dict[str, Any] = {}
    group = zarr.create_group(buffers, attributes=dataset.attrs | identity(kind))
    for name, array in [*dataset.coords.items(), *dataset.data_vars.items()]:
        labels = " ".join(sorted(map(str, array.coords.keys() - {name, *array.dims})))
        attrs = array.attrs | ({"coordinates": labels} if labels else {})
        add_array(group, str(name), array.values, array.dims, attrs)
    return sealed(buffers, {})


def add_array(
    group: "zarr.Group", name: str, values: np.ndarray, dims: Any, attrs: Any = None
) -> None:
    """Add an array to the group, in one compressed chunk that xarray can read."""
    from zarr.codecs import Crc32cCodec, ZstdCodec

    is_text = values.dtype.kind in "UO"  # Zarr specifies no fixed-width text
    group.create_array(
        name,
        data=values.astype(np.dtypes.StringDType()) if is_text else values,
        chunks=tuple(max(1, size) for size in values.shape),
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        fill_value=np.nan if values.dtype.kind == "f" else None,
        dimension_names=dims,
        attributes=attrs,
        config={"write_empty_chunks": True},
    )


def sealed(buffers: dict[str, Any], written: Mapping[str, int]) -> Files:
    """The files of a group that Zarr wrote to memory, the root last.

    ``written`` has the checksums of the chunks that were stored apart.
    """
    files = {name: buffer.to_bytes() for name, buffer in buffers.items()}
    root = json.loads(files.pop(ROOT))
    # Plain xarray.open_zarr warns without this index, and Zarr warns whenever it writes one.
    arrays = [name.removesuffix(f"/{ROOT}") for name in files if name.endswith(ROOT)]
    index = {name: json.loads(files[f"{name}/{ROOT}"]) for name in arrays}
    root["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": index}
    checksums = {name: checksum(content) for name, content in files.items()} | dict(written)
    return files | {ROOT: _sealed_root(root, checksums)}


def group_root(kind: str, attrs: dict[str, Any], checksums: dict[str, int]) -> bytes:
    """The root of a group whose files were not made by `encode`."""
    return _sealed_root(json.loads(PLAIN_GROUP) | {"attributes": identity(kind) | attrs}, checksums)


def identity(kind: str) -> dict[str, Any]:
    """The attributes that mark a store as rsmdask's, of this kind."""
    return {
        "rsmdask_kind": kind,
        "rsmdask_format": FORMAT_VERSION,
        "rsmdask_version": rsmdask.__version__,
    }


def read_files(
    root: Root, read: Callable[[str], bytes | None], without: str | None = None
) -> Files:
    """Each file that the root lists, verified, except those of the array ``without``."""
    names = [name for name in root.checksums if name.partition("/")[0] != without]
    contents = map(read, names) if root.location.is_local else in_parallel(read, names)
    return {
        name: verified(root.location / name, content, root.checksums[name])
        for name, content in zip(names, contents, strict=True)
    }


def read_buffers(
    root: Root, read: Callable[[str], bytes | None], without: str | None = None
) -> dict[str, Any]:
    """A store in memory for Zarr, each file checked. The array ``without`` is left out."""
    from zarr.buffer.cpu import Buffer

    if not root.checksums:
        raise DamagedStoreError(f"{root.location} was left unfinished. Run its command again.")
    files = read_files(root, read, without) | {ROOT: PLAIN_GROUP}
    return {name: Buffer.from_bytes(content) for name, content in files.items()}


def decode(root: Root, read: Callable[[str], bytes | None]) -> "xr.Dataset":
    """Load a store, checking each file."""
    import xarray as xr

    buffers = read_buffers(root, read)
    dataset = xr.open_zarr(buffers, chunks=None, consolidated=False, zarr_format=3).load()
    for name, variable in dict(dataset.variables).items():
        if variable.dtype.kind in "OT":
            text = variable.values.astype(np.dtypes.StringDType(), copy=False)
            width = np.strings.str_len(text).max(initial=1)
            dataset[name] = variable.copy(data=text.astype(f"U{width}"))
    return dataset.drop_encoding().assign_attrs(root.attrs)


def _sealed_root(root: dict[str, Any], checksums: dict[str, int]) -> bytes:
    attrs = root["attributes"]
    text = json.dumps(checksums | {ROOT: _seal(attrs, checksums)}, sort_keys=True)
    return json.dumps(root | {"attributes": attrs | {_CHECKSUMS: text}}, indent=1).encode()


def _seal(attrs: dict[str, Any], checksums: dict[str, int]) -> int:
    """The root's own checksum, of its attributes and of the other files' checksums."""
    return checksum(json.dumps([attrs, checksums], sort_keys=True).encode())


def damaged(file: Location, fault: str) -> DamagedStoreError:
    return DamagedStoreError(f"{file} {fault}. Restore the store from a copy, or make it again.")
