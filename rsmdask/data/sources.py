"""Find and label the images of any source, without decoding them."""

from rsmdask.data.arrays import ARRAY_SUFFIXES, read_arrays
from rsmdask.data.catalog import Catalog
from rsmdask.data.files import existing_path, list_images
from rsmdask.data.manifests import MANIFEST_SUFFIXES, read_manifest
from rsmdask.data.patterns import apply_pattern
from rsmdask.data.recognition import recognise
from rsmdask.errors import InputError
from rsmdask.storage.location import PathLike

_READERS = dict.fromkeys(MANIFEST_SUFFIXES, read_manifest)
_READERS |= dict.fromkeys(ARRAY_SUFFIXES, read_arrays)


def read_source(source: PathLike, *, pattern: str | None = None, roi: bool = False) -> Catalog:
    """The labelled images of a folder, a zip, a manifest, a list file, or a .npz or .mat file."""
    path = existing_path(source)
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".zip":
        files, skipped = list_images(path)
        if pattern is not None:
            return apply_pattern(pattern, files, skipped)
        folder = path.resolve() if path.is_dir() else path.with_suffix("")
        return recognise(files, skipped, above=folder.as_posix(), roi=roi)
    if suffix not in _READERS or not path.is_file():
        raise InputError(
            f"{path} is not a source that rsmdask reads. Give a folder, a zip, a CSV manifest, "
            "a list file, or a .npz or .mat file."
        )
    if pattern is not None:
        raise InputError(f"{path} has its own labels. Use --pattern only with a folder or a zip.")
    return _READERS[suffix](path)
