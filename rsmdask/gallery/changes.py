"""Changes to a gallery. Each writes new segments under the lock, for its caller to publish."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rsmdask.batches import batches
from rsmdask.data.rois import Rois
from rsmdask.data.samples import Samples
from rsmdask.gallery import admission
from rsmdask.gallery.encoder import Encoded
from rsmdask.gallery.segment import Rows, Segment, today
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.training import Chosen, no_usable_image
from rsmdask.labels import place_in_palm
from rsmdask.records import joined, taken
from rsmdask.storage.galleries import Manifest, Writer
from rsmdask.storage.parts import row_digests
from rsmdask.threads import one_blas_thread

SEGMENT_SAMPLES = 32_768  # bounds what a removal rewrites, and what a task scans
_EMBEDDED_AT_ONCE = 2048


@dataclass
class Added:
    """What `add` did with the samples, and the manifest's changes that publish them."""

    manifest: Manifest = field(default_factory=dict)
    samples: int = 0
    palms: int = 0
    repeated: int = 0
    failures: list[tuple[int, str]] = field(default_factory=list)  # a sample and the reason
    doubts: list[tuple[int, str]] = field(default_factory=list)  # the same, for forced samples
    copies: set[tuple[bytes, bytes]] = field(default_factory=set)  # two ids with one template


def add(
    writer: Writer,
    gallery: Snapshot,
    samples: Samples,
    palms: np.ndarray,
    *,
    force: bool,
    chosen: Chosen | None = None,
) -> Added:
    """Write the samples that the gallery lacks and may take, a segment at a time.

    Those that were ``chosen`` for training have been compared with their palms' others already.
    """
    added, grown, enrolled = Added(), gallery, set()
    encode = partial(_encode, dataclasses.replace(gallery, segments=()), not force)
    known = np.full(len(samples), None, object)
    if chosen:
        known[chosen.numbers] = chosen.refusals
    for batch in batches(len(samples), SEGMENT_SAMPLES):
        numbers = np.r_[batch]
        chunks, digests, embeddings = zip(
            *gallery.encoder.map(samples, encode, numbers), strict=True
        )
        encoded = joined(chunks)
        hashed, embedded = np.concatenate(digests), np.concatenate(embeddings)
        days, empty = np.full(len(numbers), today(), np.uint16), np.full(len(numbers), b"", object)
        rows = Rows(palms[batch], hashed, embedded, encoded.templates, encoded.quality, days, empty)
        reasons = np.where(force | (encoded.failures != ""), encoded.failures, encoded.doubts)
        usable = np.flatnonzero(reasons == "")
        owners = _owners(rows.digest[usable], grown.segments)
        new = usable[_is_new(rows.palm[usable], rows.digest[usable], owners)]
        added.repeated += len(usable) - len(new)
        if not force:
            reasons[new] = _mismatches(
                grown, rows.palm[new], taken(encoded, new), known[batch][new]
            )
            new = new[reasons[new] == ""]
        added.failures += [(int(numbers[i]), reasons[i]) for i in np.flatnonzero(reasons != "")]
        added.doubts += [(int(numbers[i]), encoded.doubts[i]) for i in new if encoded.doubts[i]]
        if len(new):
            added.samples += len(new)
            added.copies |= _copies(rows.palm[new], rows.digest[new], owners)
            segments = (*grown.segments, _write(writer, taken(rows, new)))
            grown = dataclasses.replace(grown, segments=segments)
            enrolled.update(rows.palm[new].tolist())
    if len(samples) and not added.samples + added.repeated:
        raise no_usable_image(samples, *added.failures[0])
    added.palms = len(enrolled - gallery.present(enrolled))
    added.manifest = _manifest(grown.segments, gallery.palm_count + added.palms)
    return added


def edit(
    writer: Writer,
    gallery: Snapshot,
    samples: np.ndarray,
    edited: Callable[[Rows, np.ndarray], Rows],
) -> Manifest:
    """Write the segments that hold these ``samples`` again.

    ``edited`` is given a segment's rows, and the places of the samples among them.
    """
    places, segments = dict(gallery.rows(samples)), []
    for segment in gallery.segments:
        if segment not in places:
            segments.append(segment)
        elif len((rows := edited(segment.read(), places[segment])).palm):
            segments.append(_write(writer, rows))
    return _manifest(segments, gallery.palm_count)


