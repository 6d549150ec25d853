"""Changes to a gallery. Each writes new segments under the lock, for its caller to publish."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rsmdask.batches import batches
from rsmdask.errors import InputError
from rsmdask.gallery import likeness
from rsmdask.gallery.intake import Encoded
from rsmdask.gallery.snapshot import Rows, Segment, Snapshot
from rsmdask.gallery.sources import Source
from rsmdask.records import joined, taken
from rsmdask.storage.galleries import Manifest, Writer
from rsmdask.storage.parts import row_digests

SEGMENT_SAMPLES = 32_768  # bounds what a removal rewrites, and what a task scans
_EMBEDDED_AT_ONCE = 2048

# These are enrolled, since they may be meant as distractors. As probes they are never accepted.
DOUBTFUL = (likeness.NOISE, likeness.UNLIKE)


@dataclass
class Added:
    """What `add` did with a source's samples, and the manifest's changes that publish them."""

    manifest: Manifest = field(default_factory=dict)
    samples: int = 0
    palms: int = 0
    repeated: int = 0
    failures: list[tuple[int, str]] = field(default_factory=list)  # a sample and the reason
    copies: set[tuple[bytes, bytes]] = field(default_factory=set)  # two ids with one template


def add(writer: Writer, gallery: Snapshot, source: Source) -> Added:
    """Write the samples that the gallery lacks, a segment at a time."""
    assert source.palms is not None
    added, segments, enrolled = Added(), list(gallery.segments), set()
    to_rows = partial(_to_rows, dataclasses.replace(gallery, segments=()))
    for batch in batches(len(source), SEGMENT_SAMPLES):
        samples = np.r_[batch]
        *arrays, failures = map(
            np.concatenate, zip(*source.encode(gallery.intake, samples, to_rows), strict=True)
        )
        rows = Rows(source.palms[samples], *arrays)
        added.failures += [(int(samples[i]), failures[i]) for i in np.flatnonzero(failures != "")]
        usable = np.flatnonzero(np.isin(failures, ["", *DOUBTFUL]))
        new = usable[_is_new(rows.palm[usable], rows.digest[usable], segments, added)]
        added.samples += len(new)
        added.repeated += len(usable) - len(new)
        if len(new):
            segments.append(_write(writer, taken(rows, new)))
            enrolled.update(rows.palm[new].tolist())
    if len(source) and not added.samples + added.repeated:
        sample, failure = added.failures[0]
        raise InputError(f"No image is usable ({source.name(sample)}: {failure}). Check them.")
    added.palms = len(enrolled - gallery.present(enrolled))
    added.manifest = _manifest(segments, gallery.palm_count + added.palms)
    return added


def remove(writer: Writer, gallery: Snapshot, palms: set[bytes]) -> tuple[Manifest, int]:
    """Write the segments that hold these palms again without them.

    Gives the manifest's changes, and how many samples went.
    """
    gallery.check_present(palms, ", so nothing was removed")
    segments = []
    for segment in gallery.segments:
        staying = ~segment.holds(palms)
        if staying.all():
            segments.append(segment)
        elif staying.any():
            segments.append(_write(writer, taken(segment.read(), staying)))
    removed = gallery.size - sum(segment.size for segment in segments)
    return _manifest(segments, gallery.palm_count - len(palms)), removed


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


def _to_rows(gallery: Snapshot, encoded: Encoded) -> tuple[np.ndarray, ...]:
    """The digests, embeddings, templates and failures of a chunk. It runs in the chunk's task."""
    templates, failures = encoded
    return row_digests(templates), gallery.model.embed(templates), templates, failures


def _is_new(
    palms: np.ndarray, digests: np.ndarray, segments: Sequence[Segment], added: Added
) -> np.ndarray:
    """Mark the samples whose palm has no such template yet.

    A template that another palm has already is noted in ``added.copies``.
    """
    owners: dict[int, dict[bytes, None]] = {}
    for segment in segments:
        same = np.isin(segment.digests, digests)
        for digest, palm in zip(segment.digests[same].tolist(), segment.palms[same], strict=True):
            owners.setdefault(digest, {})[palm] = None
    is_new = []
    for digest, palm in zip(digests.tolist(), palms.tolist(), strict=True):
        known = owners.setdefault(digest, {})
        is_new.append(palm not in known)
        if known and is_new[-1]:
            added.copies.add((palm, next(iter(known))))
        known[palm] = None
    return np.array(is_new, bool)


def _write(writer: Writer, rows: Rows) -> Segment:
    return Segment(writer.add("segment", rows.arrays()), len(rows.palm))


def _manifest(segments: Sequence[Segment], palms: int) -> Manifest:
    return {"segments": [[s.part.folder.name, s.size] for s in segments], "palms": palms}
