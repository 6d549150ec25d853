"""The commands that end in a report."""

from typing import Annotated

import typer

import rsmdask
from rsmdask.cli.common import Cluster, Json, Scheduler, Workers, print_json, running


def report(
    result: Annotated[str, typer.Argument(metavar="OUT.zarr", help="A sweep or an evaluation.")],
    page: Annotated[str, typer.Argument(metavar="REPORT.html", help="The file to write.")],
    export: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Also write CSV, LaTeX, SVG, PDF and any kept scores."),
    ] = None,
    images: Annotated[
        str | None,
        typer.Option(metavar="DATA.zarr", help="Show the misidentified palms of this data set."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a result as one self-contained HTML file."""
    written, *exports = rsmdask.write_report(
        rsmdask.open_result(result),
        page,
        export=export,
        images=None if images is None else rsmdask.open_dataset(images),
    )
    if as_json:
        print_json({"report": written, "exports": exports})
        return
    print(f"Report: {written}")
    if exports:
        print(f"Exports: {len(exports)} files in {export}")


def demo(
    folder: Annotated[str, typer.Argument(metavar="[OUT_DIR]")] = "rsmdask-demo",
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Sweep, evaluate and report on synthetic palms."""
    on_cluster = running(workers, scheduler, cluster, dashboard=True)
    from rsmdask.report.demo import demo_paths, run_demo
    from rsmdask.report.summary import summarise, summary_text

    paths = demo_paths(folder)
    with on_cluster:
        results = run_demo(paths)
    if as_json:
        print_json({kind: summarise(result) for kind, result in results.items()} | {"paths": paths})
        return
    for result in results.values():
        print(summary_text(result), end="\n\n")
    print(f"Figures: {paths['figures']}")
    print(f"Sweep: {paths['sweep_report']}")
    print(f"Report: {paths['report']}")
