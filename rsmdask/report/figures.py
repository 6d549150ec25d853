"""A sweep's figures as PNG files."""

from typing import TYPE_CHECKING

from rsmdask.errors import InputError
from rsmdask.report.sweep_plots import NAMES, sweep_plots
from rsmdask.storage.artifacts import check_artifact, write_artifact
from rsmdask.storage.location import Location, PathLike

if TYPE_CHECKING:
    import xarray as xr


def check_sweep_figures(folder: PathLike) -> None:
    """Refuse, before long work, a folder where a figure would replace a file of the user's."""
    if Location.of(folder).read() is not None:
        raise InputError(f"{Location.of(folder)} is a file. Give a folder for the figures.")
    for path in _paths(folder):
        check_artifact(path)


def save_sweep_figures(cube: "xr.Dataset", folder: PathLike) -> list[str]:
    """Accuracy against N, L and m, and the N x m heat map. Returns the files' paths."""
    check_sweep_figures(folder)
    paths = _paths(folder)
    for path, plot in zip(paths, sweep_plots(cube).values(), strict=True):
        write_artifact(path, plot.render("png"))
    return paths


def _paths(folder: PathLike) -> list[str]:
    return [str(Location.of(folder) / f"{name}.png") for name in NAMES]
