"""A gallery's operations, against the paper's RSM with a FAISS index for each subspace.

FAISS is timed in a few of its 500 subspaces, and taken to scale perfectly over the cores. It keeps
its indexes in memory, tries one pose, and has no threshold to calibrate.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import numpy as np
from distractors import distractors
from peers import faiss, peer_columns, peer_features
from PIL import Image
from threadpoolctl import threadpool_limits

import rsmdask
from races.harness import Feature, Race, Timed, command, cores, emptying, python, seconds_of
from races.inputs import Input
from rsmdask.methods.rsm import model
from rsmdask.methods.rsm.method import RSM

METHODS = ("rsm-robust", "rsm")
KNOWN_SHARE = 0.8  # of the palms; the others are strangers until they are enrolled
PROBES, STRANGERS = 500, 100
L, SAMPLED_SUBSPACES, MOST_INDEXED = 500, 4, 100_000

# The child's own peak: one that the system reports for it starts at its parent's.
PEAK_MEMORY = """
import atexit, re
from rsmdask.cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""


class Work:
    """An input's samples in their roles, as indices."""

    def __init__(self, given: Input) -> None:
        split, known = given.split, round(KNOWN_SHARE * (given.palms.max() + 1))
        self.images, self.palms = given.images, given.palms
        self.enrolled = split.gallery[split.palms < known]
        self.newcomers = split.gallery[split.palms >= known]
        self.probes = spread(split.probes[split.truth < known], PROBES)
        self.strangers = spread(split.probes[split.truth >= known], STRANGERS)
        self.training = rsmdask.from_arrays(self.images[self.enrolled], self.palms[self.enrolled])

    def saved(self, samples: np.ndarray, folder: Path) -> Path:
        """As files, in a folder for each palm."""
        for sample in samples:
            (folder / str(self.palms[sample])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(self.images[sample]).save(folder / f"{self.palms[sample]}/{sample}.bmp")
        return folder


def spread(samples: np.ndarray, most: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(samples)[:most]


@dataclass
class Indexes:
    """FAISS over the enrolled samples, and ``distractors`` more."""

    work: Work
    distractors: int = 0

    def fit(self, subspaces: int = SAMPLED_SUBSPACES) -> model.Ensemble:
        prepared = RSM().prepare(self.work.images[self.work.enrolled])
        return model.fit(prepared, self.work.palms[self.work.enrolled], 8, 10, subspaces, seed=0)

    @cached_property
    def sampled(self) -> tuple[model.Ensemble, list[faiss.Index]]:
        ensemble, images = self.fit(), RSM().prepare(self.work.images[self.work.enrolled])
        if self.distractors:
            more = distractors(images, min(self.distractors, MOST_INDEXED), RSM.size)
            images = np.concatenate([images, more.image.values[:, 0]])
        columns, indexes = peer_columns(ensemble, images), []
        for subspace in zip(ensemble.subspaces, ensemble.directions, strict=True):
            features = peer_features(columns, *subspace)
            indexes.append(faiss.IndexFlatL2(features.shape[1]))
            indexes[-1].add(features)
        return ensemble, indexes

    def each(self, samples: np.ndarray, use: Callable[[faiss.Index, np.ndarray], object]) -> float:
        """The seconds of one core to project samples in every subspace, and ``use`` them there."""
        (ensemble, indexes), images = self.sampled, self.work.images[samples]
        columns = peer_columns(ensemble, RSM().prepare(images))

        def one(index: faiss.Index, *subspace: np.ndarray) -> None:
            use(index, peer_features(columns, *subspace))

        parts = list(zip(indexes, ensemble.subspaces, ensemble.directions, strict=True))
        usual, times = faiss.cvar.distance_compute_blas_threshold, []
        with threadpool_limits(1):
            for threshold in (0, usual):  # by itself it takes BLAS only for far larger batches
                faiss.cvar.distance_compute_blas_threshold = threshold
                times += [seconds_of(partial(one, *part)) for part in parts]
            shared = seconds_of(lambda: peer_columns(ensemble, RSM().prepare(images)))
        return shared + L * min(times)

    def search(self, samples: np.ndarray, load: Callable = lambda index: index) -> Timed:
        seconds = self.each(samples, lambda index, features: load(index).search(features, 1))
        scale = (len(self.work.enrolled) + self.distractors) / self.sampled[1][0].ntotal
        return Timed(seconds * scale / cores(), is_estimate=True)

    def verify(self, samples: np.ndarray) -> Timed:
        """Against as many templates as a palm has."""
        count = int(np.sum(self.work.palms[self.work.enrolled] == 0))

        def compare(index: faiss.Index, features: np.ndarray) -> None:
            faiss.pairwise_distances(features, index.reconstruct_n(0, count))

        return Timed(self.each(samples, compare) / cores(), is_estimate=True)

    def add(self, samples: np.ndarray) -> Timed:
        """With a search for the same palms under other ids, as a gallery makes."""

        def add(index: faiss.Index, features: np.ndarray) -> None:
            faiss.IndexFlatL2(index.d).add(features)
            index.search(features, 1)

        return Timed(self.each(samples, add) / cores(), is_estimate=True)

    def create(self) -> Timed:
        with threadpool_limits(1):
            fitting = seconds_of(partial(self.fit, L))
        return Timed(fitting / cores() + self.add(self.work.enrolled).seconds, is_estimate=True)


def rewrite(gallery: rsmdask.Gallery) -> None:
    """Copy the arrays of the largest segment to a file, and sync it."""
    arrays = max(gallery.path.glob("segment-*"), key=lambda s: (s / "digest/c.0").stat().st_size)
    with (gallery.path.parent / "copy").open("wb") as file:
        file.writelines(chunk.read_bytes() for chunk in arrays.glob("*/c.*"))
        file.flush()
        os.fsync(file.fileno())


def forget(gallery: rsmdask.Gallery, palms: np.ndarray) -> None:
    gallery.remove(set(palms.tolist()) & set(gallery.palms))


def operations(given: Input, folder: Path) -> Iterator[Race]:
    """Each operation of a Gallery that is created from 80% of the palms, with either method."""
    work = Work(given)
    peer = Indexes(work)
    for method in METHODS:
        gallery = rsmdask.Gallery.create(folder / method, work.training, method)
        yield Race(
            f"{method}, Python: create",
            partial(rsmdask.Gallery.create, folder / "new", work.training, method),
            {"FAISS": peer.create},
            before=emptying(folder / "new"),
        )
        yield from searches(f"{method}, Python", gallery, work, peer)
        yield from changes(f"{method}, Python", gallery, work, peer)


def searches(title: str, gallery: rsmdask.Gallery, work: Work, peer: Indexes) -> Iterator[Race]:
    for kind, samples in (("enrolled palm", work.probes), ("stranger", work.strangers)):
        warm_up = partial(gallery.identify, work.images[samples[:9]])
        for name, some in ((f"1 {kind}", samples[:1]), (f"{len(samples)} {kind}s", samples)):
            ours = partial(gallery.identify, work.images[some])
            theirs = {"FAISS": partial(peer.search, some)}
            yield Race(f"{title}: identify {name}", ours, theirs, warm_up=warm_up)

    probe = work.probes[:1]
    verify = partial(gallery.verify, work.palms[probe[0]], work.images[probe])
    yield Race(f"{title}: verify", verify, {"FAISS": partial(peer.verify, probe)})

    path, numbers = [gallery.path], count()

    def move() -> None:
        """So that nothing of it is in memory."""
        path.append(path[-1].rename(gallery.path.with_name(f"moved-{next(numbers)}")))

    yield Race(
        f"{title}: open, identify 1",
        lambda: rsmdask.Gallery.open(path[-1]).identify(work.images[probe]),
        {"FAISS, copying each index": partial(peer.search, probe, faiss.clone_index)},
        before=move,
    )
    path[-1].rename(gallery.path)


def changes(title: str, gallery: rsmdask.Gallery, work: Work, peer: Indexes) -> Iterator[Race]:
    for samples in (work.newcomers[:1], work.newcomers):
        yield Race(
            f"{title}: enroll {len(samples):,}",
            partial(gallery.enroll, work.images[samples], work.palms[samples]),
            {"FAISS": partial(peer.add, samples)},
            before=partial(forget, gallery, work.palms[samples]),
        )
    palms = iter(gallery.palms)
    yield Race(
        f"{title}: remove 1",
        lambda: gallery.remove(next(palms)),
        {"floor: rewriting its segment": partial(rewrite, gallery)},
    )


def commands(given: Input, folder: Path) -> Iterator[Race]:
    """The gallery's commands, from start to exit."""
    work = Work(given)
    data = folder / "training.zarr"
    rsmdask.ingest(work.saved(work.enrolled, folder / "enrolled"), data)
    newcomers = work.saved(work.newcomers, folder / "newcomers")
    for method in METHODS:
        gallery = rsmdask.Gallery.create(folder / method, work.training, method)
        yield command_race(
            f"{method}, command: create",
            ("create", folder / "new", data, "--method", method),
            emptying(folder / "new"),
        )
        yield from searching_commands(method, gallery, work, folder)
        yield command_race(
            f"{method}, command: enroll {len(work.newcomers):,}",
            ("enroll", gallery.path, newcomers),
            partial(forget, gallery, work.palms[work.newcomers]),
        )
        yield command_race(
            f"{method}, command: remove 1",
            ("remove", gallery.path, "new"),
            partial(gallery.enroll, work.images[work.strangers[0]], "new", check_duplicates=False),
        )


def searching_commands(
    title: str, gallery: rsmdask.Gallery, work: Work, folder: Path
) -> Iterator[Race]:
    probes = work.saved(work.probes, folder / "probes")
    sample = work.enrolled[0]  # so that `verify` exits with 0
    (image,) = work.saved(work.enrolled[:1], folder / "one").rglob("*.bmp")
    for name, arguments in {
        "identify 1": ("identify", gallery.path, image),
        f"identify {len(work.probes)}": ("identify", gallery.path, probes),
        "verify": ("verify", gallery.path, work.palms[sample], image),
    }.items():
        yield command_race(f"{title}, command: {name}", arguments)


def command_race(name: str, arguments: tuple, before: Callable[[], object] = tuple) -> Race:
    floor = {"floor: importing Numba and Pillow": partial(python, "-c", "import numba, PIL.Image")}
    return Race(name, partial(command, "gallery", *arguments), floor, before)


def crowded(templates: int, given: Input, folder: Path) -> Iterator[Race]:
    work = Work(given)
    peer = Indexes(work, templates - len(work.enrolled))
    for method in METHODS:
        gallery = rsmdask.Gallery.create(folder / method, work.training, method)
        size = gallery.describe()["options"]["size"]
        gallery.enroll(distractors(work.images[work.enrolled[:1000]], peer.distractors, size))
        probes = work.saved(work.probes, folder / "probes")
        peak = int(
            python("-c", PEAK_MEMORY, "gallery", "identify", gallery.path, probes).split()[-1]
        )
        stored = gallery.describe()["bytes"] / templates
        title = f"{method} ({stored:,.0f} B a template, {peak * 1.024e-3:.0f} MB at the peak)"
        yield from searching_commands(title, gallery, work, folder)
        yield from searches(f"{method}, Python", gallery, work, peer)
        shutil.rmtree(gallery.path)


def hundred_thousand(given: Input, folder: Path) -> Iterator[Race]:
    """Searches of 100,000 templates: the enrolled palms, and synthetic distractors."""
    return crowded(100_000, given, folder)


def million(given: Input, folder: Path) -> Iterator[Race]:
    """Searches of 1,000,000 templates: the enrolled palms, and synthetic distractors."""
    return crowded(1_000_000, given, folder)


FEATURES = [
    Feature("gallery", operations),
    Feature("gallery-commands", commands, inputs=["small", "usual", "large"]),
    Feature("gallery-100k", hundred_thousand, inputs=["usual"], is_long=True),
    Feature("gallery-1m", million, inputs=["usual"], is_long=True),
]
