"""Reports, against Matplotlib drawing as many empty panels."""

import inspect
import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

import rsmdask
from races.harness import Feature, Race, command, python
from races.inputs import Input
from rsmdask.report.graphics.charts import MOST_PANELS
from rsmdask.storage.results import ResultStore

FLOOR = "floor: as many empty panels"
PAPER_GRID = {"N": range(2, 31, 2), "m": range(2, 31, 2), "L": range(20, 501, 20)}


def draw_empty(figures, formats):
    from matplotlib.figure import Figure

    for panels in figures:
        figure = Figure((12, 3 * -(-panels // 3)))
        for place in range(panels):
            figure.add_subplot(-(-panels // 3), 3, place + 1)
        for format in formats:
            figure.savefig(io.BytesIO(), format=format)


def report(given: Input, folder: Path) -> Iterator[Race]:
    """The page of a sweep of the paper's grid, and of an evaluation of three methods."""
    dataset, study = given.dataset.isel(band=[0]), {"train": [2, 4], "repeats": 3}
    table = rsmdask.evaluate(dataset, ["rsm", "pca", "lda"], L=5, size=16, **study)
    results = {"evaluation": table}
    if given.name == "small":  # a cube is the same size whatever its data
        cube = rsmdask.sweep(dataset, L=1, **study).reindex(PAPER_GRID, method="nearest")
        cube["accuracy"] *= np.random.default_rng(0).uniform(0.9, 1, cube.accuracy.shape)
        results |= {"sweep": cube, "sweep, 10 bands": ten_bands(cube)}
    else:
        results |= {"evaluation, 10 bands": ten_bands(table)}

    for name, result in results.items():
        store, page = folder / f"{name}.zarr", folder / "report.html"
        ResultStore.at(store, result.rsmdask_kind).publish(result)
        bands = result.sizes["band"]
        splits = min(MOST_PANELS, bands * result.sizes["train"])
        figures = [splits] * 4 if "cmc" in result else [bands] * 3 + [splits]
        empty = f"{inspect.getsource(draw_empty)}\ndraw_empty({figures}, ['svg'])"
        yield Race(
            f"command: {name}",
            partial(command, "report", store, page),
            {FLOOR: partial(python, "-c", f"import io, xarray, zarr\n{empty}")},
        )
        if bands == 1:
            write = partial(rsmdask.write_report, result, page)
            floor = partial(draw_empty, figures, ["svg"])
            yield Race(f"Python: {name}", write, {FLOOR: floor}, warm_up=write)
            exported = partial(write, export=folder / name)
            floor = partial(draw_empty, figures, ["svg", "pdf"])
            yield Race(f"Python: {name}, exported", exported, {FLOOR: floor})


def ten_bands(result: xr.Dataset) -> xr.Dataset:
    return result.isel(band=[0] * 10).assign_coords(band=list("abcdefghij"))


FEATURES = [Feature("report", report, inputs=["small", "usual"])]
