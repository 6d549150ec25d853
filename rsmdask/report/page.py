"""A result as one HTML file, which needs no other file, no script and no network."""

from collections.abc import Mapping, Sequence

import xarray as xr

from rsmdask.errors import InputError
from rsmdask.report import reading, rerun
from rsmdask.report.exports import export_files
from rsmdask.report.folder import ExportFolder
from rsmdask.report.markup import render
from rsmdask.report.misses import list_misses
from rsmdask.report.notes import headline, notes
from rsmdask.report.sections import sections_of
from rsmdask.report.summary import summarise
from rsmdask.storage.artifacts import MARKER, check_artifact, write_artifact
from rsmdask.storage.disk import is_public
from rsmdask.storage.location import Location, PathLike
from rsmdask.storage.stores import ROOT


def write_report(
    result: xr.Dataset,
    path: PathLike,
    *,
    export: PathLike | None = None,
    images: xr.Dataset | Sequence[xr.Dataset] | Mapping[str, xr.Dataset] | None = None,
) -> list[str]:
    """Write a sweep's or an evaluation's report as one HTML file.

    Nothing is written if it would replace a file that rsmdask did not write, or that was edited.

    Parameters
    ----------
    result : xarray.Dataset
        From `sweep`, `evaluate`, `open_result` or `combine_results`, or a selection of one.
    path : path or URL
        The HTML file.
    export : path or URL, optional
        A folder for the tables and figures as CSV, LaTeX, SVG and PDF, and for any kept scores.
    images : xarray.Dataset, or a list or dict of them, optional
        The data that was evaluated, to show the misidentified palms. Without it no palm is shown.

    Returns
    -------
    list of str
        The paths of all that was written, the report's first.

    Examples
    --------
    >>> import rsmdask, tempfile
    >>> table = rsmdask.evaluate(rsmdask.synth(palms=6, samples=4, size=16), "pca")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     len(write_report(table, f"{folder}/report.html"))
    1
    """
    summary, datasets = summarise(result), _listed(images)
    check_artifact(path)
    has_misses = summary["kind"] == "evaluation" and reading.has_ranks(result)
    if datasets and not has_misses:
        raise InputError("This result keeps no misidentified probes to show. Leave out the images.")
    sections = sections_of(result, summary)
    files = {} if export is None else export_files(result, summary, sections)
    folder = None if export is None else ExportFolder.at(export, files)
    page = render(
        "report.html",
        marker=MARKER,
        summary=summary,
        headline=headline(summary),
        notes=notes(summary),
        sections=sections,
        misses=list_misses(result, datasets) if has_misses else None,
        command=rerun.shell_command(result),
        call=rerun.python_call(result),
    )
    write_artifact(path, page.encode(), private=not all(map(_is_open_to_all, datasets)))
    return [str(Location.of(path)), *(folder.write(files) if folder else ())]


def _listed(images: object) -> list[xr.Dataset]:
    if images is None or isinstance(images, xr.Dataset):
        return [] if images is None else [images]
    datasets = list(images.values()) if isinstance(images, Mapping) else images
    if isinstance(datasets, list | tuple) and all(isinstance(d, xr.Dataset) for d in datasets):
        return list(datasets)
    raise InputError("images must be the data set that was evaluated, from rsmdask.open_dataset.")


def _is_open_to_all(dataset: xr.Dataset) -> bool:
    """A page with its palms must be no more open than it is."""
    store = Location.of(source) if (source := dataset.encoding.get("source")) else None
    return store is not None and store.is_local and is_public([str(store / ROOT)])
