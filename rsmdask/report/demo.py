"""A whole study on synthetic palms, small enough to watch."""

import contextlib
from dataclasses import dataclass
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
    _check_results(paths)

    dataset = rsmdask.synth(paths["data"], **_DATA)  # which refuses another data set
    cube = rsmdask.sweep(dataset, **_STUDIES["sweep"], out=paths["sweep"])
    table = rsmdask.evaluate(dataset, **_STUDIES["evaluation"], out=paths["evaluation"])
    save_sweep_figures(cube, paths["figures"])
    write_report(cube, paths["sweep_report"])
    write_report(table, paths["report"])
    return Demo({"sweep": cube, "evaluation": table}, paths)


def _check_results(paths: dict[str, str]) -> None:
    """Refuse any store but that of the demo's own call on the demo's own palms."""
    taken = [kind for kind in _STUDIES if not Location.of(paths[kind]).is_vacant()]
    if not taken:
        return
    is_stored = not Location.of(paths["data"]).is_vacant()
    palms = rsmdask.synth(paths["data"] if is_stored else None, **_DATA)
    data_hash = hash_dataset(palms)
    for kind in taken:
        with contextlib.suppress(RsmdaskError):
            result = rsmdask.open_result(paths[kind])
            if keywords_of(result) == _STUDIES[kind] and result.attrs.get("data_hash") == data_hash:
                continue
        raise InputError(f"{paths[kind]} is not the demo's, and would be lost. Use another folder.")
