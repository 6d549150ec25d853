"""A sweep's figures as PNG files."""

import re

import xarray as xr

from rsmdask.report import graphics
from rsmdask.report.measures import MEASURES
from rsmdask.report.sweep_plots import sweep_plots
from rsmdask.storage.artifacts import (
    check_artifact,
    check_folder,
    check_permission,
    remove_artifact,
    write_artifact,
)
from rsmdask.storage.location import PathLike

_NAME = re.compile(rf"({'|'.join(MEASURES)})-(map|vs-[\w-]+)\.png")


def check_sweep_figures(folder: PathLike) -> None:
    """Refuse, before a sweep, a folder where a figure could replace a file of the user's."""
    location = check_folder(folder, "the figures")
    check_permission(location)
    for name in filter(_NAME.fullmatch, location.entries()):
        check_artifact(str(location / name))


def save_sweep_figures(cube: xr.Dataset, folder: PathLike) -> list[str]:
    """Draw each measure of a sweep against each of its axes, and as a heat map.

    Parameters
    ----------
    cube : xarray.Dataset
        A sweep, or a selection of one.
    folder : path or URL
        Where to write files such as ``accuracy-vs-N.png`` and ``accuracy-map.png``.

    Returns
    -------
    list of str
        The files' paths.

    Examples
    --------
    >>> import rsmdask, tempfile
    >>> cube = rsmdask.sweep(rsmdask.synth(palms=6, samples=4, size=16), N=[2, 4], L=5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     len(save_sweep_figures(cube, folder))
    4
    """
    check_sweep_figures(folder)
    location = check_folder(folder, "the figures")
    plots = {str(location / f"{name}.png"): plot for name, plot in sweep_plots(cube).items()}
    for path, plot in plots.items():
        write_artifact(path, graphics.png_file(plot))
    for name in filter(_NAME.fullmatch, location.entries()):
        if str(location / name) not in plots:  # an earlier sweep's would pass for this one's
            remove_artifact(str(location / name))
    return list(plots)
