"""The paper's choice of N and m: 2-fold cross-validation on the training samples alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np

from rsmdask.errors import InputError
from rsmdask.evaluation.ledger import Ledger
from rsmdask.evaluation.protocols import Split
from rsmdask.evaluation.recipes import Recipe
from rsmdask.evaluation.subspaces import SubspaceTasks, at_last_L
from rsmdask.evaluation.trials import Trial, even_blocks
from rsmdask.labels import place_in_palm
from rsmdask.methods.contract import Draw
from rsmdask.methods.rsm.search import largest_batch
from rsmdask.runtime.execution import Job, Output
from rsmdask.runtime.graph import Graph, digest

CANDIDATES = range(2, 31, 2)
SIGNIFICANCE = 0.05

_MOST_BLOCK_PROBES = 2000


def folds(trial: Trial) -> list[Trial]:
    """Halve each palm's samples if each half keeps two; else, as Sw would be zero, the palms."""
    samples, palms = trial.split.training, trial.training_palms
    counts, places = np.bincount(palms), place_in_palm(palms)
    if counts.min() >= 4:
        early = places < counts[palms] // 2
        splits = [Split(samples[half], samples[half], samples[~half]) for half in (early, ~early)]
    elif np.count_nonzero(counts >= 2) >= 4:
        paired = counts[palms] >= 2
        odd = np.cumsum(counts >= 2)[palms] % 2 == 1
        splits = [
            Split(samples[~held], samples[held & enrolled], samples[held & ~enrolled])
            for held in (paired & odd, paired & ~odd)
            for enrolled in (places == 0, places > 0)
        ]
    else:
        raise InputError("Tuning needs train=2 or more, and at least four palms.")
    return [Trial(trial.teacher, trial.teacher, split, trial.seed) for split in splits]


def chance_of_lead(gains: np.ndarray) -> float:
    """One-sided sign test over palms, since a palm's probes are correlated."""
    from scipy.special import bdtrc  # slow to load, and only tuning needs it

    wins, losses = np.count_nonzero(gains > 0), np.count_nonzero(gains < 0)
    return float(bdtrc(wins - 1, wins + losses, 0.5))


@dataclass(eq=False)
class Tuner:
    """Keeps the method's N and m, unless a cell beats them by more than chance explains."""

    recipe: Recipe
    trial: Trial
    errors: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)  # of each palm, by cell

    def __post_init__(self) -> None:
        self.folds, self.draw = folds(self.trial), Draw(self.trial.seed)  # the first repeat's
        self.shape = self.recipe.method.prepared_shape(self.trial.teacher.blank)
        self.default = self.recipe.sizes["N"], self.recipe.sizes["m"]
        self.N_values = [N for N in CANDIDATES if self.shape[1] >= N]
        self.m_values = [m for m in CANDIDATES if m <= self.shape[0]]
        self.level = SIGNIFICANCE / max(1, len(self.N_values) * len(self.m_values))

    def can_be_beaten(self) -> bool:
        """Whether even a cell without errors would pass the test."""
        return chance_of_lead(self.errors[self.default]) < self.level

    def choice(self) -> dict[str, int]:
        usual = self.errors[self.default]
        better = [cell for cell, e in self.errors.items() if chance_of_lead(usual - e) < self.level]
        N, m = min([self.default, *better], key=lambda c: (self.errors[c].sum(), c[0] * c[1], c))
        return self.recipe.sizes | {"N": N, "m": m}

    def outputs(self, graph: Graph, ledger: Ledger, cells: dict[int, list[int]]) -> list[Output]:
        """Count the stored errors of these m for each N, and give the tasks for the rest."""
        outputs = []
        for fold in self.folds:
            tasks = SubspaceTasks(graph, fold, self.recipe)
            for N, m_values in cells.items():
                sizes = self.recipe.sizes | {"N": N, "m": m_values[-1]}
                key = digest("tune", self.recipe.family, fold.content, sizes, m_values, self.draw)
                stored = ledger.stored([key])[key]
                fitting = largest_batch(self.shape, len(fold.enrolled_palms), len(m_values))
                count = -(-len(fold.truth) // min(fitting, _MOST_BLOCK_PROBES))
                for block in even_blocks(range(len(fold.truth)), count):
                    add = partial(self._add, fold.split.probes[block], N, m_values)
                    if (part := f"{block.start}-{block.stop}") in stored:
                        add(stored[part]["right"])
                        continue
                    task = tasks.search(at_last_L, sizes, m_values, self.draw, block, shared=True)
                    outputs.append(Output(task, "Tune", partial(_keep, ledger, key, part, add), N))
        return outputs

    def _add(self, probes: np.ndarray, N: int, m_values: list[int], right: np.ndarray) -> None:
        labels = self.trial.teacher.labels
        for m, is_right in zip(m_values, right.T, strict=True):
            wrong = np.bincount(labels.palms[probes[~is_right]], minlength=len(labels.names))
            self.errors[N, m] = self.errors.get((N, m), 0) + wrong


def tune(job: Job, ledger: Ledger, tuners: Sequence[Tuner]) -> None:
    """First the default cell, then the grid only where its errors leave room to beat it."""
    for teacher in {tuner.trial.teacher for tuner in tuners}:
        pupils = [tuner for tuner in tuners if tuner.trial.teacher is teacher]
        band = teacher.narrowed(np.unique(np.hstack([t.trial.split.training for t in pupils])))
        for tuner in pupils:
            tuner.folds = [replace(fold, band=band, teacher=band) for fold in tuner.folds]

    graph = Graph()
    defaults = (t.outputs(graph, ledger, {t.default[0]: [t.default[1]]}) for t in tuners)
    job.run(graph, list(chain(*defaults)))

    beatable = [tuner for tuner in tuners if tuner.can_be_beaten()]
    wanted = [SubspaceTasks(graph, fold, t.recipe).rank for t in beatable for fold in t.folds]
    ranks, outputs = iter(job.compute(graph, "Reduce scatter", wanted)), []
    for tuner in beatable:
        rank = min(next(ranks) for _ in tuner.folds)
        others = {N: [m for m in tuner.m_values if (N, m) != tuner.default] for N in tuner.N_values}
        outputs += tuner.outputs(
            graph, ledger, {N: m for N, m in others.items() if m and rank >= N}
        )
    job.run(graph, outputs)


def _keep(
    ledger: Ledger, key: str, part: str, add: Callable[[np.ndarray], None], right: np.ndarray
) -> None:
    add(right)
    ledger.save(key, part, {"right": right})
