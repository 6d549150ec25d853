"""One change to a gallery: its steps write parts, and all of them are published at once."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rsmdask.errors import RsmdaskError
from rsmdask.gallery import changes, memory
from rsmdask.gallery.fitting import Fitted
from rsmdask.gallery.migration import current
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.storage.galleries import GalleryStore, Manifest, Writer

logger = logging.getLogger(__name__)


@dataclass
class Transaction:
    """A writer, and the manifest's changes that it has not published yet."""

    writer: Writer
    snapshot_of: Callable[[Manifest], Snapshot]
    pending: Manifest = field(default_factory=dict)

    @property
    def gallery(self) -> Snapshot:
        """As the steps so far leave it."""
        return self.snapshot_of(current(self.writer.manifest) | self.pending)

    def set_model(self, fitted: Fitted) -> None:
        """Also give every template its new embedding."""
        self.pending |= fitted.written(self.writer)
        self.pending |= changes.embed_again(self.writer, self.gallery)

    def publish(self) -> None:
        if self.pending:
            self.writer.publish(current(self.writer.manifest) | self.pending)
            self.pending = {}


@contextlib.contextmanager
def transaction(
    store: GalleryStore, snapshot_of: Callable[[Manifest], Snapshot]
) -> Iterator[Transaction]:
    """Hold the lock, and publish unless the block fails. Small segments are then merged."""
    with store.writing() as writer:
        yield (change := Transaction(writer, snapshot_of))
        change.publish()
        try:
            change.pending = changes.merge(writer, change.gallery) or {}
            change.publish()
        except RsmdaskError as error:  # the change itself is safe, so it must not seem to fail
            logger.warning("Small segments were left unmerged. %s", error)
            writer.remove_leftovers()
    memory.tidy()
