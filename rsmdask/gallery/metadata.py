"""A user's own facts about a palm: a small JSON object, in the row of the palm's first sample.

So they are merged, renamed and erased with the palm, and need no part of their own.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from rsmdask.errors import InputError
from rsmdask.gallery.snapshot import Contents

Metadata = dict[str, Any]

MOST_BYTES = 4096
PERSON = "person"  # the key that joins the two hands of one person

_MOST_DEPTH = 16


def checked_metadata(metadata: Any) -> Metadata:
    """A copy as it would be read back."""
    if not isinstance(metadata, Mapping):
        raise InputError(
            f"Metadata must be a dict, such as {{'name': 'Zoe'}}, not {metadata!r:.60}."
        )
    _check_keys(metadata)
    if not isinstance(metadata.get(PERSON), str | int | np.integer | None):
        raise InputError(f"The metadata's {PERSON} must be a name or a whole number.")
    return decoded(encoded(dict(metadata)))


def metadata_by_palm(palms: list[bytes], metadata: Any) -> dict[bytes, Metadata]:
    """From one dict for all the palms, or a list with one for each."""
    if not isinstance(metadata, list | tuple):
        return dict.fromkeys(palms, checked_metadata(metadata))
    if len(metadata) != len(palms):
        raise InputError(f"{len(palms)} palms need as many dicts of metadata, not {len(metadata)}.")
    updates: dict[bytes, Metadata] = {}
    for palm, given in zip(palms, metadata, strict=True):
        updates[palm] = updates.get(palm, {}) | checked_metadata(given)
    return updates


def encoded(metadata: Metadata) -> bytes:
    """One line of UTF-8, which is empty if there is nothing to keep."""
    try:
        content = json.dumps(
            metadata, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
        ).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"Metadata must hold only JSON values: {error}.") from None
    if len(content) > MOST_BYTES:
        raise InputError(
            f"A palm's metadata would take {len(content):,} bytes, and the limit is "
            f"{MOST_BYTES:,}. Keep the rest in your own database, under the palm's id."
        )
    return content if metadata else b""


def decoded(content: bytes) -> Metadata:
    return json.loads(content) if content else {}


def updated(content: bytes, changes: Metadata) -> bytes:
    """With these keys set, and without those that are set to None."""
    merged = decoded(content) | changes
    return encoded({key: value for key, value in merged.items() if value is not None})


def persons_of(gallery: Contents, palms: set[bytes]) -> dict[bytes, str]:
    """The person of each of these palms that names one."""
    if not palms or not any(segment.has_metadata for segment in gallery.segments):
        return {}
    firsts = gallery.first_samples(palms)
    owners = gallery.palms(firsts).tolist()
    persons = (decoded(content).get(PERSON, "") for content in gallery.metadata(firsts))
    return {palm: str(name) for palm, name in zip(owners, persons, strict=True) if name != ""}


def _check_keys(value: Any, depth: int = 0) -> None:
    """JSON would turn other keys into text without a word."""
    if depth > _MOST_DEPTH:
        raise InputError(f"Metadata may be nested at most {_MOST_DEPTH} deep.")
    if isinstance(value, Mapping):
        if others := [key for key in value if not isinstance(key, str)]:
            raise InputError(f"The keys of metadata must be text, not {others[0]!r:.60}.")
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        _check_keys(item, depth + 1)


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"it has a {type(value).__name__}")
    return value.tolist()