def merge(writer: Writer, gallery: Snapshot) -> Manifest | None:
    """Join neighbours of like size, so that n enrolments leave about log n segments.

    Only neighbours: the order of enrolment settles ties, so it must not change.
    """
    runs: list[list[Segment]] = []
    for segment in gallery.segments:
        runs.append([segment])
        while len(runs) > 1:
            before, last = (sum(segment.size for segment in run) for run in runs[-2:])
            if before > 2 * last or before + last > SEGMENT_SAMPLES:
                break
            runs[-2:] = [runs[-2] + runs[-1]]
    if len(runs) == len(gallery.segments):
        return None
    segments = [
        _write(writer, joined([part.read() for part in run])) if len(run) > 1 else run[0]
        for run in runs
    ]
    return _manifest(segments, gallery.palm_count)


def embed_again(writer: Writer, gallery: Snapshot) -> Manifest:
    """Write every segment with the embeddings of the snapshot's model."""
    from rsmdask.runtime.execution import parallel_map

    segments = []
    for rows in map(Segment.read, gallery.segments):
        shares = [rows.template[b] for b in batches(len(rows.template), _EMBEDDED_AT_ONCE)]
        embeddings = parallel_map("embed-templates", partial(_embed, gallery), shares)
        segments.append(_write(writer, rows._replace(embedding=np.concatenate(embeddings))))
    return _manifest(segments, gallery.palm_count)


def _embed(gallery: Snapshot, templates: np.ndarray) -> np.ndarray:
    return gallery.model.embed(templates)


def _encode(gallery: Snapshot, skin: bool, rois: Rois) -> tuple[Encoded, np.ndarray, np.ndarray]:
    """A chunk, with its digests and embeddings. It runs in the chunk's task."""
    encoded = gallery.encoder.encode(rois, skin=skin)
    return encoded, row_digests(encoded.templates), gallery.model.embed(encoded.templates)


def _mismatches(
    gallery: Snapshot, palms: np.ndarray, new: Encoded, known: np.ndarray
) -> np.ndarray:
    """Why each new sample is not its palm's, or "". ``known`` has that already, or None."""
    reasons, unknown = known.copy(), np.flatnonzero(np.equal(known, None))  # type: ignore[call-overload]
    if not len(unknown):
        return reasons
    samples = gallery.samples_of(set(palms[unknown].tolist()))
    # The latest samples are the likeliest to match.
    samples = samples[place_in_palm(gallery.palms(samples)[::-1])[::-1] < admission.MOST_REFERENCES]
    accepted = np.flatnonzero(known == "")
    parts = [gallery.fetch(samples)] if len(samples) else []
    parts += [(new.templates[some], palms[some]) for some in (accepted, unknown)]
    templates, owners = map(np.concatenate, zip(*parts, strict=True))
    first = len(owners) - len(unknown)

    def matches(some: np.ndarray, others: np.ndarray) -> np.ndarray:
        pairs = templates[some], templates[others]
        if gallery.encoder.pictures == "none":
            with one_blas_thread():
                scores = [
                    gallery.model.score(a[None], b[None]) for a, b in zip(*pairs, strict=True)
                ]
            return np.ravel(scores) >= gallery.impostors.level
        skin = new.skin[unknown[some - first]]
        return gallery.confirmation.admits(gallery.encoder, pairs[0], skin, pairs[1])

    reasons[unknown] = admission.mismatches(owners, first, matches)
    return reasons


def _owners(digests: np.ndarray, segments: Sequence[Segment]) -> dict[int, list[bytes]]:
    """The ids under which each of these templates is enrolled, if it is."""
    owners: dict[int, list[bytes]] = {}
    for segment in segments:
        same = np.isin(segment.digests, digests)
        for digest, palm in zip(segment.digests[same].tolist(), segment.palms[same], strict=True):
            owners.setdefault(digest, []).append(bytes(palm))
    return owners


def _is_new(palms: np.ndarray, digests: np.ndarray, owners: dict[int, list[bytes]]) -> np.ndarray:
    """Mark the samples whose palm has no such template, in the gallery or earlier among these."""
    seen = {(digest, palm) for digest, known in owners.items() for palm in known}
    is_new = []
    for sample in zip(digests.tolist(), palms.tolist(), strict=True):
        is_new.append(sample not in seen)
        seen.add(sample)
    return np.array(is_new, bool)


def _copies(
    palms: np.ndarray, digests: np.ndarray, owners: dict[int, list[bytes]]
) -> set[tuple[bytes, bytes]]:
    """Each new sample's palm beside the first other one that has the same template."""
    firsts = {digest: known[0] for digest, known in owners.items()}
    pairs = zip(palms.tolist(), digests.tolist(), strict=True)
    return {(palm, firsts[at]) for palm, at in pairs if firsts.setdefault(at, palm) != palm}


def _write(writer: Writer, rows: Rows) -> Segment:
    return Segment(writer.add("segment", rows.arrays()), len(rows.palm))


def _manifest(segments: Sequence[Segment], palms: int) -> Manifest:
    return {"segments": [[s.part.folder.name, s.size] for s in segments], "palms": palms}
