"""Imports run one way."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import rsmdask

LAYERS = [
    "imaging",
    "methods",
    "storage",
    "runtime",
    "data",
    "evaluation",
    "gallery",
    "report",
    "cli",
]
PACKAGE = Path(rsmdask.__file__).parent


def imports_of(layer):
    for file in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    banned = [f"rsmdask.{above}" for above in LAYERS[LAYERS.index(layer) + 1 :]]
    banned += ["distributed", "dask.distributed"] * (layer != "runtime")
    banned += ["dask", "zarr", "xarray"] * (layer in ("imaging", "methods"))
    prefixes = tuple(f"{name}." for name in banned)
    assert [name for name in imports_of(layer) if f"{name}.".startswith(prefixes)] == []


def test_help_loads_nothing_heavy():
    code = "import sys, rsmdask.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "dask", "numba", "xarray", "matplotlib"} & set(loaded)
