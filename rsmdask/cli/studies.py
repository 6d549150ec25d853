"""The commands that measure accuracy. Each flag is the keyword of the same name in Python."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rsmdask
import rsmdask.report
from rsmdask import runtime, storage
from rsmdask.cli.common import Cluster, Json, Scheduler, Workers, print_json, running
from rsmdask.cli.grid import parse_grid, parse_options, parse_values
from rsmdask.errors import InputError
from rsmdask.methods.built_in import BUILT_IN
from rsmdask.methods.notation import parse_assignments, split_list

if TYPE_CHECKING:
    import xarray as xr

_GRID = "GRID"
_OWN = "Default: the method's own"
_METHODS = f"{', '.join(BUILT_IN)}, embeddings(file=F), scores(file=F) or module:Class"
_METHOD_FLAGS = ("N", "m", "L", "size", "equalize", "lbp_radius", "filters", "grid")
_NOT_KEYWORDS = (
    *("data", "option", "vary", "figures", "dry_run", "profile"),
    *("workers", "scheduler", "cluster", "as_json"),
)

_Data = Annotated[
    list[str],
    typer.Argument(metavar="DATA.zarr...", help="One or more data sets: paths or s3:// URLs."),
]
_Out = Annotated[
    str,
    typer.Argument(metavar="OUT.zarr", help="The result. Work that is already there is reused."),
]
_Train = Annotated[
    str | None,
    typer.Option(
        metavar=_GRID,
        help="Samples of each palm to enrol, or all for a whole capture session or train list. "
        "Default: 2, or all for a fixed split.",
    ),
]
_Repeats = Annotated[int, typer.Option(help="Random draws to run.")]
_Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
_Band = Annotated[str | None, typer.Option(metavar="LIST", help="Bands to use. Default: all.")]
_ProbeBand = Annotated[
    str | None, typer.Option(metavar="LIST", help="Probe each enrolled band with each of these.")
]
_Equalize = Annotated[
    bool | None, typer.Option(help=f"Equalise each ROI's histogram first. {_OWN}.")
]
_Protocol = Annotated[
    str | None,
    typer.Option(
        help="first, session, random, unseen, given or all-pairs. "
        "Default: given for a fixed split, or else first."
    ),
]
_DropShort = Annotated[
    bool, typer.Option("--drop-short", help="Leave out palms with fewer samples than train.")
]
_FitOn = Annotated[
    list[str] | None,
    typer.Option(metavar="OTHER.zarr", help="Learn from this data set instead. Repeatable."),
]
_LbpRadius = Annotated[float | None, typer.Option(help="LBP's radius in pixels. Default: 4.")]
_Filters = Annotated[
    str | None, typer.Option(metavar="FILE.mat", help="A BSIF bank. Default: learned by ICA.")
]
_Blocks = Annotated[int | None, typer.Option(help="LBP and BSIF blocks on each side. Default: 4.")]
_Option = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE",
        help="Any option of a method or change to the probes, as shift=1. Repeatable.",
    ),
]
_Profile = Annotated[
    str | None, typer.Option(metavar="FILE.html", help="Save Dask's performance report.")
]


def sweep(
    context: typer.Context,
    data: _Data,
    out: _Out,
    method: Annotated[
        str, typer.Option(help=f"One of {_METHODS}, with any options as in rsm(size=48).")
    ] = "rsm",
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=GRID",
            help="An axis: any option of the method, as shift=0:4, or a change to the probes, as "
            "probe_rotate=0,10,20. Repeatable.",
        ),
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="LIST", help="Figures to keep beside accuracy, as eer.")
    ] = None,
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
    train: _Train = None,
    repeats: _Repeats = 10,
    seed: _Seed = 0,
    band: _Band = None,
    probe_band: _ProbeBand = None,
    size: Annotated[
        str | None,
        typer.Option(metavar=_GRID, help=f"Shrink ROIs to this side. {_OWN}; 32 for rsm."),
    ] = None,
    equalize: _Equalize = None,
    protocol: _Protocol = None,
    drop_short: _DropShort = False,
    fit_on: _FitOn = None,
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
    """Measure one method over a grid of its options.

    A GRID is a value, a list (2,4,6) or an inclusive range (2:30:2).
    """
    flags = dict(context.params)
    flags |= {name: parse_grid(f"-{name}", flags[name]) for name in ("N", "m", "L")}
    if sizes := parse_grid("--size", size):
        flags["size"] = sizes if len(sizes) > 1 else sizes[0]
    if dry_run:
        slots = runtime.expected_slots(runtime.choose_settings(workers, scheduler, cluster))
        with runtime.show_progress():
            estimate = rsmdask.estimate_sweep(workers=slots, **_keywords(flags))
        _print_estimate(vars(estimate), as_json)
        return
    on_cluster = running(workers, scheduler, cluster, dashboard=True, profile=profile)
    keywords, figures = _keywords(flags), figures or _figures_beside(out)
    rsmdask.report.check_sweep_figures(figures)
    with _resumable(out), rsmdask.report.showing(out), on_cluster:
        cube = rsmdask.sweep(**keywords)
    print_result(cube, as_json, figures=rsmdask.report.save_sweep_figures(cube, figures))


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
            help=f"Any of {_METHODS}, with any options as in rsm(N=4).",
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
    train: _Train = None,
    repeats: _Repeats = 10,
    seed: _Seed = 0,
    band: _Band = None,
    probe_band: _ProbeBand = None,
    size: Annotated[
        int | None, typer.Option(help=f"Shrink ROIs to this side. {_OWN}; 32 for rsm.")
    ] = None,
    equalize: _Equalize = None,
    protocol: _Protocol = None,
    drop_short: _DropShort = False,
    tune: Annotated[
        bool,
        typer.Option(
            "--tune", help="Choose N and m, or what --vary lists, on the training samples."
        ),
    ] = False,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=GRID",
            help="The values for --tune to try, as shift=0:4, or a change to the probes as an "
            "axis, as probe_rotate=0,10,20. Repeatable.",
        ),
    ] = None,
    fuse: Annotated[
        bool, typer.Option("--fuse", help="Make one decision from all the bands.")
    ] = False,
    fit_on: _FitOn = None,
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
    on_cluster = running(workers, scheduler, cluster, dashboard=True, profile=profile)
    keywords = _keywords(context.params)
    with _resumable(out), rsmdask.report.showing(out), on_cluster:
        table = rsmdask.evaluate(**keywords)
    print_result(table, as_json)


def print_result(result: "xr.Dataset", as_json: bool, **files: list[str]) -> None:
    if as_json:
        print_json(rsmdask.report.summarise(result) | files)
        return
    print(rsmdask.report.summary_text(result))
    for kind, paths in files.items():
        print(f"{kind.capitalize()}: {', '.join(paths)}")


def _keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `rsmdask.sweep` or `rsmdask.evaluate`."""
    keywords = {name: value for name, value in flags.items() if name not in _NOT_KEYWORDS}
    keywords["train"] = parse_grid("--train", flags["train"], "all")
    for name in ("band", "probe_band"):
        keywords[name] = None if flags[name] is None else split_list(flags[name])
    keywords |= _options(flags)
    opened = {
        path: rsmdask.open_dataset(path) for path in {*flags["data"], *(flags["fit_on"] or ())}
    }
    return keywords | {
        "dataset": _one_or_by_name(flags["data"], opened),
        "fit_on": _one_or_by_name(flags["fit_on"], opened) if flags["fit_on"] else None,
    }


