"""The command line: parse, call the library, print. Packages load their names on first use."""

import sys
from typing import Annotated

import typer

import rsmdask
from rsmdask.cli import data, gallery, info, report, studies
from rsmdask.cli.invocation import run, use_command_class

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    report.demo,
    data.synth,
    data.ingest,
    info.info,
    studies.sweep,
    studies.evaluate,
    report.report,
    report.watch,
):
    app.command()(command)
app.add_typer(gallery.app, name="gallery")
use_command_class(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rsmdask {rsmdask.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Palmprint and palm-vein identification by the Random Subspace Method, on Dask."""


def main() -> None:
    sys.exit(run(app))
