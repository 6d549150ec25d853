"""The one table that a terminal shows of a result, and how a figure is written in any table."""

import xarray as xr

from rsmdask.report.measures import FARS, MEASURES
from rsmdask.report.notes import has_choice, headline, notes
from rsmdask.report.summary import Row, Summary, summarise
from rsmdask.report.tables import Provisional, TextTable
from rsmdask.report.text import NOTHING, count, interval, printable, value_text

LEAST_FALSE_MATCHES = 30  # with fewer, a rate is uncertain by more than 30% (Doddington's rule)
FEW_PAIRS = "†"


def summary_text(result: xr.Dataset) -> str:
    """A result as a command prints it: a headline, a table and notes.

    Parameters
    ----------
    result : xarray.Dataset
        From `sweep`, `evaluate` or `open_result`, or a selection of one.

    Examples
    --------
    >>> import rsmdask
    >>> table = rsmdask.evaluate(rsmdask.synth(palms=6, samples=4, size=16), "pca")
    >>> summary_text(table).splitlines()[0]
    'Evaluation: protocol first, 10 repeats, seed 0'
    """
    summary = summarise(result)
    table = main_table(summary)
    lines = [headline(summary), *table.lines(), *few_pairs_note(table.rows), *notes(summary)]
    return "\n".join(map(printable, lines))


def main_table(summary: Summary) -> TextTable:
    return _sweep_table(summary) if summary["kind"] == "sweep" else _evaluation_table(summary)


def figure_text(row: Row, name: str, summary: Summary, *, leads: bool = False) -> str:
    """One of `MEASURES`, an interval or the errors. The one that ``leads`` tells its repeats."""
    if not row["repeats"]:
        return Provisional("unfinished" if leads else NOTHING)
    if name == "errors":
        text = f"{count(row['errors'])} of {count(row['probes'])}"
    elif name.endswith("_interval"):
        text = interval(row[name], MEASURES[name.removesuffix("_interval")].digits or 2)
    else:
        text = MEASURES[name].text(row[name])
    if name == summary["measures"][0] and row["deviation"]:
        text += f" ± {MEASURES[name].text(row['deviation'])}"
    if (far := FARS.get(name.removeprefix("tar_"))) and row[name] is not None:
        text += FEW_PAIRS * (far * row["impostor_pairs"] < LEAST_FALSE_MATCHES)
    if row["repeats"] == summary["repeats"]:
        return text
    return Provisional(text + f" ({row['repeats']} of {summary['repeats']} repeats)" * leads)


def figure_texts(row: Row, names: list[str], summary: Summary) -> list[str]:
    return [figure_text(row, name, summary, leads=name == names[0]) for name in names]


def heading(name: str) -> str:
    if name.endswith("_interval"):
        return "95% interval"
    return MEASURES[name].heading if name in MEASURES else name


def leading_figures(summary: Summary) -> list[str]:
    """Accuracy, the overall one if there are failures, and the errors; or else the EER."""
    first = summary["measures"][0]
    if first != "accuracy":
        return [first]
    return [first, *["overall_accuracy"] * ("overall_accuracy" in summary["measures"]), "errors"]


def tuned_values(row: Row, summary: Summary) -> list[str]:
    chosen = (row.get(name) for name in summary["tuned"])
    each = (values if isinstance(values, list) else [values] for values in chosen)
    return [",".join(NOTHING if v is None else value_text(v) for v in values) for values in each]


def few_pairs_note(rows: list[list[str]]) -> list[str]:
    if not any(cell.endswith(FEW_PAIRS) for row in rows for cell in row):
        return []
    return [f"{FEW_PAIRS} Too few pairs: it rests on under {LEAST_FALSE_MATCHES} false matches."]


def _sweep_table(summary: Summary) -> TextTable:
    """Every cell of a small grid. Of a large one, the fixed cell and the best."""
    figures = list(dict.fromkeys(leading_figures(summary) + summary["measures"]))
    rows = []
    for row in summary["rows"]:
        marked = {"fixed": row["paper"], "best *": row["best"] if has_choice(summary) else None}
        marks = {mark: _options(cell, summary) for mark, cell in marked.items() if cell}
        cells = row["cells"] or [cell for cell in marked.values() if cell]
        for options, cell in {_options(cell, summary): cell for cell in cells}.items():
            rows.append(
                [
                    *(value_text(row[axis]) for axis in summary["splits"]),
                    ", ".join(mark for mark in marks if marks[mark] == options),
                    *options,
                    *figure_texts(cell | {"probes": row["probes"]}, figures, summary),
                ]
            )
    caption = "The fixed cell is the nearest to the usual settings."
    if has_choice(summary):
        caption += " The best cell was chosen on the probes."
    names = [*summary["splits"], "cell", *summary["grid"]]
    caption = " ".join([f"Sweep of {summary['method']}.", caption, *few_pairs_note(rows)])
    return TextTable([*names, *map(heading, figures)], rows, len(names), caption, label="sweep")


def _options(cell: Row, summary: Summary) -> tuple[str, ...]:
    return tuple(value_text(cell[axis]) for axis in summary["grid"])


def _evaluation_table(summary: Summary) -> TextTable:
    names = ["method", *summary["splits"], *summary["grid"]]
    figures = [*leading_figures(summary), f"{summary['measures'][0]}_interval"]
    if summary["measures"][0] == "accuracy":
        figures.append("eer")
    else:
        figures += [name for name in summary["measures"] if name.startswith("tar_")]
    rows = [
        [
            *(value_text(row[name]) for name in names),
            *figure_texts(row, figures, summary),
            *tuned_values(row, summary),
        ]
        for row in summary["rows"]
    ]
    return TextTable([*names, *map(heading, figures), *summary["tuned"]], rows, len(names))
