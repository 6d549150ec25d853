"""Palm ids, which are kept as UTF-8 text. The number 7 and the text "7" are one palm.

So are the two spellings of an accented letter, of which macOS uses the less usual.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from rsmdask.errors import InputError

MOST_BYTES = 255
NO_ID = b"\x01"  # starts the name of a training palm that no real id can have

_NUMBER = re.compile(r"0|-?[1-9][0-9]*")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class NotEnrolledError(InputError):
    """The gallery has no such palm or sample."""


def is_one(palms: Any) -> bool:
    """Whether this is a single id, and not a collection of them."""
    is_text = isinstance(palms, str | bytes)
    return is_text or not isinstance(palms, Iterable) or getattr(palms, "ndim", None) == 0


def to_bytes(palms: Any) -> np.ndarray:
    """One id or several, as a 1-D array of bytes."""
    if is_one(palms):
        return np.array([encoded(palms)])
    given = np.asarray(palms if hasattr(palms, "ndim") else list(palms), dtype=object)
    if given.ndim > 1:
        raise InputError(f"The palm ids have shape {given.shape}. Give them as one list.")
    return np.array([encoded(palm) for palm in given.tolist()], "S")


def for_each(palms: Any, count: int) -> np.ndarray:
    """(count,) ids as bytes, from one id for all images or an id for each."""
    if palms is None and count:
        raise InputError("Nothing says which palms these images show. Give their ids.")
    given = to_bytes([] if palms is None else palms)
    if is_one(palms):
        return np.repeat(given, count)
    if len(given) != count:
        raise InputError(f"{count} images need as many palms, not {len(given)}.")
    return given


def from_bytes(ids: np.ndarray, *, numbered: bool) -> np.ndarray:
    """Ids as text. With ``numbered``, those that spell a whole number become that number.

    An empty id, which stands for no palm, becomes empty text or -1.
    """
    palms: list[Any] = [palm.decode() for palm in ids.ravel().tolist()]
    if not numbered:
        return np.array(palms, str).reshape(ids.shape)
    palms = [int(palm) if _NUMBER.fullmatch(palm) else palm or -1 for palm in palms]
    fit = all(isinstance(palm, int) and abs(palm) < 2**63 for palm in palms)
    return np.array(palms, np.int64 if fit else object).reshape(ids.shape)


def encoded(palm: Any) -> bytes:
    """One id as UTF-8, or an error if it cannot be an id."""
    if getattr(palm, "ndim", None) == 0:
        palm = palm.item()
    if isinstance(palm, bytes):
        palm = palm.decode(errors="surrogateescape")
    if isinstance(palm, int) or (isinstance(palm, float) and palm.is_integer()):
        palm = str(int(palm))
    if not isinstance(palm, str) or not palm.strip() or _CONTROL.search(palm):
        raise InputError(f"{palm!r:.60} cannot be a palm's id. Give a whole number or a name.")
    if len(content := unicodedata.normalize("NFC", palm).encode()) > MOST_BYTES:
        raise InputError(f"The id {palm:.40}... is over {MOST_BYTES} bytes long. Shorten it.")
    return content


def to_rows(ids: np.ndarray) -> np.ndarray:
    """Ids as a store holds them: uint8 (sample, byte), padded with zeros."""
    width = np.strings.str_len(ids).max()
    return ids.astype(f"S{width}").view(np.uint8).reshape(-1, width)


def from_rows(rows: np.ndarray) -> np.ndarray:
    ids = rows.view(f"S{rows.shape[1]}")[:, 0]
    if rows.max() < 0x80:
        return ids
    # Format 1 kept accents as they came.
    return np.array([unicodedata.normalize("NFC", one.decode()).encode() for one in ids.tolist()])


def hashes(ids: np.ndarray) -> np.ndarray:
    """uint32 (sample,), which sort faster than the ids do. Two ids may share one."""
    words = -(-ids.itemsize // 8)
    factors = np.cumprod(np.full(words, 0x9E3779B97F4A7C15, np.uint64))
    mixed = ids.astype(f"S{8 * words}").view("<u8").reshape(-1, words) @ factors
    return (mixed >> 32 ^ mixed).astype(np.uint32)
