"""A run's finished pieces: reused from its store, written as they come, and shown now and then."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from rsmdask.errors import RsmdaskError
from rsmdask.runtime.execution import Job
from rsmdask.storage.location import TRANSFERS, PathLike
from rsmdask.storage.results import Piece, ResultStore

if TYPE_CHECKING:
    import xarray as xr

_SNAPSHOT_SECONDS = 3
_SNAPSHOT_SHARE = 0.02  # of the client's time


class Ledger:
    """Pieces are named ``<content key>-<part>``. Without ``out`` nothing is kept."""

    def __init__(self, out: PathLike | None, kind: str) -> None:
        self._store = None if out is None else ResultStore.at(out, kind)
        self._parts = defaultdict(list)
        for name in self._store.piece_names() if self._store else ():
            key, _, part = name.partition("-")
            self._parts[key].append(part)
        self._pool = ThreadPoolExecutor(TRANSFERS)
        self._writes: list[Future[None]] = []
        self._result: Callable[[], xr.Dataset]
        self._has_published = self._has_news = False
        self._next_snapshot = 0.0

    def stored(self, keys: Iterable[str]) -> dict[str, dict[str, Piece]]:
        """The intact pieces of each key, by part."""
        found: dict[str, dict[str, Piece]] = {key: {} for key in keys}
        names = [(key, part) for key in found for part in self._parts[key]]
        if self._store:
            pieces = self._pool.map(self._store.read_piece, map("-".join, names))
            for (key, part), piece in zip(names, pieces, strict=True):
                if piece is not None:
                    found[key][part] = piece
        return found

    @contextlib.contextmanager
    def recording(self, job: Job, result: Callable[[], "xr.Dataset"]) -> Iterator[None]:
        """Keep the store showing ``result()``, up to the end or to whatever stops the run."""
        self._result = result
        job.listeners.append(lambda event: self._keep_up())
        try:
            yield
        except BaseException:
            self._pool.shutdown()
            if self._has_news:
                with contextlib.suppress(RsmdaskError):  # the first error is the one to report
                    self._publish()
            raise
        self._pool.shutdown()
        self._raise_failed_writes()
        self._publish()

    def save(self, key: str, part: str, piece: Piece) -> None:
        if self._store:
            if not self._has_published:  # claims the folder; a run that fails early leaves nothing
                self._publish()
            self._writes.append(self._pool.submit(self._store.write_piece, f"{key}-{part}", piece))
            self._has_news = True

    def _keep_up(self) -> None:
        self._raise_failed_writes()
        if self._has_news and time.monotonic() > self._next_snapshot:
            self._publish()

    def _raise_failed_writes(self) -> None:
        for write in [write for write in self._writes if write.done()]:
            self._writes.remove(write)
            write.result()

    def _publish(self) -> None:
        if self._store:
            started = time.monotonic()
            self._store.publish(self._result())
            pause = max(_SNAPSHOT_SECONDS, (time.monotonic() - started) / _SNAPSHOT_SHARE)
            self._next_snapshot = started + pause
            self._has_published, self._has_news = True, False
