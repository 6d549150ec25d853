"""Find and label the images of any source, without decoding them."""

import os
from collections.abc import Iterable
from pathlib import Path

from rsmdask.data.arrays import ARRAY_SUFFIXES, read_arrays
from rsmdask.data.catalog import Catalog, Picture
from rsmdask.data.files import ImageFile, existing_path, list_images
from rsmdask.data.fixed_splits import with_fixed_split
from rsmdask.data.manifests import MANIFEST_SUFFIXES, check_spelling, read_manifest
from rsmdask.data.patterns import apply_pattern
from rsmdask.data.recognition import recognise
from rsmdask.data.splits import TEST, TRAIN
from rsmdask.errors import InputError
from rsmdask.storage import disk
from rsmdask.storage.location import PathLike


def read_source(
    source: PathLike,
    *,
    pattern: str | None = None,
    roi: bool = False,
    probes: PathLike | None = None,
    root: PathLike | None = None,
) -> Catalog:
    """The labelled images of a folder, a zip, a manifest, a list file, or a .npz or .mat file.

    The options are those of `ingest`.
    """
    path = existing_path(source)
    catalog = _read(path, pattern, roi, root)
    if probes is None:
        return catalog
    if (probes_path := existing_path(probes)).samefile(path):
        raise InputError(f"{path} is both the source and the probes. Give --probes another.")
    sides = {TRAIN: (path, catalog), TEST: (probes_path, _read(probes_path, pattern, roi, root))}
    joined = Catalog(catalog.layout, [], {})
    for side, (origin, (_, entries, skipped)) in sides.items():
        if any(entry.split not in ("", side) for entry in entries):
            raise InputError(f"{origin} has a split of its own, so leave out --probes.")
        # The two may well have files of one name.
        prefix = f"{origin.name}/" if _is_folder_or_zip(origin) else ""
        for entry in entries:
            picture = entry.picture
            if isinstance(picture, ImageFile):
                picture = picture._replace(name=prefix + picture.name)
            joined.entries.append(entry._replace(picture=picture, split=side))
        for reason, names in skipped.items():
            joined.skipped.setdefault(reason, []).extend(prefix + name for name in names)
    check_spelling(f"{path} with {probes_path}", joined.entries)
    return joined


def is_public(sources: Iterable[PathLike | None], pictures: Iterable[Picture]) -> bool:
    """Whether every user of the machine can read the sources, and list and read their files."""
    paths = [existing_path(source) for source in sources if source is not None]
    files = {picture.path for picture in pictures if isinstance(picture, ImageFile)}
    # A manifest names its files, but those of a folder are known only to who may list it.
    listed = map(os.path.dirname, files) if any(map(Path.is_dir, paths)) else ()
    try:
        return disk.is_public([*map(str, paths), *set(listed), *files])
    except OSError:  # reading the file will say what is wrong with it
        return False


def _read(path: Path, pattern: str | None, roi: bool, root: PathLike | None) -> Catalog:
    catalog = _labelled(path, pattern, roi, root)
    return with_fixed_split(catalog, by_folders=_is_folder_or_zip(path))


def _labelled(path: Path, pattern: str | None, roi: bool, root: PathLike | None) -> Catalog:
    suffix = path.suffix.lower()
    is_manifest = path.is_file() and suffix in MANIFEST_SUFFIXES
    if root is not None and not is_manifest:
        raise InputError(f"--root is where a manifest's paths start, and {path} is no manifest.")
    if _is_folder_or_zip(path):
        files, skipped = list_images(path)
        if pattern is not None:
            return apply_pattern(pattern, files, skipped)
        folder = path.resolve() if path.is_dir() else path.with_suffix("")
        return recognise(files, skipped, above=folder.as_posix(), roi=roi)
    if not (is_manifest or (path.is_file() and suffix in ARRAY_SUFFIXES)):
        raise InputError(
            f"{path} is not a source that rsmdask reads. Give a folder, a zip, a CSV manifest, "
            "a list file, or a .npz or .mat file."
        )
    if pattern is not None:
        raise InputError(f"{path} has its own labels. Use --pattern only with a folder or a zip.")
    if is_manifest:
        return read_manifest(path, path.parent if root is None else existing_path(root))
    return read_arrays(path)


def _is_folder_or_zip(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"
