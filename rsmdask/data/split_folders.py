"""Folders such as train and test, which fix a split."""

import functools
from collections.abc import Iterable

from rsmdask.data.catalog import Catalog
from rsmdask.data.splits import TEST, TRAIN, VALIDATION, split_named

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


def with_split_folders(catalog: Catalog) -> Catalog:
    """Give each entry the side that its folder names, if the files lie in such folders.

    Validation folders hold the probes where there are no test folders, and else are left out.
    """
    layout, entries, skipped = catalog
    folders = [folders_of(entry.picture.name) for entry in entries]
    if entries[0].split or (depth := split_depth(folders)) is None:
        return catalog
    names = [path[depth] if len(path) > depth else "" for path in folders]
    if any(name == entry.palm for name, entry in zip(names, entries, strict=True)):
        return catalog  # the user's pattern says that these folders are palms
    sides = {name: split_named(name) for name in set(names)}
    splits = {TRAIN: TRAIN, TEST if TEST in sides.values() else VALIDATION: TEST}
    kept = []
    for name, entry in zip(names, entries, strict=True):
        if split := splits.get(sides[name] or ""):
            kept.append(entry._replace(split=split))
        else:
            skipped.setdefault("not in a train or test folder", []).append(entry.picture.name)
    return Catalog(layout, kept, skipped)