def _options(flags: dict[str, Any]) -> dict[str, Any]:
    options = parse_options(flags["option"])
    varied = parse_assignments(flags["vary"] or [], "--vary")
    for name in [*options, *varied]:
        if name in (*flags, "dataset", "method", "methods") and name not in _METHOD_FLAGS:
            raise InputError(f"{name} is not for --option or --vary. See --help for its own flag.")
        if flags.get(name) is not None or (name in options and name in varied):
            raise InputError(f"{name} is given twice, by two flags. Give it once.")
    if flags.get("tune", True):  # where a list would be an axis
        options = {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()}
    elif others := [name for name in varied if not name.startswith("probe_")]:
        raise InputError(f"--vary {others[0]} needs --tune here. To see every value, use sweep.")
    return options | {name: parse_values(f"--vary {name}", text) for name, text in varied.items()}


def _one_or_by_name(paths: list[str], opened: dict[str, "xr.Dataset"]) -> Any:
    """A store goes by its name without .zarr, or by its path if another has the same name."""
    if len(set(paths)) < len(paths):
        raise InputError("A data set is given twice. Give each once.")
    names = {path: PurePath(path).name.removesuffix(".zarr") for path in opened}
    if len(set(names.values())) < len(names):
        names = {path: path for path in opened}
    return opened[paths[0]] if len(paths) == 1 else {names[path]: opened[path] for path in paths}


def _figures_beside(out: str) -> str:
    if storage.Location.of(out).is_bucket:
        return f"{out.rstrip('/')}/figures"
    is_named = PurePath(out).name not in ("", "..")
    named = out.rstrip("/") if is_named else str(Path(out).resolve())
    return f"{named.removesuffix('.zarr')}-figures"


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


def _print_estimate(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    print(f"Cells   {found['cells']:,}, with {found['stored']:.0%} of their work already stored")
    print(f"Tasks   {found['tasks']:,}, of which {found['searches']:,} search with probes")
    print(f"Memory  about {found['worker_bytes'] / 1e9:.1f} GB for each worker")
    print(
        f"Time    about {runtime.clock(found['seconds'])} on {found['workers']} workers: "
        f"{runtime.clock(found['core_seconds'])} of one core like this machine's"
    )
