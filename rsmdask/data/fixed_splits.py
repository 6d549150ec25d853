"""The split that a source fixes, by its labels or by folders such as train and test."""

import functools
from collections.abc import Iterable

from rsmdask.data.catalog import Catalog, Entry
from rsmdask.data.splits import TEST, TRAIN, VALIDATION, split_named, unknown_split
from rsmdask.errors import InputError

# The folders of a file, from the source down.
Folders = tuple[str, ...]


def folders_of(name: str) -> Folders:
    return tuple(name.split("/")[:-1])


def split_depth(folders: Iterable[Folders]) -> int | None:
    """How many folders lie above those that name the sides of a split, if most folders there do."""
    distinct, named = set(folders), functools.cache(split_named)
    for depth in range(max(map(len, distinct), default=0)):
        sides = [named(name) for name in {path[depth] for path in distinct if len(path) > depth}]
        has_both = TRAIN in sides and (TEST in sides or VALIDATION in sides)
        if has_both and 2 * sides.count(None) < len(sides):
            return depth
    return None


def with_fixed_split(catalog: Catalog, *, by_folders: bool) -> Catalog:
    """Make each entry's split "train" or "test", if its label or, ``by_folders``, its folder says.

    Validation images are the probes where there are no test images, and else are left out.
    """
    layout, entries, skipped = catalog
    if entries[0].split:
        words = [entry.split for entry in entries]
        _check_labels(entries)
    elif not (by_folders and (words := _split_folders(entries))):
        return catalog
    sides = {word: split_named(word) for word in set(words)}
    splits = {TRAIN: TRAIN, TEST if TEST in sides.values() else VALIDATION: TEST}
    kept = []
    for word, entry in zip(words, entries, strict=True):
        if split := splits.get(sides[word] or ""):
            kept.append(entry._replace(split=split))
        else:
            skipped.setdefault("in neither train nor test", []).append(entry.picture.name)
    return Catalog(layout, kept, skipped)


def _check_labels(entries: list[Entry]) -> None:
    for word, entry in {entry.split: entry for entry in reversed(entries)}.items():
        if split_named(word) is None:
            raise InputError(f"{entry.picture.name}: {unknown_split(word)}")


def _split_folders(entries: list[Entry]) -> list[str]:
    """Each entry's folder among those that name a split, or nothing if there are no such."""
    folders = [folders_of(entry.picture.name) for entry in entries]
    if (depth := split_depth(folders)) is None:
        return []
    names = [path[depth] if len(path) > depth else "" for path in folders]
    # A user's pattern may say that these folders are palms.
    are_palms = any(name == entry.palm for name, entry in zip(names, entries, strict=True))
    return [] if are_palms else names
