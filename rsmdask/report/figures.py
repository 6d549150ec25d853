"""A sweep's figures as PNG files."""

import xarray as xr

from rsmdask.report.sweep_plots import NAMES, sweep_plots
from rsmdask.storage.artifacts import check_artifact, check_folder, write_artifact
from rsmdask.storage.location import PathLike


def check_sweep_figures(folder: PathLike) -> list[str]:
    """Their paths. Refuses a folder where a figure would replace a file of the user's."""
    location = check_folder(folder, "the figures")
    paths = [str(location / f"{name}.png") for name in NAMES]
    for path in paths:
        check_artifact(path)
    return paths


def save_sweep_figures(cube: xr.Dataset, folder: PathLike) -> list[str]:
    """Accuracy against N, L and m, and the N x m heat map. Returns the files' paths."""
    paths = check_sweep_figures(folder)
    for path, plot in zip(paths, sweep_plots(cube).values(), strict=True):
        write_artifact(path, plot.render("png"))
    return paths
