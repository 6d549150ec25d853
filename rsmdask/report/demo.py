"""A whole study on synthetic palms, small enough to watch."""

from typing import Any

from rsmdask.data.synthetic import synth
from rsmdask.evaluation.evaluate import evaluate
from rsmdask.evaluation.sweep import sweep
from rsmdask.report.figures import check_sweep_figures, save_sweep_figures
from rsmdask.report.page import write_report
from rsmdask.storage.artifacts import check_artifact, check_folder
from rsmdask.storage.datasets import check_dataset_path
from rsmdask.storage.location import PathLike
from rsmdask.storage.results import ResultStore

METHODS = ["rsm", "pca", "2dlda", "lrc", "compcode"]

_NAMES = {
    "data": "data.zarr",
    "sweep": "sweep.zarr",
    "evaluation": "evaluation.zarr",
    "figures": "figures",
    "sweep_report": "sweep.html",
    "report": "report.html",
}


def demo_paths(folder: PathLike) -> dict[str, str]:
    """Where the demo writes. Refuses a folder that has something else in one of those places."""
    location = check_folder(folder, "the demo")
    paths = {what: str(location / name) for what, name in _NAMES.items()}
    check_dataset_path(paths["data"])
    for kind in ("sweep", "evaluation"):
        ResultStore.at(paths[kind], kind)
    check_sweep_figures(paths["figures"])
    for page in ("sweep_report", "report"):
        check_artifact(paths[page])
    return paths


def run_demo(paths: dict[str, str]) -> dict[str, Any]:
    """The sweep and the evaluation, which are stored and reported at ``paths``."""
    dataset = synth(paths["data"], palms=120, samples=10)
    grid: dict[str, Any] = {"N": range(2, 27, 3), "m": range(2, 27, 4), "L": range(10, 101, 10)}
    cube = sweep(dataset, **grid, train=[2, 4], repeats=3, out=paths["sweep"])
    table = evaluate(dataset, METHODS, L=100, train=[2, 4], repeats=3, out=paths["evaluation"])
    save_sweep_figures(cube, paths["figures"])
    write_report(cube, paths["sweep_report"])
    write_report(table, paths["report"])
    return {"sweep": cube, "evaluation": table}
