"""Labelled images, and their arrangement into samples in capture order."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from rsmdask.data.files import Skipped
from rsmdask.data.splits import TEST, TRAIN
from rsmdask.errors import InputError
from rsmdask.labels import GRAY
from rsmdask.storage.datasets import Labels

SPECTRAL_BANDS = ("Red", "Green", "Blue", "NIR")

_Item = TypeVar("_Item")
_NUMBER = re.compile(r"(\d+)")
_NUMBERED_SESSION = re.compile(r"([^\d.,+-]*?)(?:(?<=\w)-)?(\d{1,18})(?:[.,]0+)?")
_SORTABLE_SESSION = re.compile(r"[A-Za-z]|\d{4}-\d\d-\d\d")


class Picture(Protocol):
    """An image that a task can load: a file, its bytes, or a slice of an array."""

    @property
    def name(self) -> str: ...

    def load(self, photo_side: int | None = None) -> np.ndarray:
        """Its pixels, as `decode_image` gives them."""

    def checksum(self) -> int:
        """A CRC-32 of its content, which is found without decoding it."""


# One capture's picture in each band, or None where there is none.
Sample = list[Picture | None]


class Entry(NamedTuple):
    """A picture with its labels as they were written.

    A shot names one capture within a capture session, so the bands of a sample share theirs.
    """

    picture: Picture
    palm: str = ""
    person: str = ""
    hand: str = ""
    band: str = GRAY
    session: str = "1"
    shot: str = ""
    split: str = ""


class Catalog(NamedTuple):
    """What a source holds: its layout's name, its labelled pictures and the files left out."""

    layout: str
    entries: list[Entry]
    skipped: Skipped


class _Capture(NamedTuple):
    palm: str
    session: int
    is_probe: bool
    shot: str


def natural_key(text: str) -> tuple[str | int, ...]:
    """A sort key that puts 2 before 10, and ignores padding and case."""
    parts = _NUMBER.split(text.casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


def evenly_spaced(items: Sequence[_Item], count: int) -> list[_Item]:
    """At most ``count`` items, evenly spaced."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def arrange(entries: list[Entry]) -> tuple[list[Sample], Labels]:
    """Group entries into samples, in the order of palm, capture session, split and shot."""
    key = functools.cache(natural_key)
    palms = _palm_names(entries)
    sessions = _session_numbers({entry.session for entry in entries})
    bands = _band_order({entry.band for entry in entries})
    column = {band: index for index, band in enumerate(bands)}

    captures: dict[_Capture, Sample] = {}
    shots = {shot: _unpadded(shot) for shot in {entry.shot for entry in entries}}
    for entry, palm in zip(entries, palms, strict=True):
        capture = _Capture(palm, sessions[entry.session], entry.split == TEST, shots[entry.shot])
        sample = captures.setdefault(capture, [None] * len(bands))
        if other := sample[column[entry.band]]:
            raise InputError(
                f"{other.name} and {entry.picture.name} have the same palm, capture session, shot "
                "and band. Keep one of them, or tell them apart with --pattern or a manifest."
            )
        sample[column[entry.band]] = entry.picture

    order = sorted(captures, key=lambda at: (key(at.palm), *at[:3], key(at.shot), at.shot))
    samples = [captures[capture] for capture in order]
    names = [[picture.name if picture else "" for picture in sample] for sample in samples]
    labels = {
        "band": np.array(bands),
        "palm": np.array([capture.palm for capture in order]),
        "session": np.array([capture.session for capture in order]),
        "file": np.array(names),
    }
    if persons := _persons(entries, palms):
        labels["person"] = np.array([persons[capture.palm] for capture in order])
    if len({capture.is_probe for capture in order}) > 1:
        labels["split"] = np.array([TEST if capture.is_probe else TRAIN for capture in order])
    return samples, labels


def _unpadded(shot: str) -> str:
    return str(int(shot)) if shot.isdecimal() else shot


def _palm_names(entries: list[Entry]) -> list[str]:
    """Each entry's palm. A name that a left and a right hand share gains _L or _R."""
    hands = {(entry.palm, entry.hand[:1].upper()) for entry in entries if entry.hand}
    shared = len({palm for palm, _ in hands}) < len(hands)
    return [
        f"{entry.palm or entry.person}_{entry.hand[0].upper()}"
        if entry.hand and (shared or not entry.palm)
        else entry.palm
        for entry in entries
    ]


def _persons(entries: list[Entry], palms: list[str]) -> dict[str, str]:
    """The person of each palm, or nothing if the entries name no persons."""
    persons: dict[str, str] = {}
    for entry, palm in zip(entries, palms, strict=True):
        if persons.setdefault(palm, entry.person) != entry.person:
            raise InputError(
                f"Palm {palm} belongs to both {persons[palm]} and {entry.person} "
                f"({entry.picture.name}). Give every palm a name of its own."
            )
    return persons if any(persons.values()) else {}


def _session_numbers(sessions: set[str]) -> dict[str, int]:
    """A number for each name: 2, S2 and session_2 are 2, and letters and dates count from 1."""
    if all(_SORTABLE_SESSION.fullmatch(session) for session in sessions):
        order = sorted({session.upper() for session in sessions})
        return {session: order.index(session.upper()) + 1 for session in sessions}
    numbers, words = {}, set()
    for session in sorted(sessions):
        match = _NUMBERED_SESSION.fullmatch(session)
        words.add(match and match[1].lower().strip(" _"))
        if not match or len(words) > 1:
            raise InputError(
                f"The capture session {session!r} has no clear place in time. "
                "Number the capture sessions 1, 2, ..., or date them as YYYY-MM-DD."
            )
        numbers[session] = int(match[2])
    return numbers


def _band_order(bands: Iterable[str]) -> list[str]:
    rank = {band.lower(): index for index, band in enumerate(SPECTRAL_BANDS)}
    return sorted(bands, key=lambda band: (rank.get(band.lower(), 4), natural_key(band), band))
