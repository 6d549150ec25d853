"""A result as one HTML file, which needs no other file, no script and no network."""

import base64
from typing import Any

import jinja2
import xarray as xr

from rsmdask.errors import InputError
from rsmdask.report import comparison, rerun
from rsmdask.report.drawing import Plot
from rsmdask.report.evaluation_plots import evaluation_plots
from rsmdask.report.exports import export_files
from rsmdask.report.folder import ExportFolder
from rsmdask.report.misses import list_misses, pictures
from rsmdask.report.summary import summarise
from rsmdask.report.sweep_plots import sweep_plots
from rsmdask.report.tables import headline, main_table, notes
from rsmdask.report.text import printable
from rsmdask.storage.artifacts import MARKER, check_artifact, write_artifact
from rsmdask.storage.location import Location, PathLike


def write_report(
    result: xr.Dataset,
    path: PathLike,
    *,
    export: PathLike | None = None,
    images: xr.Dataset | None = None,
) -> list[str]:
    """Write a sweep's or an evaluation's report, and give the paths of all that was written.

    ``export`` is a folder for its tables and figures as CSV, LaTeX, SVG and PDF, and for any kept
    scores. The report shows no palm unless ``images`` is the data set that was evaluated.
    """
    summary = summarise(result)
    check_artifact(path)
    if summary["kind"] == "sweep":
        if images is not None:
            raise InputError("A sweep keeps no probes to show. Leave out the images.")
        plots = sweep_plots(result)
        parts: dict[str, Any] = {"table": main_table(summary)}
    else:
        plots = evaluation_plots(result)
        parts = _evaluation_parts(result, summary, images)
    files = {} if export is None else export_files(result, summary, plots.values())
    folder = None if export is None else ExportFolder.at(export, files)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rsmdask.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"printable": printable, "data_url": _data_url}
    page = templates.get_template(f"{summary['kind']}.html").render(
        parts,
        marker=MARKER,
        summary=summary,
        headline=headline(summary),
        notes=notes(summary),
        plots=plots,
        command=rerun.shell_command(summary),
        call=rerun.python_call(summary),
    )
    write_artifact(path, page.encode())
    return [str(Location.of(path)), *(folder.write(files) if folder else ())]


def _evaluation_parts(
    table: xr.Dataset, summary: dict[str, Any], images: xr.Dataset | None
) -> dict[str, Any]:
    misses = list_misses(table, pictured=images is not None)
    urls = [None] * len(misses) if images is None else pictures(table, images, misses)
    return {
        "accuracy": comparison.accuracy_tables(summary),
        "identification": comparison.identification_tables(summary),
        "verification": comparison.verification_tables(summary),
        "misses": list(zip(misses, urls, strict=True)),
    }


def _data_url(plot: Plot) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plot.render("svg")).decode()
