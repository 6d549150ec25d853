"""The tables and plots of a result, in the order of the report, the live page and the exports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr

from rsmdask.report import comparison, reading
from rsmdask.report.evaluation_plots import EvaluationPlots
from rsmdask.report.graphics.charts import Plot
from rsmdask.report.main_table import main_table
from rsmdask.report.summary import Summary
from rsmdask.report.sweep_plots import sweep_plots, varying_axes
from rsmdask.report.tables import TextTable


@dataclass(frozen=True)
class Section:
    title: str
    tables: Sequence[TextTable]
    plots: Sequence[Plot]

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")


def sections_of(result: xr.Dataset, summary: Summary, **view: Any) -> list[Section]:
    """``view`` is for `sweep_plots`."""
    if summary["kind"] == "sweep":
        figures = _worth_showing(result, sweep_plots(result, **view).values())
        sections = [Section("Results", [main_table(summary)], []), Section("Figures", [], figures)]
    else:
        sections = list(_evaluation_sections(result, summary))
    return [section for section in sections if section.tables or section.plots]


def _worth_showing(cube: xr.Dataset, plots: Iterable[Plot]) -> list[Plot]:
    """The maps, then the curves. An axis of one value says nothing that the table does not."""
    flat = tuple(f"-vs-{axis}" for axis in reading.option_axes(cube) if cube.sizes[axis] == 1)
    flat += ("-map",) * (len(varying_axes(cube)) < 2)
    shown = [plot for plot in plots if not plot.name.endswith(flat)]
    return sorted(shown, key=lambda plot: not plot.name.endswith("-map"))


def _evaluation_sections(table: xr.Dataset, summary: Summary) -> Iterable[Section]:
    plots, has_ranks = EvaluationPlots(table), reading.has_ranks(table)
    overview = comparison.overview_tables(summary, summary["measures"][0])
    yield Section("Accuracy", overview, [*plots.overview(), *plots.matrices()])
    yield Section("Robustness", comparison.robustness_tables(summary), [*plots.robustness()])
    verification = comparison.verification_tables(summary)
    if has_ranks:
        identification = comparison.identification_tables(summary)
        yield Section("Identification", identification, [*plots.identification()])
        if len(identification) > 1:
            verification = comparison.overview_tables(summary, "eer") + verification
    yield Section("Verification", verification, [*plots.verification()])
    yield Section("Cost", comparison.cost_tables(summary), [*plots.costs()])
