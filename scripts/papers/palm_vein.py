"""The experiment of Micheletto et al. (2018): five systems on each band, and their bar chart.

    python scripts/papers/palm_vein.py SOURCE OUT_DIR [--roi]

SOURCE is your copy of PolyU or CASIA: a folder, a zip or a data set. Add --roi for whole hands.
A second run with the same OUT_DIR reuses finished work.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import experiment
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import rsmdask
from rsmdask.data.sources import read_source
from rsmdask.methods import load_methods
from rsmdask.report import ExportFolder

GRID = {"N": [10, 20, 30, 40], "m": [5, 10, 15, 20]}  # the paper's K and J
L, TRAIN = 50, 2
CHART = "palm-vein.png"
ON_PROBES, TUNED = "best cell, chosen on the probes", "tuned on the training samples"


class System(NamedTuple):
    name: str
    method: str
    colour: str


SYSTEMS = (
    System("LBP", "lbp", "#56b4e9"),
    System("BSIF", "bsif", "#e69f00"),
    System("RSM on LBP", "rsm-lbp", "#0072b2"),
    System("RSM on BSIF", "rsm-bsif", "#d55e00"),
    System("RSM on pixels", "rsm", "#009e73"),
)


class Bar(NamedTuple):
    """Rank-1 accuracy in %, over repeats. ``choice`` says where N and m came from, if anywhere."""

    band: str
    system: System
    mean: float
    deviation: float
    choice: str = ""
    cell: str = ""

    @classmethod
    def of(cls, system: System, result: xr.Dataset, choice: str = "") -> "Bar":
        percent = 100 * result.accuracy
        cell = f"N={int(result.N.max())}, m={int(result.m.max())}" if choice else ""
        band = str(result.band.item())
        return cls(band, system, float(percent.mean()), float(percent.std()), choice, cell)


def roi_size(args: argparse.Namespace) -> int:
    if args.roi_size is not None:
        return args.roi_size
    layout = read_source(args.source, pattern=args.pattern, roi=True).layout if args.roi else ""
    return 236 if layout.startswith("CASIA") else 128


def options_of(system: System, dataset: xr.Dataset, args: argparse.Namespace) -> dict[str, Any]:
    if system.method.endswith("lbp"):
        papers = 7 if dataset.attrs.get("layout", "").startswith("CASIA") else 4
        return {"lbp_radius": papers if args.lbp_radius is None else args.lbp_radius}
    if system.method.endswith("bsif"):
        return {"filters": args.filters}
    return {"size": 128, "equalize": True}


def measure(system: System, dataset: xr.Dataset, args: argparse.Namespace) -> Iterator[Bar]:
    method, is_rsm = system.method, system.method.startswith("rsm")
    shared = options_of(system, dataset, args) | {
        "train": TRAIN,
        "repeats": args.repeats,
        "seed": args.seed,
        "band": args.band,
        "drop_short": args.drop_short,
    }
    if is_rsm:
        shared["L"] = L
        out = args.out / f"{method}-grid.zarr"
        cube = rsmdask.sweep(dataset, method=method, out=out, **GRID, **shared)
        for band in cube.band.values:
            cells = cube.sel(band=band, train=TRAIN, L=L)
            yield Bar.of(system, cells.isel(cells.accuracy.mean("repeat").argmax(...)), ON_PROBES)
    if method == "rsm":  # its own N and m suit 32x32, so tuning starts from the paper's example
        shared |= {"N": 40, "m": 20}
    table = rsmdask.evaluate(
        dataset, method, tune=is_rsm, out=args.out / f"{method}.zarr", **shared
    )
    for band in table.band.values:
        yield Bar.of(system, table.sel(band=band), TUNED if is_rsm else "")


def draw_band(axes: Axes, bars: list[Bar], bottom: float) -> None:
    for bar in bars:
        place = SYSTEMS.index(bar.system) + {ON_PROBES: -0.22, TUNED: 0.22, "": 0}[bar.choice]
        colour = bar.system.colour
        look = (
            {"facecolor": "white", "hatch": "////"}
            if bar.choice == ON_PROBES
            else {"facecolor": colour}
        )
        drawn = axes.bar(place, bar.mean, 0.4, yerr=bar.deviation or None, edgecolor=colour, **look)
        cell = bar.cell.replace(", ", "\n")
        axes.bar_label(drawn, [f"{cell}\n{bar.mean:.2f}"], padding=2, fontsize=8)
    axes.set_xticks(range(len(SYSTEMS)), [system.name for system in SYSTEMS], fontsize=9)
    axes.set_ylim(bottom, 100 + 0.2 * (100 - bottom))
    axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= 100])
    axes.set_ylabel(f"Rank-1 accuracy (%), from {bottom}")
    axes.set_title(bars[0].band, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["left"].set_bounds(bottom, 100)


def chart(bars: list[Bar], title: str) -> Figure:
    bands = list(dict.fromkeys(bar.band for bar in bars))
    across = min(2, len(bands))
    down = math.ceil(len(bands) / across)
    figure = Figure(figsize=(7.5 * across, 3.6 * down + 0.9), layout="constrained")
    lowest = min(bar.mean - bar.deviation for bar in bars)
    bottom = max(0, math.floor(lowest - max(0.5, (100 - lowest) / 4)))
    for place, band in enumerate(bands, 1):
        draw_band(
            figure.add_subplot(down, across, place), [b for b in bars if b.band == band], bottom
        )
    keys = [
        Patch(facecolor="white", edgecolor="grey", hatch="////", label=ON_PROBES),
        Patch(color="grey", label=f"{TUNED}, or plain 1-NN"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(title, parse_math=False, fontsize=11)
    return figure


def repeat_paper(args: argparse.Namespace) -> None:
    folder = ExportFolder.at(args.out, [CHART])
    # Refuse a bad bank or radius before the long work.
    load_methods(["lbp", "bsif"], {"filters": args.filters, "lbp_radius": args.lbp_radius})
    with experiment.on_cluster(args):
        cutting = {"pattern": args.pattern, "roi": args.roi, "roi_size": roi_size(args)}
        dataset = experiment.load(args.source, args.out / "data.zarr", **cutting)
        bars = [bar for system in SYSTEMS for bar in measure(system, dataset, args)]

    bands = dataset.band.values.tolist()
    for bar in sorted(bars, key=lambda bar: bands.index(bar.band)):
        spread = f"± {bar.deviation:.2f}  {bar.cell:<11} {bar.choice}" if bar.choice else ""
        print(f"{bar.band:<6} {bar.system.name:<14} {bar.mean:6.2f} {spread}".rstrip())
    name = dataset.attrs.get("source") or Path(args.source).name
    if "failure" in dataset and (failed := int((dataset.failure != "").sum())):
        name += f" (less {failed:,} unusable images)"
    title = f"{name}\ntrain={TRAIN}, L={L}; mean and standard deviation of {args.repeats} repeats"
    (path,) = folder.write({CHART: partial(experiment.figure_file, chart(bars, title), "png")})
    print(f"The chart is {path}.", file=sys.stderr)


def main() -> None:
    parser = experiment.new_parser(__doc__)
    add = parser.add_argument
    add("source", metavar="SOURCE")
    add("out", metavar="OUT_DIR", type=Path)
    add("--roi", action="store_true", help="cut ROIs from whole hands")
    add("--roi-size", type=int, help="default: 236 for CASIA, otherwise 128")
    add("--lbp-radius", type=float, help="default: 7 for CASIA, otherwise 4")
    add("--filters", metavar="FILE.mat", help="a BSIF bank; default: learn one")
    add("--pattern", help="how the files are named, as for `rsmdask ingest`")
    add("--band", type=lambda names: names.split(","), help="default: all")
    add("--drop-short", action="store_true", help="leave out palms with too few samples")
    add("--repeats", type=int, default=10)
    add("--seed", type=int, default=0)
    experiment.run(repeat_paper, parser.parse_args())


if __name__ == "__main__":
    main()
