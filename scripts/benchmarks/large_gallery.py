"""Searches of large galleries, against FAISS's IVF-PQ fast scan of the same embeddings.

rsmdask's time is that of its whole search, from ROIs to decisions. FAISS's is that of its shortlist
alone, from the embeddings of as many poses as rsmdask may need: the first tier's for an enrolled
palm, and all of them for a stranger.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from papers.distractors import distractors
from PIL import Image

import rsmdask
from benchmarks.gallery import Roles
from benchmarks.inputs import Input
from benchmarks.peers import faiss
from benchmarks.timing import Feature, Row, command, importing, python
from rsmdask.methods.robust.method import RobustRSM

INDEX, NPROBE, TRAINED_ON, LISTED = "IVF1024,PQ96x4fs", 16, 50_000, 24
CLUSTERS, ENROLLED_AT_ONCE, REAL_IMAGES = 300, 500_000, 400

# The child's own peak: one that the system reports for it starts at its parent's.
PEAK_MEMORY = """
import atexit, re
from rsmdask.__main__ import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""


def filled(roles: Roles, folder: Path, templates: int, clusters: int) -> rsmdask.Gallery:
    """The real palms and then distractors. RSMDASK_GALLERIES names a folder that keeps it."""
    path = Path(os.environ.get("RSMDASK_GALLERIES", folder), f"{templates}-{clusters}")
    exists = (path / "zarr.json").exists()
    gallery = rsmdask.Gallery.open(path) if exists else rsmdask.Gallery.create(path, roles.training)
    real = roles.images[roles.enrolled[:REAL_IMAGES]]
    while (size := gallery.describe()["samples"]) < templates:
        more = distractors(real, min(ENROLLED_AT_ONCE, templates - size), 48, size, clusters)
        gallery.enroll(more, force=True, check_duplicates=False)
    return gallery


def indexed(gallery: rsmdask.Gallery) -> faiss.Index:
    index = faiss.index_factory(192, INDEX, faiss.METRIC_INNER_PRODUCT)
    stored = [segment.part for segment in gallery.read(lambda state: state.segments)]
    embeddings = np.concatenate([part.read("embedding")[:, :192] for part in stored])
    index.train(embeddings[:: max(1, len(embeddings) // TRAINED_ON)].astype(np.float32))
    for part in np.array_split(embeddings, len(stored)):
        index.add(part.astype(np.float32))
    index.nprobe = NPROBE
    return index


def poses_of(gallery: rsmdask.Gallery, images: np.ndarray, tiers: slice) -> np.ndarray:
    matcher = gallery.read(lambda state: state.model.matcher)
    probes = matcher.encode(RobustRSM().prepare(images))
    queries = np.hstack([matcher.queries(probes, tier) for tier in matcher.poses[tiers]])
    return queries.reshape(-1, 192).astype(np.float32)


def searches(sizes: Sequence[int], clusters: int, given: Input, folder: Path) -> Iterator[Row]:
    roles = Roles(given)
    for size in sizes:
        gallery = filled(roles, folder, size, clusters)
        title, index = f"{size:,}{' clustered' * bool(clusters)}", indexed(gallery)
        kinds = (
            ("enrolled palm", roles.probes, slice(1)),
            ("stranger", roles.strangers, slice(None)),
        )
        for kind, samples, tiers in kinds:
            found = gallery.identify(roles.images[samples])
            is_right = found.candidate.values[:, 0] == roles.palms[samples]
            accepted = found.accepted.values & (is_right | (kind == "stranger"))
            batch = f"{len(samples)} {kind}s ({accepted.sum()} accepted)"
            for name, some in ((batch, samples), (f"1 {kind}", samples[:1])):
                poses = poses_of(gallery, roles.images[some], tiers)
                ours = partial(gallery.identify, roles.images[some])
                theirs = {"FAISS IVF-PQ": partial(index.search, poses, LISTED)}
                yield Row(f"{title}: {name}", ours, theirs, least_turns=2)

        Image.fromarray(roles.images[roles.strangers[0]]).save(probe := folder / "stranger.png")
        asking = ("gallery", "identify", gallery.path, probe)
        peak = int(python("-c", PEAK_MEMORY, *asking).split()[-1]) if sys.platform == "linux" else 0
        cost = f"{gallery.describe()['bytes'] / size:,.0f} B each, {peak / 977:,.0f} MB in memory"
        yield Row(
            f"{title}: command, 1 stranger ({cost})", partial(command, *asking), importing("numba")
        )


def million(given: Input, folder: Path) -> Iterator[Row]:
    """Searches of 100,000 and a million templates: the real palms, and synthetic distractors."""
    return searches([100_000, 1_000_000], 0, given, folder)


def clustered(given: Input, folder: Path) -> Iterator[Row]:
    """Searches of a million templates whose synthetic distractors lie in clusters."""
    return searches([1_000_000], CLUSTERS, given, folder)


def five_million(given: Input, folder: Path) -> Iterator[Row]:
    """Searches of five million templates, which take 7 GB of disk."""
    return searches([5_000_000], 0, given, folder)


FEATURES = [
    Feature("gallery-1m", million, is_long=True),
    Feature("gallery-1m-clustered", clustered, is_long=True),
    Feature("gallery-5m", five_million, is_long=True),
]
