"""A whole study on synthetic palms, small enough to watch."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import xarray as xr

import rsmdask
from rsmdask.errors import InputError, RsmdaskError
from rsmdask.evaluation.study.images import hash_dataset
from rsmdask.report.figures import check_sweep_figures, save_sweep_figures
from rsmdask.report.page import write_report
from rsmdask.report.rerun import keywords_of
from rsmdask.storage.artifacts import check_artifact, check_folder
from rsmdask.storage.location import Location, PathLike

_DATA: dict[str, Any] = {"palms": 120, "samples": 10}
_SPLITS = {"band": ["gray"], "protocol": "first", "train": [2, 4], "repeats": 3, "seed": 0}
_GRID = {"N": range(2, 27, 3), "m": range(2, 27, 4), "L": range(10, 101, 10)}
_STUDIES: dict[str, dict[str, Any]] = {
    "sweep": {"method": "rsm", **{axis: list(grid) for axis, grid in _GRID.items()}, **_SPLITS},
    "evaluation": {
        "methods": ["rsm(L=100)", "rsm-robust", "pca", "2dlda", "lrc", "compcode"],
        **_SPLITS,
    },
}
_NAMES = {
    "data": "data.zarr",
    "sweep": "sweep.zarr",
    "evaluation": "evaluation.zarr",
    "figures": "figures",
    "sweep_report": "sweep.html",
    "report": "report.html",
}


@dataclass(frozen=True)
class Demo:
    """The results by their kind, and where each part was written."""

    results: dict[str, xr.Dataset]
    paths: dict[str, str]


def run_demo(folder: PathLike) -> Demo:
    """Sweep, evaluate and report on synthetic palms, as ``rsmdask demo`` does.

    Parameters
    ----------
    folder : path or URL
        Where to write. An earlier demo there is resumed. The folder is refused if anything else
        has one of the demo's names, or if one of its reports or figures was edited.
    """
    location = check_folder(folder, "the demo")
    paths = {what: str(location / name) for what, name in _NAMES.items()}
    check_sweep_figures(paths["figures"])
    for page in ("sweep_report", "report"):
        check_artifact(paths[page])
    for kind, keywords in _STUDIES.items():
        _check_store(paths[kind], keywords)

    dataset = rsmdask.synth(paths["data"], **_DATA)  # which refuses another data set
    cube = rsmdask.sweep(dataset, **_STUDIES["sweep"], out=paths["sweep"])
    table = rsmdask.evaluate(dataset, **_STUDIES["evaluation"], out=paths["evaluation"])
    save_sweep_figures(cube, paths["figures"])
    write_report(cube, paths["sweep_report"])
    write_report(table, paths["report"])
    return Demo({"sweep": cube, "evaluation": table}, paths)


def _check_store(path: str, keywords: dict[str, Any]) -> None:
    """Refuse any store but that of the same call on the same palms."""
    if Location.of(path).is_vacant():
        return
    try:
        result = rsmdask.open_result(path)
        is_ours = keywords_of(result) == keywords
    except RsmdaskError:
        is_ours = False
    if not is_ours or result.attrs.get("data_hash") != _data_hash():
        raise InputError(f"{path} is not the demo's, and would be lost. Use another folder.")


@cache
def _data_hash() -> str:
    return hash_dataset(rsmdask.synth(**_DATA))
