"""What holds for every command."""

import json
import os
import signal
import sys

import pytest
import typer

import rsmdask
from rsmdask.cli import app, invocation, main
from tests import rig


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["rsmdask", *args])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


def test_no_flag_of_any_command_is_taken_twice(run):
    tried = set()
    for path, command in commands(typer.main.get_command(app)):
        for flag in command.params:
            if flag.param_type_name == "option" and not flag.multiple:
                spellings = [*flag.opts, *flag.secondary_opts]
                value = [] if flag.is_flag else ["1"]
                twice = [spellings[0], *value, spellings[-1], *value]
                with pytest.raises(rsmdask.InputError, match=f"{spellings[-1]} is given 2 times"):
                    command.make_context(path[-1], twice)
                tried.add((path[-1], spellings[-1]))
    assert tried >= {("sweep", "--N"), ("evaluate", "--no-equalize"), ("identify", "--top")}
    status, _, said = run("synth", "d.zarr", "--seed=1", "--seed", "2")
    assert (status, said) == (2, "Error: --seed is given 2 times. Give it once.\n")


@pytest.mark.parametrize(
    ("args", "kind", "cause"),
    [
        (["info", "missing.zarr"], "InputError", "missing.zarr"),
        (["info"], "UsageError", "Missing argument"),
        (["inof"], "UsageError", "No such command"),
        (["synth", "d.zarr", "--palms", "many"], "UsageError", "--palms"),
        (["gallery", "identify", "g", "p.png", "--tpo", "3"], "UsageError", "--tpo"),
        (["synth", "d.zarr", "--seed", "1", "--seed", "1"], "InputError", "2 times"),
    ],
)
def test_with_json_an_error_is_json(run, args, kind, cause):
    status, printed, said = run(*args, "--json")
    error = json.loads(printed)
    assert (status, error["type"]) == (2, kind)
    assert cause in error["error"] and f"Error: {error['error']}" in said
    assert run(*args)[:2] == (2, "")


@pytest.mark.parametrize(
    ("fault", "status", "message", "has_traceback"),
    [
        (ZeroDivisionError("in a user's method"), 2, "in a user's method", True),
        (MemoryError(), 2, "Out of memory.", False),
        (KeyboardInterrupt(), 130, "Stopped.", False),
    ],
)
def test_so_is_any_other_ending(monkeypatch, capsys, fault, status, message, has_traceback):
    failing = typer.Typer()

    @failing.command()
    def fail(as_json: bool = typer.Option(False, "--json")):
        raise fault

    monkeypatch.setattr(sys, "argv", ["rsmdask", "--json"])
    assert invocation.run(failing) == status
    printed, said = capsys.readouterr()
    assert json.loads(printed) == {"error": message, "type": type(fault).__name__}
    assert ("Traceback" in said) == has_traceback


@rig.posix_only
def test_ctrl_c_during_the_first_imports_is_quiet(cli, tmp_path):
    (tmp_path / "typer.py").write_text(f"import signal; signal.raise_signal({signal.SIGINT:d})")
    assert not cli("--help", cwd=tmp_path, status=130, preexec_fn=rig.heed_signals).stderr


def test_output_to_a_pipe_is_utf8_whatever_the_code_page(cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import atexit; atexit.register(print, '\\u638c')")
    env = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(tmp_path)}
    assert cli("--version", env=env, encoding="utf-8").stdout.endswith("\u638c\n")
