"""The one way in which any store changes: stage its files, sync them, and then switch its root.

A reader trusts only what the root names and checksums. So whenever a writer dies or the power
fails, the store is the old one, the new one, or plainly unfinished.
"""

import contextlib
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from rsmdask.errors import RsmdaskError
from rsmdask.storage import disk, stores
from rsmdask.storage.location import Location, in_parallel
from rsmdask.storage.stores import ROOT
from rsmdask.storage.temporary import UNFINISHED, is_temporary, is_writer_alive, temporary_name

_ABANDONED_SECONDS = 24 * 3600
_FEW_FILES = 12
_ARRAYS = "arrays"  # in an unfinished root: the folders that hold files of either version
_ARRAY_NAME = re.compile(r"\w[\w .-]*")
_ARRAY_FILE = re.compile(r"zarr\.json|c(/\d+)*")


def publish(
    store: Location,
    files: Mapping[str, bytes | memoryview],
    *,
    draft: Location | None = None,
    withdraw: bool = False,
    obsolete: Collection[str] = (),
) -> None:
    """Put ``files`` in a store, and leave alone whatever the user keeps beside them.

    Parameters
    ----------
    store, files
        The store's place, and the content of each new or changed file. The root is among them.
    draft
        A folder that no reader knows, which may hold more of the new files. It becomes the store
        if there is none. It may be ``store`` itself, for a part that no root names yet.
    withdraw
        The files replace a different group. It is marked as unfinished first, or plain xarray
        could read its values under the new labels, and its other files are deleted.
    obsolete
        Files and folders that only the old root names. They go once the new root is durable.
    """
    # An object is whole or absent, and has no cheap move, so only a disk's files are staged.
    with _staged(store, files if store.is_local else {}, draft) as staged:

        def place(name: str) -> None:
            if name in staged:
                staged[name].move_to(store / name)
            else:
                (store / name).create(files[name])

        if draft and store.is_local and (draft == store or not store.exists()):
            _sync_folders(draft, staged)
            if draft != store:
                draft.move_to(store)
            store.parent.sync()
            return
        if withdraw:
            _withdraw(store, bytes(files[ROOT]))
        _each(store, place, {*staged, *files} - {ROOT})
        _sync_folders(store, staged)
        place(ROOT)
        store.sync()
    remove_durably(store, obsolete)


def remove_durably(store: Location, names: Collection[str]) -> None:
    for name in names:
        (store / name).remove_folder()
    if names:
        store.sync()


def make_store_folder(store: Location) -> None:
    """Make sure of a store's folder on a disk, and close it to others if the store is private."""
    if store.is_local:
        folder = Path(store.url)
        with store.access("create"):
            made = [path for path in (folder, *folder.parents) if not path.exists()]
            disk.make_folder(store.url, store.private)
            if store.private:
                with contextlib.suppress(PermissionError):  # another's; the files are private too
                    folder.chmod(disk.PRIVATE_FOLDER)
            for path in made:
                disk.sync(str(path.parent))


@contextlib.contextmanager
def drafting(store: Location) -> Iterator[Location]:
    """A hidden folder for tasks to write a store's files to. It is gone afterwards."""
    clear_abandoned(store)
    # A folder that is there may be a disk of its own, or the only one that the user can write.
    is_inside = not store.is_local or store.exists()
    draft = (store if is_inside else store.parent) / temporary_name()
    if store.is_local:
        clear_abandoned(store.parent)
    try:
        make_store_folder(draft)
        yield draft
    finally:
        draft.remove_folder()


def clear_abandoned(folder: Location) -> None:
    """Delete what killed writers left in a folder, as far as this user may."""
    names: list[str] = []
    with contextlib.suppress(RsmdaskError):
        names = [name for name in folder.entries() if is_temporary(name)]
    for name in (name for name in names if name.endswith(UNFINISHED)):
        with contextlib.suppress(RsmdaskError):
            if (is_alive := is_writer_alive(name)) is None:
                is_alive = time.time() - (folder / name).last_change() < _ABANDONED_SECONDS
            if not is_alive:
                (folder / name).remove_folder()


@contextlib.contextmanager
def _staged(
    store: Location, files: Mapping[str, bytes | memoryview], draft: Location | None
) -> Iterator[dict[str, Location]]:
    """Write and sync the files where no reader looks. Gives the place of each, drafted ones too."""
    staged = {name: draft / name if draft else store / temporary_name() for name in files}
    drafted = {name: draft / name for name in draft.files()} if draft else {}
    try:
        _each(store, lambda name: staged[name].create(files[name]), files)
        yield drafted | staged
    except BaseException:
        with contextlib.suppress(RsmdaskError):  # the first error says more
            in_parallel(Location.remove, staged.values())
        raise


def _sync_folders(store: Location, names: Collection[str]) -> None:
    """Sync each folder on the way to these files, the store's own last."""
    folders = {name[:end] for name in names for end, letter in enumerate(name) if letter == "/"}
    if store.is_local:
        _each(store, lambda folder: (store / folder).sync(), folders)
        store.sync()


def _each(store: Location, action: Callable[[str], None], names: Collection[str]) -> None:
    """Act on several files at a time, unless they are too few to repay threads on a disk."""
    if store.is_local and len(names) <= _FEW_FILES:
        for name in names:
            action(name)
    else:
        in_parallel(action, names)


def _withdraw(store: Location, new_root: bytes) -> None:
    """Mark a store as unfinished, and delete the arrays' files that the new root does not name."""
    new = stores.parse_root(store, new_root)
    old = stores.check_writable(store, new.kind)
    arrays = {*old.attrs.get(_ARRAYS, ()), *old.arrays} if old else set()
    make_store_folder(store)
    unfinished = stores.group_root(new.kind, {_ARRAYS: sorted(arrays | new.arrays)}, {})
    publish(store, {ROOT: unfinished})
    for array in filter(_ARRAY_NAME.fullmatch, arrays):
        names = filter(_ARRAY_FILE.fullmatch, (store / array).files())
        stale = {f"{array}/{name}" for name in names} - new.checksums.keys()
        in_parallel(Location.remove, [store / name for name in stale])
        if stale and store.is_local:  # an emptied folder could stand where a new file belongs
            disk.remove_empty_folders((store / array).url)
