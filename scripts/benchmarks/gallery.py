"""A small gallery's operations, against the paper's RSM with a FAISS index for each subspace.

FAISS keeps its indexes in memory, tries one pose, and has no threshold to calibrate.
"""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import rsmdask
from benchmarks.inputs import Input, save_images
from benchmarks.peers import PeerRSM, faiss
from benchmarks.rsm import SHORT_GRID
from benchmarks.timing import (
    Feature,
    Row,
    Timed,
    command,
    emptying,
    estimate,
    importing,
    on_one_core,
)
from rsmdask.methods import RSM

KNOWN_SHARE = 0.8  # of the palms; the others are strangers until they are enrolled
PROBES, STRANGERS = 500, 100
L, SAMPLED_SUBSPACES = 500, 4
COPY = "benchmarks.rsm_copy:Copy"


class Roles:
    """An input's samples in their roles, as indices."""

    def __init__(self, given: Input) -> None:
        split, known = given.split, round(KNOWN_SHARE * (given.palms.max() + 1))
        shuffled = np.random.default_rng(0).permutation
        self.images, self.palms = given.images, given.palms
        self.enrolled = split.gallery[split.palms < known]
        self.newcomers = split.gallery[split.palms >= known]
        self.probes = shuffled(split.probes[split.truth < known])[:PROBES]
        self.strangers = shuffled(split.probes[split.truth >= known])[:STRANGERS]
        self.training = rsmdask.from_arrays(self.images[self.enrolled], self.palms[self.enrolled])

    def saved(self, samples: np.ndarray, folder: Path) -> Path:
        return save_images(self.images[samples], self.palms[samples], folder)


class Indexes:
    """FAISS over the enrolled samples, in a few of the L subspaces."""

    def __init__(self, roles: Roles) -> None:
        self.roles, prepared = roles, RSM().prepare(roles.images[roles.enrolled])
        self.fit = partial(PeerRSM, prepared, roles.palms[roles.enrolled])
        self.peer, self.indexes = self.fit(L=SAMPLED_SUBSPACES), []
        for subspace in range(SAMPLED_SUBSPACES):
            features = self.peer.features(self.peer.columns(prepared), subspace)
            self.indexes.append(faiss.IndexFlatL2(features.shape[1]))
            self.indexes[-1].add(features)

    def each(self, samples: np.ndarray, use: Callable[[Any, np.ndarray], object]) -> Timed:
        """To project samples in every subspace, and ``use`` them with its index."""
        images = self.roles.images[samples]
        columns, shared = on_one_core(lambda: self.peer.columns(RSM().prepare(images)))

        def one(subspace: int) -> None:
            use(self.indexes[subspace], self.peer.features(columns, subspace))

        usual, times = faiss.cvar.distance_compute_blas_threshold, []
        for threshold in (0, usual):  # by itself it takes BLAS only for far larger batches
            faiss.cvar.distance_compute_blas_threshold = threshold
            times += [on_one_core(one, subspace)[1] for subspace in range(SAMPLED_SUBSPACES)]
        return estimate(shared + L * min(times))

    def search(self, samples: np.ndarray, load: Callable = lambda index: index) -> Timed:
        return self.each(samples, lambda index, features: load(index).search(features, 1))

    def verify(self, samples: np.ndarray) -> Timed:
        own = self.indexes[0].reconstruct_n(0, int(np.sum(self.peer.palms == 0)))
        return self.each(samples, lambda _, features: faiss.pairwise_distances(features, own))

    def add(self, samples: np.ndarray) -> Timed:
        """With a search for the same palms under other ids, as a gallery makes."""

        def add(index: Any, features: np.ndarray) -> None:
            faiss.IndexFlatL2(index.d).add(features)
            index.search(features, 1)

        return self.each(samples, add)

    def create(self) -> Timed:
        started = time.perf_counter()
        self.fit(L=L)
        fitting = time.perf_counter() - started
        return Timed(fitting + self.add(self.roles.enrolled).seconds, is_estimate=True)


def forget(gallery: rsmdask.Gallery, palms: np.ndarray) -> None:
    gallery.remove(set(palms.tolist()) & set(gallery.palms))


def write_and_sync(file: Path, size: int) -> None:
    with file.open("wb") as stream:
        stream.write(bytes(size))
        stream.flush()
        os.fsync(stream.fileno())


def operations(given: Input, folder: Path) -> Iterator[Row]:
    """Each operation of a Gallery that is created from 80% of the palms, with either method."""
    roles = Roles(given)
    peer = Indexes(roles)
    for method in ("rsm-robust", "rsm"):
        create = partial(rsmdask.Gallery.create, dataset=roles.training, method=method)
        gallery, new = create(folder / method), folder / "new"
        yield Row(
            f"`{method}`: create", partial(create, new), {"FAISS": peer.create}, emptying(new)
        )
        yield from searches(f"`{method}`", gallery, roles, peer)
        yield from changes(f"`{method}`", gallery, roles, peer)


