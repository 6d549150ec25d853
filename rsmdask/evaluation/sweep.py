"""Accuracy over a grid of N, m and L."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.errors import InputError
from rsmdask.evaluation import live
from rsmdask.evaluation.inputs import bands_of, check_images
from rsmdask.evaluation.ledger import Ledger
from rsmdask.evaluation.planning import Pass, Search, cut_into_tasks
from rsmdask.evaluation.recipes import load_recipes
from rsmdask.evaluation.study import Study, grid_values
from rsmdask.evaluation.subspaces import SubspaceTasks, count_by_L
from rsmdask.evaluation.trials import Trial
from rsmdask.methods.contract import Draw, Method
from rsmdask.runtime.execution import Job, Output
from rsmdask.runtime.graph import Graph, digest
from rsmdask.storage.location import PathLike
from rsmdask.storage.stores import identity

DIMS = ("band", "train", "N", "m", "L", "repeat")
MOST_CELLS = 50_000_000
MOST_PASSES = 200_000

Grid = int | Iterable[int]

logger = logging.getLogger(__name__)


def sweep(
    dataset: xr.Dataset,
    *,
    N: Grid | None = None,
    m: Grid | None = None,
    L: Grid | None = None,
    train: Grid = 2,
    repeats: int = 10,
    seed: int = 0,
    method: str | Method = "rsm",
    band: str | Sequence[str] | None = None,
    size: int | None = None,
    equalize: bool | None = None,
    protocol: str = "first",
    drop_short: bool = False,
    out: PathLike | None = None,
    **options: Any,
) -> xr.Dataset:
    """Rank-1 accuracy of a method of the RSM family, over (band, train, N, m, L, repeat).

    ``N``, ``m`` and ``L`` default to the method's own: 8, 10 and 500 for ``rsm``. ``options`` are
    the method's other fields. With ``out``, work is stored there as it finishes, and work that is
    already there is reused.

    >>> import rsmdask
    >>> cube = sweep(rsmdask.synth(palms=12, samples=4), N=[4, 8], m=6, L=[10, 40], repeats=2)
    >>> dict(cube.accuracy.sizes)
    {'band': 1, 'train': 1, 'N': 2, 'm': 1, 'L': 2, 'repeat': 2}
    """
    study = Study.of(train, repeats, seed, protocol, drop_short)
    options |= {"size": size, "equalize": equalize}
    return Sweep(dataset, band, study, method, {"N": N, "m": m, "L": L}, options, out).run()


class Sweep:
    """A checked sweep, which knows what is stored and what is left to do."""

    def __init__(
        self,
        dataset: xr.Dataset,
        band: str | Sequence[str] | None,
        study: Study,
        method: str | Method,
        sizes: dict[str, Grid | None],
        options: dict[str, Any],
        out: PathLike | None,
    ) -> None:
        self.study = study
        ((label, self.recipe),) = load_recipes([method], options).items()
        if not self.recipe.sizes:
            raise InputError(f"{label} has no N, m and L to sweep. Use evaluate for it.")
        self.grid = {
            name: grid_values(name, self.recipe.sizes[name] if values is None else values)
            for name, values in sizes.items()
        }
        self.bands = bands_of(dataset, band)
        names = [band.name for band in self.bands]
        self.coords: dict[str, Any] = {
            "band": names,
            "train": study.train,
            **self.grid,
            "repeat": range(study.repeats),
        }
        self._check_extent()
        largest = {name: values[-1] for name, values in self.grid.items()}
        self.shape = self.recipe.check(self.bands[0].blank, largest)
        trials = [
            [trial for (trial,) in study.trials({band: band}, train)]
            for band, train in product(self.bands, study.train)
        ]
        self.ledger = Ledger(out, "sweep")

        self.job = Job(f"Sweep of {label}" + " on synthetic palms" * self.bands[0].is_synthetic)
        check_images(self.job, self.bands)
        parameters = {"method": label, "band": names, **self.grid, **options}
        self.attrs = study.attrs(self.bands, chain(*trials), parameters) | {"method": label}
        self._lay_out_passes(trials)
        self.job.picture = lambda: live.sweep_picture(self.result().accuracy)

    def run(self) -> xr.Dataset:
        graph = Graph()
        outputs = self.outputs(graph, self.tasks(self.job.backend.slots()))
        with self.ledger.recording(self.job, self.result):
            if reused := self.reused():
                logger.info(f"Reusing stored work: {reused:.0%} of the sweep is done.")
            self.job.run(graph, outputs)
        return self.result()

    def tasks(self, slots: int) -> list[Search]:
        wanted = [search for one in self.passes for search in one.missing()]
        return cut_into_tasks(wanted, slots, self.shape)

    def reused(self) -> float:
        """The share of all (probe, m) searches that are counted."""
        counted = sum(len(block) for one in self.passes for row in one.counted for block in row)
        return counted / sum(len(one.trial.truth) * len(one.m_values) for one in self.passes)

    def outputs(self, graph: Graph, searches: Sequence[Search]) -> list[Output]:
        trials = dict.fromkeys(search.of.trial for search in searches)
        N = self.grid["N"][-1]
        tasks = {trial: SubspaceTasks(graph, trial, self.recipe, largest_N=N) for trial in trials}
        blocks = Counter(search.of for search in searches)
        outputs = [Output(each.rank, "Reduce scatter") for each in tasks.values()]
        for search in searches:
            one = search.of
            # A long search trains for itself: that costs less than another task to schedule.
            shared = blocks[one] > 1 and search.seconds < 1
            task = tasks[one.trial].search(
                count_by_L, search.sizes, search.m_values, one.draw, search.block, shared=shared
            )
            outputs.append(
                Output(task, "Search and vote", partial(self._receive, search), search.seconds)
            )
        return outputs

    def result(self) -> xr.Dataset:
        """The cube so far."""
        failures = [len(band.labels.palms) - len(band.usable) for band in self.bands]
        variables = {
            "accuracy": (DIMS, self.accuracy.copy()),
            "probes": (("band", "train", "repeat"), self.probes),
            "failures": ("band", failures),
        }
        missing = {"missing": int(np.isnan(self.accuracy).sum())}
        return xr.Dataset(variables, self.coords, self.attrs | missing | identity("sweep"))

    def _check_extent(self) -> None:
        cells = math.prod(map(len, self.coords.values()))
        passes = cells // (len(self.grid["m"]) * len(self.grid["L"]))
        if cells > MOST_CELLS or passes > MOST_PASSES:
            raise InputError(
                f"The grid is too large: the limits are {MOST_CELLS:,} cells, and {MOST_PASSES:,} "
                "combinations of band, train, N and repeat. Split it into several sweeps."
            )

    def _lay_out_passes(self, trials: list[list[Trial]]) -> None:
        self.accuracy = np.full(tuple(map(len, self.coords.values())), np.nan)
        self.probes = np.array([[len(t.truth) for t in repeats] for repeats in trials])
        self.probes = self.probes.reshape(len(self.bands), len(self.study.train), -1)
        self.passes: dict[Pass, np.ndarray] = {}  # each one's (m, L) view of the cube
        by_split = self.accuracy.reshape(len(trials), *self.accuracy.shape[2:])
        for repeats, cells in zip(trials, by_split, strict=True):
            for (repeat, trial), (at, N) in product(enumerate(repeats), enumerate(self.grid["N"])):
                draw = Draw(self.study.seed, repeat)
                key = digest("sweep", self.recipe.family, trial.content, N, draw)
                one = Pass(key, trial, N, draw, self.grid["m"], self.grid["L"])
                self.passes[one] = cells[at, :, :, repeat]
        stored = self.ledger.stored(one.key for one in self.passes)
        for one, cells in self.passes.items():
            one.reuse(stored[one.key])
            cells[:] = one.accuracy()

    def _receive(self, search: Search, right: np.ndarray) -> None:
        piece = search.piece(right)
        search.of.add(piece)
        self.passes[search.of][:] = search.of.accuracy()
        self.ledger.save(search.of.key, search.part, piece)
