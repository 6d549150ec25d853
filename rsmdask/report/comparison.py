"""An evaluation's tables: accuracy in the paper's style, then each split in detail."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from rsmdask.report.tables import (
    Summary,
    TextTable,
    accuracy_and_errors,
    chosen_sizes,
    main_table,
)
from rsmdask.report.text import count, interval, milliseconds, p_value_text, percent

Row = dict[str, Any]

MARKS = "The best is bold and the second best underlined."


def all_tables(summary: Summary) -> list[TextTable]:
    if summary["kind"] == "sweep":
        return [main_table(summary)]
    return accuracy_tables(summary) + identification_tables(summary) + verification_tables(summary)


def accuracy_tables(summary: Summary) -> list[TextTable]:
    """Methods against train; with several bands, against the bands, in a table for each train."""
    splits = _by_split(summary)
    bands, trains = (list(dict.fromkeys(axis)) for axis in zip(*splits, strict=True))
    if len(bands) == 1:
        columns = {f"train={train}": splits[bands[0], train] for train in trains}
        return [_accuracy_table(summary, f"on {bands[0]}", columns)]
    return [
        _accuracy_table(
            summary, f"with train={train}", {band: splits[band, train] for band in bands}, mean=True
        )
        for train in trains
    ]


def leaders(
    columns: Sequence[Sequence[float | None]], first: int = 1
) -> dict[tuple[int, int], int]:
    """Mark the best two of each column of fractions, as `TextTable.places`.

    Columns are numbered from ``first``. Values that print alike share a place.
    """
    places: dict[tuple[int, int], int] = {}
    for column, values in enumerate(columns, first):
        printed = {row: float(percent(v)) for row, v in enumerate(values) if v is not None}
        best = sorted(set(printed.values()), reverse=True)[:2] if len(printed) > 1 else []
        places |= {(row, column): best.index(v) + 1 for row, v in printed.items() if v in best}
    return places


def identification_tables(summary: Summary) -> list[TextTable]:
    tuned = ["N", "m"] if summary["parameters"].get("tune") else []
    fnir = f"FNIR % at FPIR {100 * summary['fpir']:g}%"
    header = ["method", "accuracy %", "errors", "95% interval", "p against the best", fnir]
    return [
        TextTable(
            [*header, "ms a probe", *tuned],
            [
                [
                    row["method"],
                    *accuracy_and_errors(row, summary),
                    interval(row["accuracy_interval"]),
                    p_value_text(row["p_against_best"]),
                    percent(row["fnir"]),
                    milliseconds(row["seconds_per_probe"]),
                    *(chosen_sizes(row[name]) for name in tuned),
                ]
                for row in rows
            ],
            1,
            f"Identification on {_split_of(rows[0])}.",
        )
        for rows in _by_split(summary).values()
    ]


def verification_tables(summary: Summary) -> list[TextTable]:
    fnmr = f"FNMR % at FMR {100 * summary['fmr']:g}%"
    return [
        TextTable(
            ["method", "EER %", "95% interval", fnmr, "EER % over image pairs"],
            [
                [
                    row["method"],
                    percent(row["eer"], 3),
                    interval(row["eer_interval"], 3),
                    percent(row["fnmr"]),
                    percent(row["pair_eer"], 3),
                ]
                for row in rows
            ],
            1,
            f"Verification on {_split_of(rows[0])}.",
        )
        for rows in _by_split(summary).values()
    ]


def _accuracy_table(
    summary: Summary, where: str, columns: Mapping[str, list[Row]], *, mean: bool = False
) -> TextTable:
    header = ["method", *columns]
    rows: list[list[str]] = []
    values: list[list[Any]] = []
    for cells in zip(*columns.values(), strict=True):
        rows.append([cells[0]["method"], *(accuracy_and_errors(c, summary)[0] for c in cells)])
        values.append(
            [c["accuracy"] if c["repeats"] == summary["repeats"] else None for c in cells]
        )
        if mean:
            values[-1].append(None if None in values[-1] else fmean(values[-1]))
            rows[-1].append(percent(values[-1][-1]))
    caption = f"Rank-1 accuracy (%) {where}. {MARKS if len(rows) > 1 else ''}".strip()
    places = leaders(list(zip(*values, strict=True)))
    return TextTable(header + ["mean"] * mean, rows, 1, caption, places)


def _by_split(summary: Summary) -> dict[tuple[str, int], list[Row]]:
    splits = defaultdict(list)
    for row in summary["rows"]:
        splits[row["band"], row["train"]].append(row)
    return splits


def _split_of(row: Row) -> str:
    return (
        f"{row['band']} with train={row['train']}: {count(row['probes'])} probes "
        f"against {count(row['enrolled_palms'])} palms"
    )
