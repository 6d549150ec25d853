"""`evaluate`: each method, repeats, tuning, and all pairs of many embeddings.

rsmdask's side is the whole call, from the store to every figure. A peer is charged for reading,
preparing, fitting and the rank-1 search, and for no figure.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import rsmdask
from benchmarks.cluster import warm_cluster
from benchmarks.inputs import Input, place_in_palm
from benchmarks.method_peers import PEERS
from benchmarks.peers import faiss_subspace_seconds
from benchmarks.rsm import PAPER_GRID, Sides
from benchmarks.timing import Feature, Row, Timed, command, emptying, estimate, on_one_core
from rsmdask.methods import Draw, load_method
from rsmdask.methods.built_in import BUILT_IN

KINDS = ["rsm", "lbp", "pca", "lrc", "compcode"]  # one method of each
OWN_STEPS = "baseline: the method's own steps"
SAMPLED_PAIRS = 250_000  # of probes and gallery samples, for that baseline
BLOCK = 2048  # rows and columns of a bare matrix product


@dataclass
class Evaluation:
    """One method on an input's split."""

    given: Input
    name: str

    @cached_property
    def method(self) -> Any:
        method, split = load_method(self.name).method, self.given.split
        firsts = split.gallery[place_in_palm(split.palms) == 0][: method.adapts_to]
        return method.adapt(self.given.images[firsts], 0) if len(firsts) else method

    @cached_property
    def prepared(self) -> tuple[Sides, float]:
        """With the seconds of reading and preparing."""
        split, images = self.given.split, self.given.split_dataset.image.data[:, 0]

        def read_and_prepare() -> np.ndarray:
            chunks = images.compute(scheduler="sync")
            return np.concatenate(list(map(prepare, np.array_split(chunks, images.numblocks[0]))))

        prepare = self.method.prepare
        prepared, seconds = on_one_core(read_and_prepare)
        is_enrolled = np.isin(np.union1d(split.gallery, split.probes), split.gallery)
        return (prepared[is_enrolled], split.palms, prepared[~is_enrolled]), seconds

    def run(self, repeats: int = 1, **keywords: Any) -> xr.Dataset:
        dataset, train = self.given.split_dataset, self.given.train
        return rsmdask.evaluate(dataset, self.name, train=train, repeats=repeats, **keywords)

    def row(self, title: str, ours: Callable[[], Any], others: dict[str, Any]) -> Row:
        few = (self.given.palms < 8) & (place_in_palm(self.given.palms) < 4)
        warm_up = partial(
            rsmdask.evaluate, self.given.dataset.isel(sample=few), self.name, repeats=1
        )
        return Row(f"`{self.name}`{title}", ours, others, warm_up=warm_up)

    def against_its_peer(self) -> Row:
        if self.name in PEERS:
            return self.row("", self.predicted, {PEERS[self.name].name: self.on_peer})
        if self.name in ("rsm", "rsm-lbp", "rsm-bsif"):
            return self.row("", self.run, {"FAISS": self.on_faiss})
        return self.row("", self.run, {OWN_STEPS: self.own_steps})

    def predicted(self) -> np.ndarray:
        """For the probes that the peer is timed on."""
        table = self.run().isel(method=0, band=0, train=0, repeat=0)
        return table.predicted.values[table.is_probe.values][self.some(PEERS[self.name].pairs)]

    def on_peer(self) -> Timed:
        ((gallery, palms, probes), seconds), peer = self.prepared, PEERS[self.name]
        predict, fitting = on_one_core(peer.fit, self.method, gallery, palms)
        found, searching = on_one_core(predict, probes[self.some(peer.pairs)])
        names = self.given.dataset.palm.values[np.unique(self.given.palms, return_index=True)[1]]
        return estimate(seconds + fitting + searching * len(probes) / len(found), names[found])

    def on_faiss(self, repeats: int = 1, tune: bool = False) -> Timed:
        """Tuning is four folds of a quarter of the gallery against another, in every cell."""
        ((gallery, palms, probes), seconds), method = self.prepared, self.method
        each = repeats * faiss_subspace_seconds(gallery, palms, probes, [method.N], [method.m])
        if tune:
            N, m = (PAPER_GRID[axis][1::3] for axis in "Nm")  # a ninth of the cells
            quarter = len(gallery) // 4
            fold = gallery[:quarter], palms[:quarter], gallery[quarter : 2 * quarter]
            each += 4 * 9 * faiss_subspace_seconds(*fold, [n for n in N if n < quarter], m)
        return estimate(seconds + method.L * each)

    def own_steps(self) -> Timed:
        (gallery, palms, probes), seconds = self.prepared
        matcher, fitting = on_one_core(self.method.fit, gallery, palms, Draw())
        enrolled, enrolling = on_one_core(matcher.encode, gallery)
        some, searching = on_one_core(matcher.encode, probes[self.some(SAMPLED_PAIRS)])
        searching += on_one_core(matcher.score, some, enrolled)[1]
        searching += on_one_core(matcher.decide, some, enrolled, palms)[1]
        return estimate(seconds + fitting + enrolling + searching * len(probes) / len(some))

    def some(self, pairs: int) -> slice:
        """Of the probes, evenly, to make about this many pairs with the gallery."""
        split = self.given.split
        return slice(None, None, max(1, len(split.probes) // max(4, pairs // len(split.gallery))))


def evaluate(given: Input, folder: Path) -> Iterator[Row]:
    """One repeat of a method of each kind; `rsm` with repeats and with tuning; the command."""
    for name in [*KINDS, "rsm-robust"]:
        yield Evaluation(given, name).against_its_peer()
    rsm, tuned = Evaluation(given, "rsm"), Evaluation(given, "rsm(L=100)")
    yield rsm.row(", 10 repeats", partial(rsm.run, 10), {"FAISS": partial(rsm.on_faiss, 10)})
    every_cell = {"FAISS on every cell": partial(tuned.on_faiss, tune=True)}
    yield tuned.row(", tuned", partial(tuned.run, tune=True), every_cell)

    out, dataset = folder / "table.zarr", rsmdask.open_dataset(given.store)
    flags = f"--method {','.join(KINDS)} --train {given.train} --repeats 1".split()
    ours = partial(command, "evaluate", given.store, out, *flags)
    call = partial(rsmdask.evaluate, dataset, KINDS, train=given.train, repeats=1)
    yield Row("The first five, as a command", ours, {"baseline: the call": call}, emptying(out))


def other_methods(given: Input, _: Path) -> Iterator[Row]:
    """One repeat of `evaluate` with each method that the feature `evaluate` leaves out."""
    for name in BUILT_IN:
        if name not in (*KINDS, "rsm-robust"):
            yield Evaluation(given, name).against_its_peer()


def all_pairs(given: Input, folder: Path) -> Iterator[Row]:
    """All pairs of ten random embeddings for each sample, on two workers of 1 GB."""
    random, count = np.random.default_rng(0), 10 * len(given.palms)
    palms, pairs = np.arange(count) // 20, count * (count - 1) // 2
    other = rsmdask.synth(palms=4, samples=2, size=16)
    dataset = rsmdask.from_arrays(random.integers(256, size=(count, 8, 8), dtype=np.uint8), palms)

    def compare(file: Path) -> None:
        """Without ``fit_on``, half of the palms would be set aside for learning."""
        method = f"embeddings(file={file})"
        table = rsmdask.evaluate(dataset, method, protocol="all-pairs", fit_on=other, repeats=1)
        assert table.pair_counts.sum() == pairs

    def products(vectors: np.ndarray) -> Timed:
        """Each pair once, on two cores."""
        block = vectors[:BLOCK]
        scores, copy = block @ block.T, block.copy()
        seconds = min(on_one_core(np.matmul, block, copy.T, scores)[1] for _ in range(5))
        return Timed(seconds * pairs / scores.size / 2, is_estimate=True)

    with warm_cluster(2, memory="1GB"):
        for size in (128, 512):
            vectors = random.standard_normal((palms[-1] + 1, size), np.float32)[palms]
            vectors += 1.5 * random.standard_normal(vectors.shape, np.float32)
            np.save(file := folder / f"{size}.npy", vectors)
            ours = partial(compare, file)
            bare = {"baseline: the matrix products": partial(products, vectors)}
            yield Row(f"All pairs of {count:,} embeddings of {size} numbers", ours, bare)


FEATURES = [
    Feature("evaluate", evaluate),
    Feature("other-methods", other_methods, is_long=True),
    Feature("all-pairs", all_pairs),
]
