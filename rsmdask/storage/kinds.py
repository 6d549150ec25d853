"""Tell the kinds of store apart, even where one is damaged or half replaced."""

from rsmdask.storage import stores
from rsmdask.storage.galleries import is_gallery
from rsmdask.storage.location import Location, PathLike
from rsmdask.storage.results import KINDS, journals


def store_kind(path: PathLike) -> str:
    """Whether a store is a "gallery", a "result" or a "dataset". Anything else is refused."""
    location = Location.of(path)
    if is_gallery(location):
        return "gallery"
    return "result" if journals(location) or stores.read_root(location).kind in KINDS else "dataset"
