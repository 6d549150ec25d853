"""What a command costs before and after its work, against Python loading the same libraries."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.inputs import Input
from benchmarks.timing import Feature, Row, command, emptying, importing

STUDY_LIBRARIES = "dask.array, distributed, numba, xarray, zarr"


def start_up(given: Input, folder: Path) -> Iterator[Row]:
    """Commands with next to nothing to do, and the demo. All but `--help` start a local cluster."""
    yield Row("`--help`", partial(command, "--help"), importing("typer"))
    out, baseline = folder / "out.zarr", importing(STUDY_LIBRARIES)
    for name in ("sweep", "evaluate"):
        ours = partial(command, name, given.store, out, "-L", 10, "--repeats", 1)
        yield Row(f"A tiny `{name}`", ours, baseline, emptying(out), least_turns=2)
    yield Row("`demo`", partial(command, "demo", out), baseline, emptying(out))


FEATURES = [Feature("start-up", start_up, inputs=["small"])]
