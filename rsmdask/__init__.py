"""Palmprint and palm-vein identification by the Random Subspace Method, on Dask."""

from importlib import import_module

from rsmdask.errors import DamagedStoreError, InputError, RsmdaskError

TYPE_CHECKING = False  # typing is slow to import, and the command cannot yet catch Ctrl-C
if TYPE_CHECKING:
    from typing import Any

    from rsmdask.data.dataset import from_arrays, open_dataset
    from rsmdask.data.ingestion import ingest
    from rsmdask.data.synthetic import synth
    from rsmdask.evaluation.evaluate import evaluate
    from rsmdask.evaluation.sweep import sweep
    from rsmdask.gallery.gallery import Gallery
    from rsmdask.methods.classifier import RSMClassifier
    from rsmdask.methods.contract import Matcher, Method
    from rsmdask.report.page import write_report
    from rsmdask.storage.results import open_result

__version__ = "0.1.0"

__all__ = [
    "DamagedStoreError",
    "Gallery",
    "InputError",
    "Matcher",
    "Method",
    "RSMClassifier",
    "RsmdaskError",
    "evaluate",
    "from_arrays",
    "ingest",
    "open_dataset",
    "open_result",
    "sweep",
    "synth",
    "write_report",
]

# Imported on first use, so that `rsmdask --help` and workers load only what they need.
_HOMES = {
    "Gallery": "gallery.gallery",
    "Matcher": "methods.contract",
    "Method": "methods.contract",
    "RSMClassifier": "methods.classifier",
    "evaluate": "evaluation.evaluate",
    "from_arrays": "data.dataset",
    "ingest": "data.ingestion",
    "open_dataset": "data.dataset",
    "open_result": "storage.results",
    "sweep": "evaluation.sweep",
    "synth": "data.synthetic",
    "write_report": "report.page",
}


def __getattr__(name: str) -> "Any":
    if name not in _HOMES:
        raise AttributeError(f"module 'rsmdask' has no attribute {name!r}")
    return getattr(import_module(f"rsmdask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
