"""An evaluation's runs as one labelled data set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.evaluation import metrics
from rsmdask.evaluation.outcomes import PLACES
from rsmdask.evaluation.protocols import Labels
from rsmdask.evaluation.runs import Run
from rsmdask.storage.results import Piece

DIMS = ("method", "band", "train", "repeat")
LONGEST_CMC = 500

Cell = tuple[int, int, int, int]


class Table:
    """Fills in each cell once its run has finished. Until then its figures are NaN."""

    def __init__(self, runs: Mapping[Cell, Run], coords: dict[str, Any], labels: Labels) -> None:
        self._waiting, self._labels = dict(runs), labels
        self._shape = tuple(len(coords[dim]) for dim in DIMS)
        ranks = min(LONGEST_CMC, len(labels.names))
        self._coords = coords | {
            "rank": np.arange(1, ranks + 1),
            "place": np.arange(1, PLACES + 1),
            "palm": ("sample", labels.names[labels.palms]),
            "session": ("sample", labels.sessions),
        }
        sizes = {"sample": len(labels.palms), "rank": ranks, "place": PLACES}
        self._variables = {
            name: (DIMS + dims, np.full(self._shape + tuple(sizes[d] for d in dims), fill))
            for name, (dims, fill) in _VARIABLES.items()
        }
        self._is_probe = np.zeros((*self._shape[1:], len(labels.palms)), bool)
        for cell, run in runs.items():
            self._is_probe[cell[1:]][run.trials[0].split.probes] = True

    def accuracy(self) -> xr.DataArray:
        self._catch_up()
        dims, values = self._variables["accuracy"]
        return xr.DataArray(values, {dim: self._coords[dim] for dim in DIMS}, dims)

    def dataset(self) -> xr.Dataset:
        self._catch_up()
        names = np.append(self._labels.names, _nobody(self._labels.names))
        variables = {
            name: (dims, names[values] if name in _PALMS else values)
            for name, (dims, values) in self._variables.items()
        }
        variables["is_probe"] = ((*DIMS[1:], "sample"), self._is_probe)
        variables["probes"] = (DIMS[1:], self._is_probe.sum(axis=-1))
        return xr.Dataset(variables, self._coords, {"missing": len(self._waiting)})

    def _catch_up(self) -> None:
        figures: dict[Run, dict[str, Any]] = {}
        for cell, run in list(self._waiting.items()):
            if blocks := run.finished_blocks():
                if run not in figures:
                    figures[run] = self._figures(run, blocks)
                for name, value in figures[run].items():
                    dims, values = self._variables[name]
                    values[(*cell, run.trials[0].split.probes) if "sample" in dims else cell] = (
                        value
                    )
                del self._waiting[cell]

    def _figures(self, run: Run, blocks: list[Piece]) -> dict[str, Any]:
        enrolled = np.append(run.trials[0].enrolled_palms, -1)
        ranks = metrics.joined(blocks, "rank")
        figures = {
            "accuracy": np.mean(ranks == 1),
            "errors": np.sum(ranks > 1),
            "eer": metrics.equal_error_rate(*metrics.error_rates(blocks)),
            "cmc": metrics.cmc(ranks, len(self._coords["rank"])),
            "true_rank": ranks,
        }
        figures |= {name: enrolled[metrics.joined(blocks, name)] for name in _PALMS}
        kept = [
            name
            for name in ("votes", "true_votes", "genuine", "best_impostor")
            if name in blocks[0]
        ]
        figures |= {name: metrics.joined(blocks, name) for name in kept}
        if all(sizes == run.sizes[0] for sizes in run.sizes):  # fused bands may be tuned apart
            figures |= run.sizes[0]
        return figures


# Each variable's dimensions after DIMS, and its value where there is none.
_VARIABLES: dict[str, tuple[tuple[str, ...], Any]] = {
    "accuracy": ((), np.nan),
    "errors": ((), np.nan),
    "eer": ((), np.nan),
    "cmc": (("rank",), np.nan),
    "N": ((), np.nan),
    "m": ((), np.nan),
    "L": ((), np.nan),
    "predicted": (("sample",), np.int32(-1)),
    "runner_up": (("sample",), np.int32(-1)),
    "true_rank": (("sample",), np.int32(0)),
    "votes": (("sample", "place"), np.int32(0)),
    "true_votes": (("sample",), np.int32(0)),
    "genuine": (("sample",), np.float32(np.nan)),
    "best_impostor": (("sample",), np.float32(np.nan)),
}
_PALMS = ("predicted", "runner_up")


def _nobody(names: np.ndarray) -> Any:
    """What stands where no palm is predicted: empty text, or a number that is no palm's."""
    return "" if names.dtype.kind in "UOT" else min(-1, int(names.min()) - 1)
