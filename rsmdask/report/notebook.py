"""A result in a notebook."""

from dataclasses import dataclass

import xarray as xr

from rsmdask.report.main_table import summary_text
from rsmdask.report.markup import render
from rsmdask.report.notes import headline, notes
from rsmdask.report.reading import kind_of
from rsmdask.report.sections import sections_of
from rsmdask.report.summary import summarise


@dataclass(frozen=True, repr=False)
class ResultView:
    """What `show` gives."""

    result: xr.Dataset

    def __repr__(self) -> str:
        return summary_text(self.result)

    def _repr_html_(self) -> str:
        summary = summarise(self.result)
        sections = sections_of(self.result, summary)
        return render(
            "notebook.html", headline=headline(summary), notes=notes(summary), sections=sections
        )


def show(result: xr.Dataset) -> ResultView:
    """A result's tables and plots in a notebook, and its summary in a terminal.

    Parameters
    ----------
    result : xarray.Dataset
        From `sweep`, `evaluate`, `open_result` or `combine_results`, or a selection of one.

    Examples
    --------
    >>> import rsmdask
    >>> show(rsmdask.evaluate(rsmdask.synth(palms=6, samples=4), "pca"))  # doctest: +ELLIPSIS
    Evaluation: protocol first, 10 repeats, seed 0
    method  band  train  accuracy % ...
    """
    kind_of(result)
    return ResultView(result)