def searches(title: str, gallery: rsmdask.Gallery, roles: Roles, peer: Indexes) -> Iterator[Row]:
    probe = roles.probes[:1]
    for name, samples in {
        "one": probe,
        f"{len(roles.probes)} enrolled": roles.probes,
        f"{len(roles.strangers)} strangers": roles.strangers,
    }.items():
        ours = partial(gallery.identify, roles.images[samples])
        yield Row(f"{title}: identify {name}", ours, {"FAISS": partial(peer.search, samples)})
    verify = partial(gallery.verify, roles.palms[probe[0]], roles.images[probe])
    yield Row(f"{title}: verify", verify, {"FAISS": partial(peer.verify, probe)})

    paths, numbers = [gallery.path], count()

    def move() -> None:
        """So that nothing of it is in memory."""
        paths.append(paths[-1].rename(gallery.path.with_name(f"moved-{next(numbers)}")))

    yield Row(
        f"{title}: open, identify one",
        lambda: rsmdask.Gallery.open(paths[-1]).identify(roles.images[probe]),
        {"FAISS, copying each index": partial(peer.search, probe, faiss.clone_index)},
        before=move,
    )
    paths[-1].rename(gallery.path)


def changes(title: str, gallery: rsmdask.Gallery, roles: Roles, peer: Indexes) -> Iterator[Row]:
    for samples in (roles.newcomers[:1], roles.newcomers):
        yield Row(
            f"{title}: enroll {len(samples):,}",
            partial(gallery.enroll, roles.images[samples], roles.palms[samples]),
            {"FAISS": partial(peer.add, samples)},
            before=partial(forget, gallery, roles.palms[samples]),
        )
    writing = partial(write_and_sync, gallery.path.with_name("copy"), gallery.describe()["bytes"])
    yield Row(
        f"{title}: remove a palm",
        lambda: gallery.remove(gallery.palms[-1]),
        {"baseline: writing the gallery's bytes": writing},
    )
    yield Row(
        f"{title}: remove a training palm, which refits",
        lambda: gallery.remove(gallery.palms[0]),
        {"FAISS": peer.create},
    )


def commands(given: Input, folder: Path) -> Iterator[Row]:
    """The gallery's commands with rsm-robust, from start to exit."""
    roles, data, new = Roles(given), folder / "training.zarr", folder / "new"
    rsmdask.ingest(roles.saved(roles.enrolled, folder / "enrolled"), data)
    gallery = rsmdask.Gallery.create(folder / "gallery", roles.training)
    probes = roles.saved(roles.probes, folder / "probes")
    newcomers = roles.saved(roles.newcomers, folder / "newcomers")
    image, palm = min(folder.glob("enrolled/*/*")), roles.palms[roles.enrolled[0]]

    def row(name: str, *arguments: object, before: Callable[[], object] = tuple) -> Row:
        ours = partial(command, "gallery", *arguments)
        return Row(name, ours, importing("numba, PIL.Image"), before)

    yield row("`create`", "create", new, data, before=emptying(new))
    yield row("`identify` one", "identify", gallery.path, image)
    yield row(f"`identify` {len(roles.probes)}", "identify", gallery.path, probes)
    yield row("`verify`", "verify", gallery.path, palm, image)
    before = partial(forget, gallery, roles.palms[roles.newcomers])
    yield row(f"`enroll` {len(roles.newcomers)}", "enroll", gallery.path, newcomers, before=before)
    before = partial(gallery.enroll, roles.images[roles.strangers[0]], "new", force=True)
    yield row("`remove`", "remove", gallery.path, "new", before=before)


def own_method(given: Input, folder: Path) -> Iterator[Row]:
    """A copy of `rsm` in a user's own file, against `rsm`."""
    roles, numbers = Roles(given), count()

    def sweep(method: str) -> np.ndarray:
        return rsmdask.sweep(given.dataset, method=method, repeats=1, **SHORT_GRID).accuracy.values

    def create(method: str) -> rsmdask.Gallery:
        return rsmdask.Gallery.create(folder / str(next(numbers)), roles.training, method)

    def identify(method: str) -> np.ndarray:
        return galleries[method].identify(roles.images[roles.probes]).candidate.values[:, 0]

    galleries = {method: create(method) for method in (COPY, "rsm")}
    for name, work in (("`sweep`", sweep), ("Create a gallery", create), ("Identify", identify)):
        built_in = {"the built-in `rsm`": partial(work, "rsm")}
        yield Row(name, partial(work, COPY), built_in, least_turns=3)


FEATURES = [
    Feature("gallery", operations),
    Feature("gallery-commands", commands),
    Feature("own-method", own_method),
]
