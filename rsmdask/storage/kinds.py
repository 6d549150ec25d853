"""Tell the kinds of store apart, even where one is damaged or half replaced."""

from rsmdask.storage import stores
from rsmdask.storage.galleries import is_gallery
from rsmdask.storage.location import Location, PathLike
from rsmdask.storage.results import KINDS, journals


def store_kind(path: PathLike) -> str:
    """Say which kind of store this is, and refuse anything that is none.

    Parameters
    ----------
    path
        The store's folder, or its ``s3://`` URL.

    Returns
    -------
    "dataset", "result" or "gallery".

    Examples
    --------
    >>> import tempfile, rsmdask
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = rsmdask.synth(folder, palms=2, samples=3, size=16)
    ...     store_kind(folder)
    'dataset'
    """
    location = Location.of(path)
    if is_gallery(location):
        return "gallery"
    return "result" if journals(location) or stores.read_root(location).kind in KINDS else "dataset"
