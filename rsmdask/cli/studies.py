"""The commands that measure accuracy."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rsmdask
from rsmdask.cli.common import Cluster, Json, Scheduler, Workers, print_json, running
from rsmdask.cli.grid import parse_grid, parse_list, parse_options
from rsmdask.errors import InputError
from rsmdask.methods.built_in import BUILT_IN

if TYPE_CHECKING:
    import xarray as xr

_GRID = "GRID"
_OWN = "Default: the method's own"
_RSM_FAMILY = ", ".join(name for name in BUILT_IN if name.startswith("rsm"))

_Data = Annotated[
    str, typer.Argument(metavar="DATA.zarr", help="A data set: a path or an s3:// URL.")
]
_Out = Annotated[
    str,
    typer.Argument(metavar="OUT.zarr", help="The result. Work that is already there is reused."),
]
_Train = Annotated[str, typer.Option(metavar=_GRID, help="Samples of each palm to enrol.")]
_Repeats = Annotated[int, typer.Option(help="Random draws to run.")]
_Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
_Band = Annotated[str | None, typer.Option(metavar="LIST", help="Bands to use. Default: all.")]
_Size = Annotated[int | None, typer.Option(help=f"Shrink ROIs to this side. {_OWN}; 32 for rsm.")]
_Equalize = Annotated[
    bool | None, typer.Option(help=f"Equalise each ROI's histogram first. {_OWN}.")
]
_Protocol = Annotated[str, typer.Option(help="first, session, random or unseen.")]
_DropShort = Annotated[
    bool, typer.Option("--drop-short", help="Leave out palms with fewer samples than train.")
]
_LbpRadius = Annotated[float | None, typer.Option(help="LBP's radius in pixels. Default: 4.")]
_Filters = Annotated[
    str | None, typer.Option(metavar="FILE.mat", help="A BSIF bank. Default: learned by ICA.")
]
_Blocks = Annotated[int | None, typer.Option(help="LBP and BSIF blocks on each side. Default: 4.")]
_Option = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="Any option of a method, as shift=1. Repeatable."),
]
_Profile = Annotated[
    str | None, typer.Option(metavar="FILE.html", help="Save Dask's performance report.")
]


def sweep(
    context: typer.Context,
    data: _Data,
    out: _Out,
    N: Annotated[
        str | None,
        typer.Option("-N", "--N", metavar=_GRID, help=f"Subspace sizes. {_OWN}; 8 for rsm."),
    ] = None,
    m: Annotated[
        str | None,
        typer.Option("-m", "--m", metavar=_GRID, help=f"2DLDA directions. {_OWN}; 10 for rsm."),
    ] = None,
    L: Annotated[
        str | None,
        typer.Option(
            "-L", "--L", metavar=_GRID, help=f"Numbers of subspaces. {_OWN}; 500 for rsm."
        ),
    ] = None,
    train: _Train = "2",
    repeats: _Repeats = 10,
    seed: _Seed = 0,
    method: Annotated[str, typer.Option(help=f"One of {_RSM_FAMILY}.")] = "rsm",
    band: _Band = None,
    size: _Size = None,
    equalize: _Equalize = None,
    protocol: _Protocol = "first",
    drop_short: _DropShort = False,
    lbp_radius: _LbpRadius = None,
    filters: _Filters = None,
    grid: _Blocks = None,
    option: _Option = None,
    figures: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where to draw. Default: OUT-figures.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print tasks, memory and time; store nothing.")
    ] = False,
    profile: _Profile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Measure accuracy over a grid of N, m and L.

    A GRID is a number, a list (2,4,6) or an inclusive range (2:30:2).
    """
    if not dry_run:
        on_cluster = running(workers, scheduler, cluster, dashboard=True, profile=profile)
    from rsmdask.evaluation.study import Study
    from rsmdask.evaluation.sweep import Sweep
    from rsmdask.report.figures import check_sweep_figures, save_sweep_figures

    sizes: Any = {name: parse_grid(f"-{name}", context.params[name]) for name in ("N", "m", "L")}
    study = Study.of(parse_grid("--train", train), repeats, seed, protocol, drop_short)
    options = _method_options(context)
    arguments = (rsmdask.open_dataset(data), parse_list(band), study, method, sizes, options, out)
    if dry_run:
        _print_estimate(arguments, workers, scheduler, cluster, as_json)
        return
    figures = figures or out.rstrip("/").removesuffix(".zarr") + "-figures"
    check_sweep_figures(figures)
    with _resumable(out), on_cluster:
        cube = Sweep(*arguments).run()
    print_result(cube, as_json, figures=save_sweep_figures(cube, figures))


