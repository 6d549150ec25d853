"""What a command costs before and after its work, against Python loading the same libraries."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from races.harness import Feature, Race, command, emptying, python
from races.inputs import Input

STORE_LIBRARIES = "numpy, zarr"
STUDY_LIBRARIES = "dask.array, distributed, numba, xarray, zarr"
READ_FILES = """
import pathlib, sys, zlib
for file in pathlib.Path(sys.argv[1]).rglob("*"):
    file.is_file() and zlib.crc32(file.read_bytes())
"""


def importing(libraries: str) -> dict[str, Callable[[], str]]:
    return {f"floor: importing {libraries}": partial(python, "-c", f"import {libraries}")}


def start_up(given: Input, folder: Path) -> Iterator[Race]:
    """Commands with next to nothing to do. A sweep or an evaluation starts a local cluster."""
    bare = {"floor: Python": partial(python, "-c", "")}
    yield Race("Python: import rsmdask", partial(python, "-c", "import rsmdask"), bare)
    yield Race("command: --help", partial(command, "--help"), importing("typer"))

    out = folder / "out.zarr"
    for name, libraries in [
        ("sweep", f"{STUDY_LIBRARIES}, matplotlib.figure"),
        ("evaluate", STUDY_LIBRARIES),
    ]:
        study = partial(command, name, given.store, out, "-L", 10, "--repeats", 1)
        clear = emptying(out)
        clear()
        yield Race(f"command: tiny {name}", study, importing(libraries), clear, warm_up=study)


def info(given: Input, _: Path) -> Iterator[Race]:
    """Describing a data set, with every checksum checked."""
    floor = partial(python, "-c", f"import {STORE_LIBRARIES}{READ_FILES}", given.store)
    ours = partial(command, "info", given.store)
    yield Race("command: info", ours, {"floor: importing Zarr, reading and CRC-32": floor})


def demo(_: Input, folder: Path) -> Iterator[Race]:
    """The demo, against its own library calls in a warm process. It makes its own palms."""
    from rsmdask.report.demo import run_demo

    def warm() -> None:
        run_demo(folder / "warm")

    def clear() -> None:
        for name in ("command", "warm"):
            shutil.rmtree(folder / name, ignore_errors=True)

    ours = partial(command, "demo", folder / "command")
    yield Race("command: demo", ours, {"floor: the same on warm threads": warm}, clear, warm)


FEATURES = [
    Feature("start-up", start_up, inputs=["small"]),
    Feature("info", info, inputs=["small", "usual", "large"]),
    Feature("demo", demo, inputs=["small"]),
]
