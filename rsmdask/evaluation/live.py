"""Results so far, reduced to what the dashboard draws. Missing values are None."""

from typing import Any

import numpy as np
import xarray as xr


def sweep_picture(accuracy: xr.DataArray) -> dict[str, Any]:
    """For each band and train: the N x m map at the largest L, and a curve along each axis."""
    mean = accuracy.mean("repeat") * 100
    near = {"N": 8, "m": 10, "L": mean.L.values[-1]}
    fixed = {axis: int(mean[axis].sel({axis: at}, method="nearest")) for axis, at in near.items()}
    pairs = [(band, train) for band in mean.band.values for train in mean.train.values]

    def views(**where: int) -> list[Any]:
        cut = mean.sel(where)
        return _listed(cut.values.reshape(len(pairs), *cut.shape[2:]))

    return {
        "series": [f"{band}, train={train}" for band, train in pairs],
        "axes": {axis: mean[axis].values.tolist() for axis in fixed},
        "fixed": fixed,
        "maps": views(L=fixed["L"]),
        "curves": {
            axis: views(**{other: at for other, at in fixed.items() if other != axis})
            for axis in fixed
        },
    }


def evaluation_picture(accuracy: xr.DataArray) -> dict[str, Any]:
    """A table of methods against band and train."""
    mean = accuracy.mean("repeat") * 100
    return {
        "series": [f"{b}, train={train}" for b in mean.band.values for train in mean.train.values],
        "methods": mean.method.values.tolist(),
        "table": _listed(mean.values.reshape(len(mean), -1)),
    }


def _listed(values: np.ndarray) -> list[Any]:
    return np.where(np.isnan(values), None, values.round(2)).tolist()  # type: ignore[call-overload]
