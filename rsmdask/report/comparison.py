"""An evaluation's tables: methods against splits in the papers' style, then each split in full."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from rsmdask.report.main_table import (
    few_pairs_note,
    figure_text,
    figure_texts,
    heading,
    leading_figures,
    tuned_values,
)
from rsmdask.report.measures import MEASURES
from rsmdask.report.summary import Row, Summary
from rsmdask.report.tables import TextTable
from rsmdask.report.text import count, p_value_text, percent, spelled, value_text

MARKS = "The best is bold and the second best underlined."

Groups = dict[tuple[tuple[str, Any], ...], list[Row]]  # by the axes and labels that they share


def overview_tables(summary: Summary, name: str) -> list[TextTable]:
    """One measure of every method. Its columns are the data sets and bands, or else train."""
    rows = _unchanged(summary)
    sources = [axis for axis in summary["splits"] if axis != "train"]
    if len(_grouped(rows, sources)) == 1:
        return _tables_across(summary, rows, name, ["train"], sources)
    varying = [axis for axis in sources if len(_grouped(rows, [axis])) > 1]
    has_one_train = len(_grouped(rows, sources)) == len(_grouped(rows, summary["splits"]))
    if has_one_train and len(_grouped(rows, ["train"])) > 1:
        varying.append("train")
    held = [axis for axis in summary["splits"] if axis not in varying]
    return _tables_across(summary, rows, name, varying, held)


def robustness_tables(summary: Summary) -> list[TextTable]:
    """Methods against each change to the probes, with the other changes at their least."""
    tables = []
    for axis in summary["grid"]:
        others = [other for other in summary["grid"] if other != axis]
        rows, held = _unchanged(summary, others), [*summary["splits"], *others]
        tables += _tables_across(summary, rows, summary["measures"][0], [axis], held)
    return tables


def identification_tables(summary: Summary) -> list[TextTable]:
    figures = [*leading_figures(summary), "accuracy_interval", "fnir"]
    return [
        TextTable(
            ["method", *map(heading, figures), "p against the best", *summary["tuned"]],
            [
                [
                    row["method"],
                    *figure_texts(row, figures, summary),
                    p_value_text(row["p_against_best"]),
                    *tuned_values(row, summary),
                ]
                for row in rows
            ],
            1,
            f"Identification on {where}: {_probes_and_palms(rows[0])}.",
            label=f"identification {where}",
        )
        for where, rows in _splits(summary).items()
    ]


def verification_tables(summary: Summary) -> list[TextTable]:
    tables = []
    by_palm = _present(summary, ["eer", "eer_interval", "fnmr", "pair_eer"])
    tars = [name for name in summary["measures"] if name.startswith("tar_")]
    by_pair = _present(summary, [*tars, "pair_eer_threshold", "pair_d_prime"])
    for where, rows in _splits(summary).items():
        tables.append(_table(summary, rows, by_palm, f"Verification on {where}.", where))
        if paired := [row for row in rows if row.get("impostor_pairs")]:
            genuine, impostor = (count(paired[0][f"{k}_pairs"]) for k in ("genuine", "impostor"))
            caption = f"Pairs of images on {where}: {genuine} genuine and {impostor} impostor. "
            caption += "A dash is a FAR that they are too few to measure."
            tables.append(_table(summary, paired, by_pair, caption, where))
    return tables


def cost_tables(summary: Summary) -> list[TextTable]:
    figures = _present(summary, [summary["measures"][0], "seconds_per_probe", "template_bytes"])
    return [
        _table(summary, rows, figures, f"Cost on {where}.", where)
        for where, rows in _splits(summary).items()
    ]


def leaders(
    columns: Sequence[Sequence[float | None]], first: int = 1, digits: int = 2
) -> dict[tuple[int, int], int]:
    """Mark the highest two of each column of fractions, as `TextTable.places`.

    Parameters
    ----------
    columns : sequence of sequences of float or None
    first : int
        The number of the first of them in the table.
    digits : int
        Percentages that print alike with these decimals share a place.

    Examples
    --------
    >>> leaders([[0.5, None, 0.9, 0.7]])
    {(2, 1): 1, (3, 1): 2}
    """
    places: dict[tuple[int, int], int] = {}
    for column, values in enumerate(columns, first):
        printed = {row: float(percent(v, digits)) for row, v in enumerate(values) if v is not None}
        best = sorted(set(printed.values()), reverse=True)[:2] if len(printed) > 1 else []
        places |= {(row, column): best.index(v) + 1 for row, v in printed.items() if v in best}
    return places


def _tables_across(
    summary: Summary, rows: list[Row], name: str, across: list[str], held: list[str]
) -> list[TextTable]:
    """A table for each combination of the ``held`` axes, with a column for each of ``across``."""
    is_option = across[0] in summary["grid"]
    has_overall = name == "accuracy" and "overall_accuracy" in summary["measures"]
    tables = []
    for place, group in _grouped(rows, held).items():
        columns = {}
        for labels, cells in _grouped(group, across).items():
            title = value_text(labels[0][1]) if is_option else spelled(dict(labels))
            columns[title] = (name, cells)
            if has_overall:
                columns[f"{title} overall"] = ("overall_accuracy", cells)
        what = MEASURES[name].label + f" against {across[0]}" * is_option
        where = spelled(dict(place))
        caption = what + (f" {'with' if held == ['train'] else 'on'} {where}." if where else ".")
        label = " ".join([name, *across[:is_option], where])
        has_mean = across == ["band"] and not has_overall
        tables.append(_ranked_table(summary, columns, caption, label, has_mean=has_mean))
    return tables


def _ranked_table(
    summary: Summary,
    columns: Mapping[str, tuple[str, list[Row]]],
    caption: str,
    label: str,
    *,
    has_mean: bool,
) -> TextTable:
    """Each column is a measure's name, and a row of the summary for each method."""
    name, methods = next(iter(columns.values()))
    measure, header = MEASURES[name], ["method", *columns]
    texts, values = [[row["method"] for row in methods]], []
    for name, rows in columns.values():
        texts.append([figure_text(row, name, summary, leads=True) for row in rows])
        values.append([row[name] if row["repeats"] == summary["repeats"] else None for row in rows])
    if has_mean:
        values.append([None if None in each else fmean(each) for each in zip(*values, strict=True)])
        texts.append(list(map(measure.text, values[-1])))
        header.append("mean")
    sign = 1 if measure.higher_is_better else -1
    merits = [[None if value is None else sign * value for value in each] for each in values]
    places = leaders(merits, digits=measure.digits or 2)
    caption += f" {MARKS}" * bool(places)
    return TextTable(header, list(map(list, zip(*texts, strict=True))), 1, caption, places, label)


