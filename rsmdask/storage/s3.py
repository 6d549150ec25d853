"""Objects in an S3 bucket, by the same calls as `disk`.

A folder is only a prefix of keys, though a web console also stores an empty key for each one.
Who may read an object is the bucket's policy, so ``private`` has no effect.
"""

import contextlib
from typing import Any

from rsmdask.errors import InputError
from rsmdask.storage.temporary import is_temporary

SCHEME = "s3://"


def is_bucket(url: str) -> bool:
    return "/" not in url.removeprefix(SCHEME)


def read(url: str) -> bytes | None:
    if not is_bucket(url):
        with contextlib.suppress(FileNotFoundError):
            return _client().cat_file(url) or None  # SeaweedFS gives a folder as no bytes
    return None


def create(url: str, content: bytes | memoryview, private: bool) -> None:
    _client().pipe_file(url, bytes(content))


def move(source: str, target: str, private: bool) -> None:
    _client().cp_file(source, target)
    _client().rm_file(source)


def sync(url: str) -> None:
    """A write is durable once it is acknowledged."""


def exists(url: str) -> bool:
    return _client().exists(url)


def entries(url: str) -> list[str]:
    return list(_listing(url))


def is_vacant(url: str) -> bool:
    return all(
        is_temporary(name) or (is_folder and is_vacant(f"{url}/{name}"))
        for name, is_folder in _listing(url).items()
    )


def files(url: str) -> list[str]:
    prefix = url.removeprefix(SCHEME) + "/"
    keys = (key for key in _client().find(url) if key.startswith(prefix))
    return [key.removeprefix(prefix) for key in keys if not key.endswith("/")]


def last_change(url: str) -> float:
    found = _client().find(url, detail=True).values()
    return max((item["LastModified"].timestamp() for item in found), default=0)


def remove(url: str) -> None:
    _client().rm_file(url)


def _listing(url: str) -> dict[str, bool]:
    """Whether each name directly in this folder is itself a folder."""
    own_key = url.removeprefix(SCHEME) + "/"
    with contextlib.suppress(FileNotFoundError):
        listed = _client().ls(url, detail=True)
        keys = (item["name"] + "/" * (item["type"] == "directory") for item in listed)
        below = (key for key in keys if key != own_key)
        return {key.rstrip("/").rpartition("/")[2]: key.endswith("/") for key in below}
    return {}


def _client() -> Any:
    import fsspec

    try:
        return fsspec.filesystem("s3", use_listings_cache=False)
    except ImportError as error:
        raise InputError("An s3:// URL needs the s3 extra: pip install '.[s3]'") from error
