"""Options and output that the commands share."""

import contextlib
import json
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from rsmdask import runtime
from rsmdask.report.text import printable

Workers = Annotated[
    int | None,
    typer.Option(metavar="K", help="Local worker processes. Default: all cores are used."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use this running Dask scheduler.")
]
Cluster = Annotated[
    str | None, typer.Option(metavar="FILE", help="Use the cluster that this TOML file describes.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

# What the tasks of a sweep or an evaluation import, whatever the method.
_STUDY_MODULES = ("rsmdask.cli", "rsmdask.evaluation.sweep", "rsmdask.evaluation.evaluate")


def running(
    workers: int | None,
    scheduler: str | None,
    cluster: str | None,
    *,
    prefer_threads: bool = False,
    dashboard: bool = False,
    profile: str | None = None,
) -> contextlib.AbstractContextManager[None]:
    """Send the library's work to the chosen cluster, and show its progress on stderr.

    Call it before any heavy import: local workers then load their libraries in the meantime.

    Parameters
    ----------
    workers, scheduler, cluster
        The flags of those names, of which at most one may be given.
    prefer_threads : bool
        For work that is not worth a cluster, unless the user asks for one.
    dashboard : bool
        Whether to print the address of Dask's dashboard.
    profile : str, optional
        An HTML file for Dask's performance report.

    Returns
    -------
    context manager
        The cluster starts with the first work inside it, and ends with it.
    """
    if prefer_threads and (workers, scheduler, cluster) == (None, None, None):
        return runtime.show_progress()
    settings = runtime.choose_settings(workers, scheduler, cluster)
    if isinstance(settings, runtime.Local):
        runtime.start_fork_server(_STUDY_MODULES if dashboard else ())
    return runtime.on_cluster(settings, show_dashboard=dashboard, profile=profile)


def print_fields(rows: Iterable[tuple[str, Any]]) -> None:
    """Print each label beside its text, and leave out those that have none."""
    print("\n".join(f"{label:<10}{printable(text)}" for label, text in rows if text))


def print_json(value: Any) -> None:
    """Print strict JSON, which has no NaN."""
    print(json.dumps(value, indent=2, allow_nan=False))
