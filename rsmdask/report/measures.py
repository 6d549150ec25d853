"""The single figures that tables and plots show of a cell, and how each is written."""

from dataclasses import dataclass

import xarray as xr

from rsmdask.report.text import NOTHING

QUOTED_FMR = 0.001
QUOTED_FPIR = 0.01
QUOTED_RANK = 5
FARS = {"1e-3": 1e-3, "1e-4": 1e-4, "1e-5": 1e-5, "1e-6": 1e-6}


@dataclass(frozen=True)
class Measure:
    """A result's ``variable``, ``at`` one point if that is a curve. Rates show in percent."""

    variable: str
    title: str
    heading: str
    digits: int | None = 2  # None for four significant ones
    factor: float = 100
    higher_is_better: bool = True
    at: tuple[str, float] | None = None

    @property
    def label(self) -> str:
        return f"{self.title} (%)" if self.factor == 100 else self.title

    def text(self, value: float | None) -> str:
        if value is None or value != value:
            return NOTHING
        return format(self.factor * value, ".4g" if self.digits is None else f",.{self.digits}f")

    def is_in(self, result: xr.Dataset) -> bool:
        if self.variable not in result:
            return False
        return not self.at or self.at[1] in result.indexes.get(self.at[0], ())

    def of(self, result: xr.Dataset) -> xr.DataArray:
        values = result[self.variable]
        return values.sel(dict([self.at]), drop=True) if self.at else values


def _error_rate(variable: str, title: str, at: tuple[str, float] | None = None) -> Measure:
    heading = title.replace("R", "R %", 1) if at else f"{title} %"
    return Measure(variable, title, heading, 2 if at else 3, higher_is_better=False, at=at)


MEASURES = {
    "accuracy": Measure("accuracy", "Rank-1 accuracy", "accuracy %"),
    "overall_accuracy": Measure("overall_accuracy", "Overall accuracy", "overall accuracy %"),
    "cmc": Measure(
        "cmc", f"Rank-{QUOTED_RANK} accuracy", f"rank-{QUOTED_RANK} %", at=("rank", QUOTED_RANK)
    ),
    "fnir": _error_rate("fnir", f"FNIR at FPIR {QUOTED_FPIR:.0%}", ("fpir", QUOTED_FPIR)),
    "eer": _error_rate("eer", "EER"),
    "fnmr": _error_rate("fnmr", f"FNMR at FMR {QUOTED_FMR:.1%}", ("fmr", QUOTED_FMR)),
    "pair_eer": _error_rate("pair_eer", "Pairs' EER"),
    "pair_fnmr": _error_rate(
        "pair_fnmr", f"Pairs' FNMR at FMR {QUOTED_FMR:.1%}", ("fmr", QUOTED_FMR)
    ),
    **{
        f"tar_{text}": Measure(
            "pair_tar", f"TAR at FAR {text}", f"TAR % at FAR {text}", at=("far", far)
        )
        for text, far in FARS.items()
    },
    "pair_eer_threshold": Measure(
        "pair_eer_threshold", "Threshold at the EER", "threshold at the EER", None, 1
    ),
    "pair_d_prime": Measure("pair_d_prime", "d-prime", "d-prime", 2, 1),
    "seconds_per_probe": Measure(
        "seconds_per_probe", "Time for a probe (ms)", "ms a probe", 3, 1000, False
    ),
    "template_bytes": Measure(
        "template_bytes", "Template size (bytes)", "template bytes", 0, 1, False
    ),
}
