"""The reference says all that there is, and nothing else."""

import dataclasses
import inspect
import pkgutil
import re
import typing

import pytest
import typer

import rsmdask
from rsmdask.cli import app
from rsmdask.methods.built_in import BUILT_IN, PRECOMPUTED
from rsmdask.methods.registry import load_methods
from rsmdask.runtime.settings import Settings
from tests.docs.pages import ROOT, code, rows

REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")


def commands(group, prefix="rsmdask"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


COMMANDS = dict(commands(typer.main.get_command(app)))


def rows_with(column, text=REFERENCE):
    return [row for row in rows(text) if column in row]


def test_every_command_is_listed_with_its_arguments():
    usages = [code(row["Command"])[0] for row in rows_with("Command")]
    listed = [re.fullmatch(r"([a-z ]+) (.*)", usage).groups() for usage in usages]
    assert {name: len(arguments.split()) for name, arguments in listed} == {
        name: sum(each.param_type_name == "argument" for each in command.params)
        for name, command in COMMANDS.items()
    }


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_every_flag_is_listed_with_its_default(command):
    listed = {
        flag.split()[0]: row["Default"]
        for row in rows_with("Flag")
        if command.name in row["Commands"].split(", ")
        for flag in code(row["Flag"])
    }
    options = [each for each in command.params if each.param_type_name == "option"]
    assert set(listed) == {flag for each in options for flag in each.opts + each.secondary_opts}
    for option in options:
        if not isinstance(option.default, bool | None):
            assert listed[option.opts[0]] == str(option.default), option.name


def python_names():
    for row in rows_with("Name"):
        for entry in code(row["Name"]):
            yield re.fullmatch(r"([\w.]+)(?:\((.*)\))?", entry).groups()


def test_every_public_name_is_listed():
    assert {name for name, _ in python_names() if "." not in name} == set(rsmdask.__all__)


@pytest.mark.parametrize(("name", "arguments"), list(python_names()))
def test_a_signature_is_as_listed(name, arguments):
    found = pkgutil.resolve_name(f"rsmdask.{name}")
    if arguments is not None:
        listed = eval(f"lambda {arguments}: None")
        real = [
            each for each in inspect.signature(found).parameters.values() if each.name != "self"
        ]
        for one, other in zip(inspect.signature(listed).parameters.values(), real, strict=True):
            assert (one.name, one.kind) == (other.name, other.kind)
            assert one.default in (one.empty, other.default)


def listed_variables(heading):
    section = REFERENCE.split(f"### {heading}\n")[1].split("\n#")[0]
    return {
        name: tuple(row["Dimensions"].replace("cell", "method, band, train, repeat").split(", "))
        for row in rows_with("Variable", section)
        for name in code(row["Variable"])
    }


def test_every_variable_is_listed_with_its_dimensions(inputs, tmp_path):
    palms = rsmdask.open_dataset(inputs / "palms.zarr")
    gallery = rsmdask.Gallery.create(tmp_path / "gallery", palms)
    results = {
        "A sweep": rsmdask.sweep(palms, L=5, repeats=1),
        "An evaluation": rsmdask.evaluate(palms, L=5, repeats=1, keep_scores=True),
        "A search": gallery.identify(palms.image.values[:1, 0]),
    }
    for heading, result in results.items():
        assert listed_variables(heading) == {name: result[name].dims for name in result}


def test_every_variable_of_a_data_set_is_listed(inputs, tmp_path):
    manifest = tmp_path / "manifest.csv"
    lines = (
        f"{inputs}/photos/ann_{n}.png,1,ann,{split}" for n, split in ((1, "train"), (2, "test"))
    )
    manifest.write_text("\n".join(["path,palm,person,split", *lines]))
    variables = rsmdask.ingest(manifest, tmp_path / "data.zarr").variables
    assert listed_variables("A data set") == {name: each.dims for name, each in variables.items()}


def test_every_method_is_listed():
    families = rows_with("Names", (ROOT / "docs" / "methods.md").read_text("utf-8"))
    assert sorted(name for row in families for name in code(row["Names"])) == sorted(
        BUILT_IN | PRECOMPUTED
    )


def test_every_option_of_a_method_is_named():
    named = {span.split("=")[0] for span in code((ROOT / "docs" / "methods.md").read_text("utf-8"))}
    methods = (spec.method for spec in load_methods(list(BUILT_IN), {}))
    assert {field.name for method in methods for field in dataclasses.fields(method)} <= named


def test_every_key_of_a_cluster_file_is_listed():
    keys = rows_with("Key", (ROOT / "docs" / "clusters.md").read_text("utf-8"))
    real = {field.name for kind in typing.get_args(Settings) for field in dataclasses.fields(kind)}
    assert {key for row in keys for key in code(row["Key"])} == real
