"""A sweep's figures as PNG files."""

import xarray as xr

from rsmdask.storage.artifacts import check_artifact, check_folder, write_artifact
from rsmdask.storage.location import PathLike

_NAMES = ("accuracy-vs-N", "accuracy-vs-L", "accuracy-vs-m", "accuracy-map")


def check_sweep_figures(folder: PathLike) -> list[str]:
    """The figures' paths. Refuses a folder where one would replace a file of the user's."""
    location = check_folder(folder, "the figures")
    paths = [str(location / f"{name}.png") for name in _NAMES]
    for path in paths:
        check_artifact(path)
    return paths


def save_sweep_figures(cube: xr.Dataset, folder: PathLike) -> list[str]:
    """Accuracy against N, L and m, and the N x m heat map. Returns the files' paths."""
    from rsmdask.report.sweep_plots import sweep_plots  # the check above needs no Matplotlib

    paths, plots = check_sweep_figures(folder), sweep_plots(cube)
    for path, name in zip(paths, _NAMES, strict=True):
        write_artifact(path, plots[name].render("png"))
    return paths
