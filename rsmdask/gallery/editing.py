"""Changes to palms that are enrolled. Each reaches the training part, too."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rsmdask.errors import InputError
from rsmdask.gallery import changes, fitting, ids, metadata
from rsmdask.gallery.metadata import Metadata
from rsmdask.gallery.segment import Rows, sample_id
from rsmdask.gallery.transaction import Transaction
from rsmdask.records import taken
from rsmdask.storage.parts import row_digests


def remove_palms(change: Transaction, palms: set[bytes]) -> int:
    """Gives how many samples went."""
    before = change.gallery
    before.check_present(palms, ", so nothing was removed")
    if len(samples := before.samples_of(palms)):
        change.pending |= changes.edit(change.writer, before, samples, _without)
        change.pending["palms"] = before.palm_count - len(palms)
        if fitted := fitting.fit_without(before, palms, change.gallery):
            change.set_model(fitted)
    return len(samples)


def remove_sample(change: Transaction, palm: bytes, sample: Any) -> None:
    before = change.gallery
    before.check_present({palm})
    own = before.samples_of({palm})
    digests = before.digests(own)
    known = [sample_id(digest) for digest in digests.tolist()]
    if sample not in known:
        raise ids.NotEnrolledError(
            f"The palm {palm.decode()!r} has no sample {sample!r:.60}. Its first is {known[0]!r}."
        )
    if len(own) == 1:
        raise InputError(f"That is the only sample of {palm.decode()!r}. Remove the palm instead.")
    place = known.index(sample)
    change.pending |= changes.edit(change.writer, before, own[[place]], _without)
    if place == 0:
        update_metadata(change, {palm: metadata.decoded(before.metadata(own[:1])[0])})

    after, training = change.gallery, before.training()
    if training is not None:
        # A copy that another palm still has enrolled stays in training as that palm's.
        is_gone = (training.palm == palm) | ~after.has_templates(training.template)
        is_gone &= row_digests(training.template) == digests[place]
        if not is_gone.any():
            return
        training = taken(training, ~is_gone)
    change.set_model(fitting.fit_on_rest(training, before, after))


def rename(change: Transaction, old: bytes, new: bytes) -> None:
    gallery = change.gallery
    gallery.check_present({old})
    if old == new:
        return
    if gallery.present({new}):
        raise InputError(f"The gallery has a palm {new.decode()!r} already. Choose another id.")

    def renamed(rows: Rows, places: np.ndarray) -> Rows:
        return rows._replace(palm=np.where(rows.palm == old, new, rows.palm))

    change.pending |= changes.edit(change.writer, gallery, gallery.samples_of({old}), renamed)
    if (training := gallery.training()) is not None and old in training.palm.tolist():
        palms = training.palm
        # A refit's data set may have had another palm under the new id. The two must stay apart.
        if (is_namesake := palms == new).any():
            digest = row_digests(training.template[is_namesake])[0]
            palms = np.where(is_namesake, ids.NO_ID + sample_id(digest).encode(), palms)
        training = training._replace(palm=np.where(palms == old, new, palms))
        part = change.writer.add("training", training.arrays())
        change.pending["training_part"] = part.folder.name


def update_metadata(change: Transaction, updates: Mapping[bytes, Metadata]) -> None:
    if not (updates := {palm: given for palm, given in updates.items() if given}):
        return

    def updated(rows: Rows, places: np.ndarray) -> Rows:
        for place in places:
            rows.metadata[place] = metadata.updated(rows.metadata[place], updates[rows.palm[place]])
        return rows

    gallery = change.gallery
    firsts = gallery.first_samples(set(updates))
    change.pending |= changes.edit(change.writer, gallery, firsts, updated)


def _without(rows: Rows, places: np.ndarray) -> Rows:
    return taken(rows, np.delete(np.arange(len(rows.palm)), places))
