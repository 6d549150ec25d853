"""The one resume: finished work is reused from a result's store, and written there as it comes."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from rsmdask.batches import batches
from rsmdask.errors import RsmdaskError
from rsmdask.runtime.execution import Job
from rsmdask.runtime.progress import Event
from rsmdask.storage.location import TRANSFERS, PathLike
from rsmdask.storage.results import Checkpoint, ResultStore

_SNAPSHOT_SECONDS = 2
_SNAPSHOT_SHARE = 0.02  # of the client's time
_RUNS_READ_AT_ONCE = 64


class Checkpoints:
    """They are named ``<key of the run>-<part>``. Without ``out`` nothing is kept."""

    def __init__(self, job: Job, out: PathLike | None, kind: str) -> None:
        self._job = job
        self._store = None if out is None else ResultStore.at(out, kind)
        self._parts = defaultdict(list)
        for name in self._store.checkpoint_names() if self._store else ():
            key, _, part = name.partition("-")
            self._parts[key].append(part)
        self._pool = ThreadPoolExecutor(TRANSFERS)
        self._writes: list[Future[None]] = []
        self._snapshots = 0
        self._next_snapshot = 0.0
        self._has_news = False

    def stored(self, keys: Sequence[str]) -> Iterator[dict[str, Checkpoint]]:
        """The intact checkpoints of each key, by part."""
        for batch in batches(len(keys), _RUNS_READ_AT_ONCE):
            reads = [
                {part: self._read(key, part) for part in self._parts[key]} for key in keys[batch]
            ]
            for parts in reads:
                yield {part: found for part, read in parts.items() if (found := read.result())}

    def save(self, key: str, checkpoints: Mapping[str, Checkpoint], changes_result: bool) -> None:
        if self._store:
            self._has_news |= changes_result
            if not self._snapshots:  # claims the folder; a run that fails early leaves nothing
                self._publish()
            for part, checkpoint in checkpoints.items():
                write = self._pool.submit(self._store.write_checkpoint, f"{key}-{part}", checkpoint)
                self._writes.append(write)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Keep the store showing the job's result, up to the end or to whatever stops the run."""
        self._job.listeners.append(self._keep_up)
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

    def _read(self, key: str, part: str) -> Future[Checkpoint | None]:
        assert self._store
        return self._pool.submit(self._store.read_checkpoint, f"{key}-{part}")

    def _keep_up(self, event: Event) -> None:
        if event.kind != "progress":
            return
        self._raise_failed_writes()
        if self._has_news and time.monotonic() > self._next_snapshot:
            self._publish()

    def _raise_failed_writes(self) -> None:
        for write in [write for write in self._writes if write.done()]:
            self._writes.remove(write)
            write.result()

    def _publish(self) -> None:
        if self._store and self._job.result:
            wall, processor = time.monotonic(), time.process_time()
            self._store.publish(self._job.result())
            wall, processor = time.monotonic() - wall, time.process_time() - processor
            # Waiting for a disk counts for little, since the workers go on meanwhile. The first
            # snapshot also loads Zarr, so its time says nothing of the next one's.
            cost = min(wall, max(processor, wall / 10)) if self._snapshots else 0
            pause = max(_SNAPSHOT_SECONDS, cost / _SNAPSHOT_SHARE)
            self._next_snapshot = time.monotonic() + pause
            self._snapshots, self._has_news = self._snapshots + 1, False