def evaluate(
    context: typer.Context,
    data: _Data,
    out: _Out,
    methods: Annotated[
        str,
        typer.Option(
            "--method",
            "--methods",
            metavar="LIST",
            help=f"Any of {', '.join(BUILT_IN)}; or module:Class.",
        ),
    ] = "rsm",
    N: Annotated[
        int | None, typer.Option("-N", "--N", help=f"Subspace size. {_OWN}; 8 for rsm.")
    ] = None,
    m: Annotated[
        int | None, typer.Option("-m", "--m", help=f"2DLDA directions. {_OWN}; 10 for rsm.")
    ] = None,
    L: Annotated[
        int | None, typer.Option("-L", "--L", help=f"Number of subspaces. {_OWN}; 500 for rsm.")
    ] = None,
    train: _Train = "2",
    repeats: _Repeats = 10,
    seed: _Seed = 0,
    band: _Band = None,
    size: _Size = None,
    equalize: _Equalize = None,
    protocol: _Protocol = "first",
    drop_short: _DropShort = False,
    tune: Annotated[
        bool, typer.Option("--tune", help="Choose N and m on the training samples.")
    ] = False,
    fuse: Annotated[
        bool, typer.Option("--fuse", help="Make one decision from all the bands.")
    ] = False,
    fit_on: Annotated[
        str | None, typer.Option(metavar="OTHER.zarr", help="Learn from this data set instead.")
    ] = None,
    keep_scores: Annotated[
        bool, typer.Option("--keep-scores", help="Keep the first repeat's scores, for export.")
    ] = False,
    lbp_radius: _LbpRadius = None,
    filters: _Filters = None,
    grid: _Blocks = None,
    option: _Option = None,
    profile: _Profile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Compare methods on the same splits, and keep each probe's prediction."""
    with _resumable(out), running(workers, scheduler, cluster, dashboard=True, profile=profile):
        table = rsmdask.evaluate(
            rsmdask.open_dataset(data),
            parse_list(methods) or [],
            N=N,
            m=m,
            L=L,
            train=parse_grid("--train", train) or [],
            repeats=repeats,
            seed=seed,
            band=parse_list(band),
            protocol=protocol,
            drop_short=drop_short,
            tune=tune,
            fuse=fuse,
            fit_on=None if fit_on is None else rsmdask.open_dataset(fit_on),
            keep_scores=keep_scores,
            out=out,
            **_method_options(context),
        )
    print_result(table, as_json)


def print_result(result: "xr.Dataset", as_json: bool, **files: list[str]) -> None:
    from rsmdask.report.summary import summarise, summary_text

    if as_json:
        print_json(summarise(result) | files)
        return
    print(summary_text(result))
    for kind, paths in files.items():
        print(f"{kind.capitalize()}: {', '.join(paths)}")


def _method_options(context: typer.Context) -> dict[str, Any]:
    given, others = context.params, parse_options(context.params["option"])
    if taken := others.keys() & {*given, "dataset", "method", "methods"}:
        raise InputError(f"{min(taken)} is not for --option. See --help for its own flag.")
    flagged = ("size", "equalize", "lbp_radius", "grid", "filters")
    return {name: given[name] for name in flagged} | others


@contextlib.contextmanager
def _resumable(out: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(
            f"Stopped. Any finished work is kept in {out}: run the same command to resume.",
            file=sys.stderr,
        )
        raise


def _print_estimate(
    arguments: tuple[Any, ...],
    workers: int | None,
    scheduler: str | None,
    cluster: str | None,
    as_json: bool,
) -> None:
    from rsmdask.evaluation.estimate import estimate
    from rsmdask.evaluation.sweep import Sweep
    from rsmdask.runtime.clusters import expected_slots
    from rsmdask.runtime.progress import clock, show_progress
    from rsmdask.runtime.settings import choose_settings

    slots = expected_slots(choose_settings(workers, scheduler, cluster))
    with show_progress():
        found = estimate(Sweep(*arguments), slots)
    if as_json:
        print_json(vars(found))
        return
    print(f"Cells   {found.cells:,}, with {found.stored:.0%} of their work already stored")
    print(f"Tasks   {found.tasks:,}, of which {found.searches:,} search and vote")
    print(f"Memory  about {found.worker_bytes / 1e9:.1f} GB for each worker")
    print(
        f"Time    about {clock(found.seconds)} on {slots} workers: "
        f"{clock(found.core_seconds)} of one core like this machine's"
    )
