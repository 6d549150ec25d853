"""A summary as tables and sentences, which the terminal, the page and LaTeX all show."""

from dataclasses import dataclass, field
from typing import Any

from rich.cells import cell_len

from rsmdask.report.text import (
    NOTHING,
    SYNTHETIC,
    count,
    interval,
    mean_and_deviation,
    percent,
    plural,
    printable,
)

QUOTED_FMR = 0.001
QUOTED_FPIR = 0.01

Summary = dict[str, Any]


@dataclass(frozen=True)
class TextTable:
    """The first ``names`` columns name a row, and the others are figures."""

    header: list[str]
    rows: list[list[str]]
    names: int
    caption: str = ""
    places: dict[tuple[int, int], int] = field(default_factory=dict)
    """1 for the best cells and 2 for the second best, by row and column."""

    def lines(self) -> list[str]:
        """In aligned columns, for a terminal."""
        columns = []
        for at, column in enumerate(zip(self.header, *self.rows, strict=True)):
            cells = list(map(printable, column))
            width = max(map(cell_len, cells))
            gaps = [" " * (width - cell_len(cell)) for cell in cells]
            sides = (cells, gaps) if at < self.names else (gaps, cells)
            columns.append(map("".join, zip(*sides, strict=True)))
        return ["  ".join(row) for row in zip(*columns, strict=True)]


def headline(summary: Summary) -> str:
    how = f"protocol {summary['protocol']}, {plural(summary['repeats'], 'repeat')}, "
    how += f"seed {summary['seed']}"
    if summary["kind"] == "evaluation":
        return f"Evaluation: {how}"
    grid = " x ".join(f"{len(values)} {axis}" for axis, values in summary["grid"].items())
    return f"Sweep of {summary['method']} over {grid}: {how}"


def main_table(summary: Summary) -> TextTable:
    return _sweep_table(summary) if summary["kind"] == "sweep" else _evaluation_table(summary)


def notes(summary: Summary) -> list[str]:
    """What a reader must know before quoting a figure."""
    lines = []
    if summary["kind"] == "sweep" and _has_choice(summary):
        lines.append(
            "* The best cell was chosen on the probes, which flatters it. "
            "For a figure to report, use evaluate --tune."
        )
    if summary["parameters"].get("tune"):
        lines.append("N and m were tuned on the training samples alone.")
    if joint := {row["method"]: None for row in summary["rows"] if row.get("one_to_one") is False}:
        lines.append(
            f"The scores of {', '.join(joint)} depend on the whole gallery, "
            "so the EER is not that of a one-to-one comparison."
        )
    if failed := [f"{n:,} in {band}" for band, n in summary["failures"].items() if n]:
        lines.append(f"Failures to acquire, left out of these figures: {', '.join(failed)}.")
    if copies := summary["copied_probes"]:
        lines.append(f"Probes that copy enrolled images, which flatters accuracy: {copies:,}.")
    if summary["unfinished"]:
        lines.append(
            f"Unfinished: {summary['unfinished']:,} of {plural(summary['cells'], 'cell')}. "
            "Run the same command again to finish them."
        )
    return lines + [f"{SYNTHETIC}."] * summary["synthetic"]


def _has_choice(summary: Summary) -> bool:
    return any(len(values) > 1 for values in summary["grid"].values())


def _sweep_table(summary: Summary) -> TextTable:
    rows = []
    for row in summary["rows"]:
        cells = {"fixed": row["paper"], "best *": row["best"] if _has_choice(summary) else None}
        for name, cell in cells.items():
            if cell:
                sizes = [str(cell[axis]) for axis in summary["grid"]]
                figures = accuracy_and_errors(cell | {"probes": row["probes"]}, summary)
                rows.append([row["band"], str(row["train"]), name, *sizes, *figures])
    caption = "Rank-1 accuracy at the cell nearest to the paper's (fixed)"
    caption += (
        ", and at the best cell, which was chosen on the probes." if _has_choice(summary) else "."
    )
    header = ["band", "train", "cell", "N", "m", "L", "accuracy %", "errors"]
    return TextTable(header, rows, 3, caption)


def _evaluation_table(summary: Summary) -> TextTable:
    tuned = ["N", "m"] if summary["parameters"].get("tune") else []
    rows = [
        [
            *(str(row[name]) for name in ("method", "band", "train")),
            *accuracy_and_errors(row, summary),
            interval(row["accuracy_interval"]),
            percent(row["eer"], 3),
            *(chosen_sizes(row[name]) for name in tuned),
        ]
        for row in summary["rows"]
    ]
    return TextTable(
        ["method", "band", "train", "accuracy %", "errors", "95% interval", "EER %", *tuned],
        rows,
        3,
    )


def accuracy_and_errors(row: dict[str, Any], summary: Summary) -> list[str]:
    if not row["repeats"]:
        return ["unfinished", NOTHING]
    accuracy = mean_and_deviation(row["accuracy"], row["deviation"])
    if row["repeats"] < summary["repeats"]:
        accuracy += f" ({row['repeats']} of {summary['repeats']} repeats)"
    return [accuracy, f"{count(row['errors'])} of {count(row['probes'])}"]


def chosen_sizes(chosen: int | list[int] | None) -> str:
    return ",".join(map(str, chosen)) if isinstance(chosen, list) else str(chosen or NOTHING)