def _table(
    summary: Summary, rows: list[Row], figures: list[str], caption: str, where: str
) -> TextTable:
    texts = [[row["method"], *figure_texts(row, figures, summary)] for row in rows]
    label = f"{caption.split()[0].lower()} {where}"
    caption = " ".join([caption, *few_pairs_note(texts)])
    return TextTable(["method", *map(heading, figures)], texts, 1, caption, label=label)


def _present(summary: Summary, figures: list[str]) -> list[str]:
    return [name for name in figures if name.removesuffix("_interval") in summary["measures"]]


def _unchanged(summary: Summary, axes: Iterable[str] | None = None) -> list[Row]:
    """The rows at which these axes, or all changes to the probes, are at their least."""
    fixed = {axis: summary["fixed"][axis] for axis in (summary["fixed"] if axes is None else axes)}
    return [row for row in summary["rows"] if fixed.items() <= row.items()]


def _splits(summary: Summary) -> dict[str, list[Row]]:
    groups = _grouped(_unchanged(summary), [*summary["splits"], *summary["grid"]])
    return {spelled(dict(labels)): rows for labels, rows in groups.items()}


def _grouped(rows: list[Row], axes: Sequence[str]) -> Groups:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple((axis, row[axis]) for axis in axes)].append(row)
    return groups


def _probes_and_palms(row: Row) -> str:
    return f"{count(row['probes'])} probes against {count(row['enrolled_palms'])} palms"
