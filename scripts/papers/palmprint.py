"""Rida et al. (2018): tables 6 to 9 and figures 3 to 6, with the published figures beside ours.

    python scripts/papers/palmprint.py OUT_DIR [--multispectral SET] [--polyu SET] [--2d SET]

Give whichever of the paper's sets you have, each as a folder, a zip or a data set of ROIs.
A second run with the same OUT_DIR reuses finished work.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import experiment
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import rsmdask
from rsmdask.methods import RSM
from rsmdask.report import ExportFolder, TextTable, as_csv, latex_tables, leaders, summarise

# Rank-1 %, at train=2, 4 and 6 (tables 6, 7 and 8), and seconds for each probe (table 9).
PUBLISHED = """
            Red               Green             Blue              NIR               PolyU             2D                seconds
pca         85.72,91.05,91.60 56.88,64.23,62.10 92.44,94.33,94.10 88.48,90.55,90.60 96.46,98.66,99.33 53.81,60.14,59.77 -
2dpca       85.72,91.05,91.67 56.92,64.25,62.40 92.68,94.53,94.37 88.70,91.38,90.60 96.52,98.71,99.33 53.92,60.17,59.75 -
lda         91.54,95.63,96.83 88.24,92.45,94.80 93.72,97.45,95.00 97.60,98.73,95.60 94.79,99.05,99.60 77.72,86.23,87.00 -
2dlda       96.52,97.48,97.60 91.70,95.55,94.60 96.38,97.63,97.50 96.38,97.53,97.93 98.00,99.07,99.67 75.42,75.81,74.45 -
2dlpp       86.94,93.97,95.27 41.58,52.90,49.07 91.96,95.17,95.07 92.02,94.65,94.37 95.12,98.71,99.33 70.90,76.28,74.58 -
lrc         95.54,97.38,98.00 93.02,95.60,96.27 95.50,96.93,97.10 95.46,97.80,98.10 96.79,99.02,99.47 91.21,94.25,94.30 -
src         95.78,95.68,95.13 94.26,94.40,93.60 95.94,96.18,95.30 93.98,93.95,93.33 95.52,97.01,97.86 90.22,91.08,90.41 -
compcode    98.18,98.95,99.20 97.86,98.78,98.93 97.76,98.70,98.93 98.54,99.15,99.13 97.00,98.27,99.92 -                 0.08
ordinal     97.80,98.82,98.93 97.02,98.17,98.37 97.08,98.20,98.43 97.96,99.00,98.90 96.79,97.86,99.87 -                 0.90
fusioncode  97.62,98.27,98.53 96.64,97.80,97.87 96.82,97.85,97.97 97.28,98.47,98.47 94.89,96.47,99.92 -                 0.20
palmcode    96.12,97.85,97.93 91.58,93.85,94.03 93.50,95.92,96.57 95.88,97.67,97.57 86.48,88.60,99.80 -                 0.20
bocv        97.76,98.52,98.37 97.12,98.05,98.20 97.42,98.07,98.17 96.56,98.05,98.20 94.64,96.10,99.92 -                 0.90
ebocv       97.72,98.55,98.50 97.52,98.35,98.43 97.98,98.70,98.77 96.30,98.00,98.10 95.76,96.76,99.87 -                 2.10
rloc        96.26,98.11,98.35 95.60,97.24,97.78 96.53,97.87,98.68 96.50,97.99,98.13 94.66,96.28,99.80 -                 3.70
hoc         98.40,99.08,99.07 98.16,98.68,98.97 98.06,98.75,98.97 98.54,99.10,99.14 98.01,99.08,98.99 -                 0.15
doc         98.70,99.17,99.23 98.16,98.85,99.10 98.18,98.82,99.10 98.94,99.35,99.40 98.43,99.23,99.23 -                 3.50
rsm         98.94,99.22,99.23 98.21,98.90,98.95 98.30,99.10,99.02 98.71,99.37,99.54 99.18,99.96,99.94 92.25,94.50,94.64 0.06
"""  # noqa: E501
COLUMNS, *_ROWS = map(str.split, PUBLISHED.strip().splitlines())
PAPER = {method: dict(zip(COLUMNS, cells, strict=True)) for method, *cells in _ROWS}
TABLES = {2: 6, 4: 7, 6: 8}  # by train
SETS = {"multispectral": (500, 6000), "PolyU": (374, 3740), "2D": (400, 8000)}  # palms, samples
FIGURES = {"N": 3, "L": 4, "m": 5}
GRID = {"N": range(2, 31, 2), "m": range(2, 31, 2), "L": range(20, 501, 20)}
FIXED = {"N": 8, "m": 10, "L": 500}
TIMED_PROBES = 500
SYNTHETIC = "Synthetic palms: no evidence of accuracy on real ones."

Rows = dict[tuple[str, int, str], dict[str, Any]]  # by the paper's column, train and method


def published(method: str, column: str, train: int) -> float | None:
    figures = PAPER.get(method, {}).get(column, "-")
    if figures == "-" or train not in TABLES:
        return None
    return float(figures.split(",")[list(TABLES).index(train)]) / 100


def percent(mean: float | None, deviation: float | None = None) -> str:
    spread = f" ± {100 * deviation:.2f}" if deviation else ""
    return "-" if mean is None else f"{100 * mean:.2f}{spread}"


def accuracy_table(rows: Rows, train: int) -> TextTable:
    """As in the paper, the mean leaves out 2D."""
    columns, _, methods = (list(dict.fromkeys(axis)) for axis in zip(*rows, strict=True))
    figures = {
        column: [
            (rows[column, train, m]["accuracy"], rows[column, train, m]["deviation"])
            for m in methods
        ]
        for column in columns
    }
    theirs = {column: [published(m, column, train) for m in methods] for column in columns}
    if len(averaged := [column for column in columns if column != "2D"]) > 1:
        ours = np.mean([[mean for mean, _ in figures[column]] for column in averaged], axis=0)
        figures["mean"] = [(mean, None) for mean in ours]
        by_method = zip(*(theirs[column] for column in averaged), strict=True)
        theirs["mean"] = [None if None in each else np.mean(each) for each in by_method]

    header, printed, values = ["method"], [methods], []
    for column, cells in figures.items():
        header += [column, "paper"]
        printed += [[percent(*c) for c in cells], list(map(percent, theirs[column]))]
        values += [[mean for mean, _ in cells], theirs[column]]
    number = f"Table {TABLES[train]}: " if train in TABLES else ""
    caption = f"{number}Rank-1 accuracy (%) with train={train}."
    lines = list(map(list, zip(*printed, strict=True)))
    return TextTable(header, lines, 1, caption, leaders(values))


def time_table(rows: Rows) -> TextTable:
    column, train, _ = next(iter(rows))
    lines = [
        [method, f"{1000 * row['seconds_per_probe']:.3g}", f"{1000 * float(seconds):.0f}"]
        for (*split, method), row in rows.items()
        if split == [column, train]
        and (seconds := PAPER.get(method, {}).get("seconds", "-")) != "-"
    ]
    caption = (
        f"Table 9: Milliseconds for each probe on {column} with train={train}. Ours are of one "
        "core here, in batches; the paper's are of MATLAB on a 3.2 GHz Core i5."
    )
    return TextTable(["method", "ours", "paper"], lines, 1, caption)


def accuracy_figure(cube: xr.Dataset, axis: str) -> Figure:
    """The paper prints no values for these."""
    figure = Figure((4 * cube.sizes["band"], 3.2), layout="constrained")
    for place, band in enumerate(cube.band.values, 1):
        axes = figure.add_subplot(1, cube.sizes["band"], place)
        for train in cube.train.values:
            accuracy = cube.accuracy.sel(band=band, train=train).mean("repeat").values.ravel()
            axes.plot(GRID[axis], 100 * accuracy, marker=".", label=f"train={train}")
        axes.set(xlabel=axis, ylabel="Rank-1 accuracy (%)")
        axes.set_ylim(top=min(axes.get_ylim()[1], 100.1))
        axes.set_title(band, parse_math=False)
    axes.legend(frameon=False)
    return figure


def time_figure(dataset: xr.Dataset, table: xr.Dataset) -> Figure:
    """A sweep shares work between its cells, so here each size is fitted and timed by itself."""
    split, images = table.isel(band=0, train=0, repeat=0), dataset.image.isel(band=0)
    enrolled, timed = split.is_enrolled.values, np.flatnonzero(split.is_probe.values)[:TIMED_PROBES]
    gallery, probes = (RSM().prepare(images[side].values) for side in (enrolled, timed))

    def microseconds(sizes: dict[str, int]) -> float:
        classifier = rsmdask.RSMClassifier(**sizes, n_jobs=1).fit(gallery, split.palm[enrolled])
        runs = []
        for _ in range(2 if sizes["L"] > 1 else 5):  # the first may compile
            started = time.process_time()
            classifier.votes(probes)
            runs.append(time.process_time() - started)
        return 1e6 * min(runs) / len(probes)

    figure = Figure((12, 3.2), layout="constrained")
    for axes, (axis, values) in zip(figure.subplots(1, 3), GRID.items(), strict=True):
        held = {other: value for other, value in (FIXED | {"L": 1}).items() if other != axis}
        axes.plot(values, [microseconds(held | {axis: value}) for value in values], marker=".")
        title = ", ".join(f"{other}={value}" for other, value in held.items())
        axes.set(xlabel=axis, ylabel="Microseconds for each probe", ylim=(0, None), title=title)
    return figure


def table_files(rows: Rows, tables: list[TextTable], remarks: list[str]) -> dict[str, Any]:
    marks = " The best is bold and the second best underlined."
    marked = [replace(one, caption=one.caption + marks * bool(one.places)) for one in tables]
    header = ["set", "train", "method", "accuracy", "deviation", "paper", "seconds_per_probe"]
    lines = [
        [*at, row["accuracy"], row["deviation"], published(at[2], *at[:2]), row[header[-1]]]
        for at, row in rows.items()
    ]
    latex = partial(latex_tables, marked, remarks)
    return {"tables.tex": latex, "tables.csv": partial(as_csv, [header, *lines])}


def repeat_paper(args: argparse.Namespace) -> None:
    sources = {name: source for name in SETS if (source := getattr(args, name))}
    stems = [f"figure-{number}-{name}" for name in sources for number in FIGURES.values()]
    names = [f"{stem}.{kind}" for stem in [*stems, "figure-6"] for kind in ("png", "pdf")]
    folder = ExportFolder.at(args.out, ["tables.tex", "tables.csv", *names])
    study, tune = {"train": args.train, "repeats": args.repeats}, args.tune and "rsm" in args.method
    rows, figures, remarks = {}, {}, []
    with experiment.on_cluster(args):
        datasets = {n: experiment.load(s, args.out / f"{n}-data.zarr") for n, s in sources.items()}
        for name, dataset in datasets.items():
            if name != "multispectral" and dataset.sizes["band"] > 1:
                raise rsmdask.InputError(f"{name} has one band. Give this set as --multispectral.")
        for name, dataset in datasets.items():
            out = args.out / f"{name}.zarr"
            table = rsmdask.evaluate(dataset, args.method, **study, tune=tune, out=out)
            rsmdask.write_report(table, args.out / f"{name}.html")
            summary = summarise(table)
            for row in summary["rows"]:
                column = row["band"] if name == "multispectral" else name
                rows[column, row["train"], row["method"]] = row
            if (extent := (len(set(dataset.palm.values)), dataset.sizes["sample"])) != SETS[name]:
                sizes = "{} palms and {} samples, the paper's {} and {}"
                remarks.append(f"This {name} set has {sizes.format(*extent, *SETS[name])}.")
            if failed := sum(summary["failures"].values()):
                remarks.append(f"{failed:,} unusable images of the {name} set are left out.")
            remarks += [SYNTHETIC] * (summary["synthetic"] and SYNTHETIC not in remarks)
            for axis in ("m", "L", "N") if args.figures else ():  # one store, so they share work
                out = args.out / f"{name}-sweep.zarr"
                cube = rsmdask.sweep(dataset, **FIXED | {axis: GRID[axis]}, **study, out=out)
                figures[f"figure-{FIGURES[axis]}-{name}"] = accuracy_figure(cube, axis)
    if args.figures:  # on the last set, once the workers are gone
        figures["figure-6"] = time_figure(dataset, table)

    tables = [*(accuracy_table(rows, train) for train in args.train), time_table(rows)]
    files = table_files(rows, tables, remarks)
    for stem, figure in figures.items():
        figure.suptitle(SYNTHETIC if SYNTHETIC in remarks else "", fontsize=9)
        files |= {f"{stem}.{k}": partial(experiment.figure_file, figure, k) for k in ("png", "pdf")}
    folder.write(files)
    for one in tables:
        print(one.caption, *one.lines(), "", sep="\n")
    print(*remarks, f"The tables, figures and reports are in {args.out}.", sep="\n")


def main() -> None:
    parser = experiment.new_parser(__doc__)
    add = parser.add_argument
    add("out", metavar="OUT_DIR", type=Path)
    for name, (palms, _) in SETS.items():
        add(f"--{name.lower()}", dest=name, metavar="SET", help=f"the set of {palms} palms")
    add("--method", type=lambda text: text.split(","), default=[*PAPER], help="default: all 17")
    add("--train", type=lambda text: [*map(int, text.split(","))], default=[*TABLES])
    add("--repeats", type=int, default=10)
    add("--no-tune", dest="tune", action="store_false", help="keep N=8 and m=10")
    add("--no-figures", dest="figures", action="store_false", help="make the tables alone")
    args = parser.parse_args()
    if not any(getattr(args, name) for name in SETS):
        parser.error("give at least one of --multispectral, --polyu and --2d")
    experiment.run(repeat_paper, args)


if __name__ == "__main__":
    main()
