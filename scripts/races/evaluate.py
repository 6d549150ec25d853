"""`evaluate`: each method, the figures that it adds to a method's scores, repeats and tuning.

rsmdask's side is the whole call, from the store to every figure. A peer is charged for reading,
preparing, fitting and the rank-1 search, and for no figure. It is timed on a part of the probes
or subspaces, and is taken to scale perfectly over the cores.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
import xarray as xr
from method_peers import peer_of
from peers import faiss_nearest, peer_columns, peer_features
from sklearn.metrics import roc_curve
from threadpoolctl import threadpool_limits

import rsmdask
from races.harness import Feature, Race, Timed, command, cores, emptying
from races.inputs import Input
from rsmdask.evaluation.tuning import CANDIDATES
from rsmdask.labels import place_in_palm
from rsmdask.methods.contract import Draw, best_per_palm
from rsmdask.methods.registry import BUILT_IN, make_methods
from rsmdask.methods.rsm import model
from rsmdask.methods.rsm.method import SubspaceMethod

KINDS = ["rsm", "lbp", "pca", "lrc", "compcode"]  # one of each, for the inputs beside the usual
ALONE = "floor: the method alone"
SAMPLED_SUBSPACES = 2
SAMPLED_PAIRS = 250_000  # of probes and gallery samples, for that floor and scikit-learn's ROC


class Prepared(NamedTuple):
    gallery: np.ndarray
    palms: np.ndarray
    probes: np.ndarray
    seconds: float  # of reading and preparing them


@dataclass
class Work:
    """One method on an input's split."""

    given: Input
    name: str
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def method(self) -> Any:
        method, split = make_methods([self.name], self.options)[self.name], self.given.split
        firsts = split.gallery[place_in_palm(split.palms) == 0][: method.adapts_to]
        return method.adapt(self.given.images[firsts], 0) if len(firsts) else method

    @cached_property
    def dataset(self) -> xr.Dataset:
        whole, split = self.given.dataset.isel(band=0), self.given.split
        samples = np.union1d(split.gallery, split.probes)
        return whole if len(samples) == whole.sizes["sample"] else whole.isel(sample=samples)

    @cached_property
    def prepared(self) -> Prepared:
        split = self.given.split
        prepare, chunks = self.method.prepare, self.dataset.image.data.to_delayed().ravel()
        prepare(self.dataset.image[:1].values)  # loads what both steps need
        tasks = [dask.delayed(lambda images: prepare(images))(chunk) for chunk in chunks]
        parts, seconds = timed(dask.compute, *tasks, scheduler="sync")
        prepared = np.concatenate(parts)
        is_enrolled = np.isin(np.union1d(split.gallery, split.probes), split.gallery)
        gallery, probes = prepared[is_enrolled], prepared[~is_enrolled]
        return Prepared(gallery, split.palms, probes, seconds)

    def evaluate(self, **keywords: Any) -> xr.Dataset:
        usual = {"train": self.given.train, "repeats": 1}
        return rsmdask.evaluate(self.dataset, self.name, **usual | self.options | keywords)

    def race(self, row: str, ours: Callable[[], Any], others: dict[str, Any]) -> Race:
        few = (self.given.palms < 8) & (place_in_palm(self.given.palms) < 4)
        some = self.given.dataset.isel(sample=np.flatnonzero(few))
        warm_up = partial(rsmdask.evaluate, some, self.name, repeats=1)
        return Race(f"Python: {row}", ours, others, warm_up=warm_up)

    def against_its_peer(self) -> Race:
        row = f"{self.name}, train={self.given.train}"
        if self.name == "rsm-robust":  # no library has its search
            return self.race(row, self.evaluate, {ALONE: self.alone})
        if isinstance(self.method, SubspaceMethod):
            return self.race(row, self.evaluate, {"FAISS": self.on_faiss})
        return self.race(row, self.predicted, {peer_of(self.method).name: self.on_peer})

    def predicted(self) -> np.ndarray:
        """For the probes that the peer is timed on."""
        table = self.evaluate().isel(method=0, band=0, train=0, repeat=0)
        return table.predicted.values[table.is_probe.values][self._some(peer_of(self.method).pairs)]

    def on_peer(self) -> Timed:
        (gallery, palms, probes, seconds), peer = self.prepared, peer_of(self.method)
        predict, fitting = timed(peer.fit, self.method, gallery, palms)
        found, searching = timed(predict, probes[self._some(peer.pairs)])
        names = self.given.dataset.palm.values[np.unique(self.given.palms, return_index=True)[1]]
        return estimate(seconds + fitting + searching * len(probes) / len(found), names[found])

    def on_faiss(self, repeats: int = 1) -> Timed:
        """It is not charged for training or voting."""
        (gallery, palms, probes, seconds), method = self.prepared, self.method
        ensemble = model.fit(gallery, palms, method.N, method.m, SAMPLED_SUBSPACES, 0)
        sides, projecting = timed(lambda: [peer_columns(ensemble, s) for s in (gallery, probes)])
        each = subspace_seconds(ensemble, sides, method.m)
        return estimate(seconds + projecting + repeats * method.L * each)

    def tuned_on_faiss(self) -> Timed:
        """Four folds of a quarter of the gallery against another, on an even part of the grid."""
        gallery, palms, *_ = self.prepared
        cells, folds = [], np.array_split(gallery, 4)[:2]
        for N in CANDIDATES[1::3]:
            ensemble = model.fit(gallery, palms, N, CANDIDATES[-1], SAMPLED_SUBSPACES, 0)
            sides = [peer_columns(ensemble, side) for side in folds]
            cells += [subspace_seconds(ensemble, sides, m) for m in CANDIDATES[1::3]]
        grid = 4 * len(CANDIDATES) ** 2 * self.method.L * float(np.mean(cells))
        return estimate(self.on_faiss().seconds * cores() + grid)

    def alone(self) -> Timed:
        """The method's own steps."""
        gallery, palms, probes, seconds = self.prepared
        matcher, fitting = timed(self.method.fit, gallery, palms, Draw())
        enrolled, enrolling = timed(matcher.encode, gallery)
        some, encoding = timed(matcher.encode, probes[self._some(SAMPLED_PAIRS)])
        scoring = timed(matcher.score, some, enrolled)[1]
        searching = encoding + scoring + timed(matcher.decide, some, enrolled, palms)[1]
        return estimate(seconds + fitting + enrolling + searching * len(probes) / len(some))

    def on_roc_curve(self) -> Timed:
        """The two DET curves alone, from ready scores."""
        (gallery, palms, probes, _), some = self.prepared, self._some(SAMPLED_PAIRS)
        matcher, truth = self.method.fit(gallery, palms, Draw()), self.given.split.truth[some, None]
        pairs = matcher.score(matcher.encode(probes[some]), matcher.encode(gallery))
        curves = ((truth == palms, pairs), (truth == np.unique(palms), best_per_palm(pairs, palms)))
        seconds = sum(timed(roc_curve, own.ravel(), scores.ravel())[1] for own, scores in curves)
        return estimate(seconds * len(probes) / len(pairs))

    def _some(self, pairs: int) -> slice:
        """Of the probes, evenly, to make about this many pairs with the gallery."""
        split = self.given.split
        return slice(None, None, max(1, len(split.probes) // max(4, pairs // len(split.gallery))))


def timed(function: Callable[..., Any], *args: Any, **keywords: Any) -> tuple[Any, float]:
    """Its result, and its processor time on one thread."""
    with threadpool_limits(1):
        started = time.thread_time()
        return function(*args, **keywords), time.thread_time() - started


def subspace_seconds(ensemble: model.Ensemble, sides: list[np.ndarray], m: int) -> float:
    """Of FAISS in the faster of a few subspaces, from the gallery's and the probes' columns."""

    def search(*subspace: np.ndarray) -> np.ndarray:
        return faiss_nearest(*(peer_features(columns, *subspace) for columns in sides))

    sample = zip(ensemble.subspaces, ensemble.directions[:, :, :m], strict=True)
    return min(timed(search, *subspace)[1] for subspace in sample)


def estimate(core_seconds: float, answers: np.ndarray | None = None) -> Timed:
    return Timed(core_seconds / cores(), answers, is_estimate=True)


def methods(given: Input, _: Path) -> Iterator[Race]:
    """One repeat of `evaluate`: all methods on the usual input or yours, else one of each kind."""
    for name in BUILT_IN if given.name == "usual" or not given.is_generated else KINDS:
        yield Work(given, name).against_its_peer()
    if given.train > 2:  # and many probes of a tiny gallery
        yield from (Work(given.with_train(2), name).against_its_peer() for name in KINDS)


def figures(given: Input, _: Path) -> Iterator[Race]:
    """What `evaluate` adds to a method that is nearly free: hashes, ranks, curves, intervals."""
    work = Work(given, "2dlda", {"components": 1})
    others = {ALONE: work.alone, "scikit-learn's ROC": work.on_roc_curve}
    yield work.race("2dlda of one component", work.evaluate, others)


def repeats(given: Input, _: Path) -> Iterator[Race]:
    """`evaluate` with ten repeats. Those of rsm-robust share its scores and its shortlist."""
    rsm, robust = Work(given, "rsm"), Work(given, "rsm-robust")
    for work, others in (
        (rsm, {"FAISS": partial(rsm.on_faiss, 10)}),
        (robust, {f"{ALONE}, once": robust.alone}),
    ):
        yield work.race(f"{work.name}, 10 repeats", partial(work.evaluate, repeats=10), others)


def tune(given: Input, _: Path) -> Iterator[Race]:
    """`evaluate` with `tune`, at L=100. The peer tries every cell, and we only if one can win."""
    rsm = Work(given, "rsm", {"L": 100})
    yield rsm.race("rsm, tuned", partial(rsm.evaluate, tune=True), {"FAISS": rsm.tuned_on_faiss})


def commands(given: Input, folder: Path) -> Iterator[Race]:
    """`rsmdask evaluate`, which starts workers and stores its work, beside the call in Python."""
    out = folder / "table.zarr"
    flags = f"--method {','.join(KINDS)} -L 100 --train {given.train} --repeats 3 --tune".split()
    run = partial(command, "evaluate", given.store, out, *flags)
    call = partial(rsmdask.evaluate, given.dataset, KINDS, L=100, train=given.train, tune=True)
    yield Race(
        "command: a method of each kind, tuned, 3 repeats",
        run,
        {"floor: the call in Python": partial(call, repeats=3)},
        before=emptying(out),
        warm_up=lambda: call(repeats=1),
    )
    yield Race(
        "command: the same, all stored",
        run,
        {"floor: rsmdask info": partial(command, "info", out)},
        warm_up=lambda: out.exists() or run(),
    )


FEATURES = [
    Feature("methods", methods),
    Feature("figures", figures, inputs=["small", "usual", "large", "few-palms"]),
    Feature("repeats", repeats, inputs=["usual"]),
    Feature("tune", tune, inputs=["small", "usual", "noise"]),
    Feature("evaluate", commands, inputs=["small", "usual"]),
]
