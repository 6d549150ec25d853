"""Imports run one way, wherever in a file they stand."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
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
    "service",
    "cli",
    "__main__",
]
# The lowest and the highest layer that may import each library.
LIBRARIES = {
    "distributed": ("runtime", "runtime"),
    "dask.distributed": ("runtime", "runtime"),
    **dict.fromkeys(["dask", "xarray", "zarr"], ("storage", "__main__")),
}
PACKAGE = Path(rsmdask.__file__).parent


def read_package():
    """The source of each module. A package goes by the name of its `__init__`."""
    return {
        ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts): file.read_text()
        for file in PACKAGE.rglob("*.py")
        if file != PACKAGE / "__init__.py"  # it names everything, and imports it on first use
    }


def names_used(module, source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=origin, names=names, level=level):
                origin = resolve_name("." * level + (origin or ""), module.rpartition(".")[0])
                yield from (f"{origin}.{alias.name}" for alias in names)
            case ast.Attribute(value=ast.Name(id="rsmdask"), attr=name):
                yield f"rsmdask.{name}"


def home_of(name, modules):
    """The module of ours that defines this name, if one does."""
    if (public := name.removeprefix("rsmdask.")) != name and public in rsmdask.__all__:
        name = getattr(rsmdask, public).__module__
    parent = name.rpartition(".")[0]
    guesses = (name, f"{name}.__init__", parent, f"{parent}.__init__")
    return next((guess for guess in guesses if guess in modules), None)


def height(module):
    """Single modules such as `errors` are below every layer. A new package must be listed."""
    _, top, *rest = module.split(".")
    return LAYERS.index(top) if rest or top in LAYERS else -1


def faults(sources):
    graph = {module: set() for module in sources}
    for module, source in sources.items():
        for name in names_used(module, source):
            if (home := home_of(name, sources)) and home != module:
                graph[module].add(home)
                if height(home) > height(module):
                    yield f"{module} imports {home} from above"
            for library, layers in LIBRARIES.items():
                lowest, highest = map(LAYERS.index, layers)
                if f"{name}.".startswith(f"{library}.") and not lowest <= height(module) <= highest:
                    yield f"{module} imports {library}"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as cycle:
        yield f"a cycle: {cycle.args[1]}"


def test_imports_run_one_way():
    assert list(faults(read_package())) == []


@pytest.mark.parametrize(
    ("module", "source", "fault"),
    [
        ("methods.a", "def f():\n    from rsmdask.data import dataset", "from above"),
        ("methods.a", "from ..data.dataset import f", "from above"),
        ("methods.a", "import rsmdask\nrsmdask.open_dataset()", "from above"),
        ("errors", "import rsmdask.methods.b", "from above"),
        ("methods.a", "if TYPE_CHECKING:\n    import xarray", "imports xarray"),
        ("cli.a", "from dask import distributed", "imports dask.distributed"),
        ("methods.a", "def f():\n    from rsmdask.methods.b import g", "a cycle"),
    ],
)
def test_the_check_can_fail(module, source, fault):
    sound = {"rsmdask.data.dataset": "", "rsmdask.methods.b": "from rsmdask.methods.a import f"}
    (found,) = faults(sound | {f"rsmdask.{module}": source})
    assert fault in found


def test_the_dependencies_are_what_the_package_imports():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    declared, optional = (
        {re.match(r"[\w-]+", line)[0] for line in lines}
        for lines in (project["dependencies"], extras)
    )
    used = {name.partition(".")[0] for item in read_package().items() for name in names_used(*item)}
    providers = packages_distributions()
    imported = {
        providers[name][0].lower().replace("_", "-")
        for name in used - {"rsmdask", *sys.stdlib_module_names}
    }
    assert declared - imported == {"bokeh"}  # for Dask's panes
    assert imported - declared - optional == {"distributed"}  # in an extra of Dask's


def test_help_loads_nothing_heavy():
    code = "import sys, rsmdask.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "dask", "numba", "xarray", "matplotlib"} & set(loaded)
