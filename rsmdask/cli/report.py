"""The commands that show results."""

import shlex
import sys
import time
from typing import Annotated

import typer

import rsmdask
import rsmdask.report
import rsmdask.storage
from rsmdask.cli.common import Cluster, Json, Scheduler, Workers, print_json, running


def report(
    results: Annotated[
        list[str],
        typer.Argument(metavar="OUT.zarr...", help="A sweep or an evaluation, or several to join."),
    ],
    page: Annotated[str, typer.Argument(metavar="REPORT.html", help="The file to write.")],
    export: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Also write CSV, LaTeX, SVG, PDF and any kept scores."),
    ] = None,
    images: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA.zarr", help="Show the misidentified palms of this data set. Repeatable."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write results as one self-contained HTML file."""
    opened = list(map(rsmdask.open_result, results))
    written, *exports = rsmdask.write_report(
        rsmdask.combine_results(opened) if len(opened) > 1 else opened[0],
        page,
        export=export,
        images=list(map(rsmdask.open_dataset, images or ())),
    )
    if as_json:
        print_json({"report": written, "exports": exports})
        return
    print(f"Report: {written}")
    if exports:
        print(f"Exports: {len(exports)} files in {export}")


def watch(
    path: Annotated[
        str, typer.Argument(metavar="OUT.zarr", help="A run's output, or a folder of them.")
    ],
    port: Annotated[int, typer.Option(metavar="P", help="Default: any free port.")] = 0,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also answer to this host name, such as a JupyterHub's."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Serve a run's live page on loopback, before, during and after the run."""
    with rsmdask.watch(path, port=port, allow_host=allow_host or ()) as page:
        if as_json:
            print_json({"url": page.url})
        else:
            print(page.url)
        sys.stdout.flush()
        later = "" if rsmdask.storage.Location.of(path).exists() else ", which does not exist yet"
        print(f"Watching {path}{later}. Ctrl-C stops this page, and no run.", file=sys.stderr)
        while True:
            time.sleep(3600)


def demo(
    folder: Annotated[str, typer.Argument(metavar="[OUT_DIR]")] = "rsmdask-demo",
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Sweep, evaluate and report on synthetic palms."""
    on_cluster = running(workers, scheduler, cluster, dashboard=True)
    with rsmdask.report.showing(folder), on_cluster:
        done = rsmdask.report.run_demo(folder)
    if as_json:
        summaries = {kind: rsmdask.report.summarise(each) for kind, each in done.results.items()}
        print_json(summaries | {"paths": done.paths})
        return
    for result in done.results.values():
        print(rsmdask.report.summary_text(result), end="\n\n")
    print(f"Figures: {done.paths['figures']}")
    print(f"Sweep: {done.paths['sweep_report']}")
    print(f"Report: {done.paths['report']}")
    print(f"To see these runs in a browser: rsmdask watch {shlex.quote(folder)}")
