"""The command and the call that would repeat a result."""

import json
import shlex
from typing import Any

from rsmdask.methods.registry import BUILT_IN
from rsmdask.report.tables import Summary
from rsmdask.report.text import printable

_LINE = 90
_COMMANDS = {"sweep": "sweep", "evaluation": "evaluate"}
_FLAGS = {"N": "-N", "m": "-m", "L": "-L", "methods": "--method"}
_SWITCHES = ("drop_short", "tune", "fuse", "keep_scores")
# Any other keyword is an option of a method, and goes by --option.
_WITH_A_FLAG = {
    *("method", "methods", "N", "m", "L", "train", "repeats", "seed", "band", "size", "equalize"),
    *("protocol", "fit_on", "lbp_radius", "filters", "grid", *_SWITCHES),
}


def shell_command(summary: Summary) -> str | None:
    """The command that repeats a result, or None if a method was given as an object."""
    keywords = _keywords(summary)
    names = keywords.get("methods") or [keywords["method"]]
    if not all(map(_is_name, names)):
        return None
    lines = [f"rsmdask {_COMMANDS[summary['kind']]} DATA.zarr OUT.zarr"]
    for option in (printable(shlex.join(_option(*keyword))) for keyword in keywords.items()):
        if len(lines[-1] + option) > _LINE:
            lines.append(" ")
        lines[-1] += f" {option}"
    return " \\\n".join(lines)


def python_call(summary: Summary) -> str:
    lines = ['rsmdask.open_dataset("DATA.zarr")']
    for name, value in _keywords(summary).items():
        if name == "fit_on":
            text = 'rsmdask.open_dataset("OTHER.zarr")'
        elif name == "methods":
            text = f"[{', '.join(map(_method, value))}]"
        else:
            text = _method(value) if name == "method" else repr(_steps(value) or value)
        lines.append(f"{name}={text}")
    arguments = "".join(f"    {line},\n" for line in lines)
    return f"rsmdask.{_COMMANDS[summary['kind']]}(\n{arguments})"


def _option(name: str, value: Any) -> list[str]:
    if name not in _WITH_A_FLAG:
        return ["--option", f"{name}={json.dumps(value)}"]
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    if isinstance(value, bool):
        return [flag if value else f"--no-{name}"]
    if name == "fit_on":
        return [flag, "OTHER.zarr"]
    if steps := _steps(value):
        return [flag, f"{steps[0]}:{steps[-1]}:{steps.step}"]
    return [flag, ",".join(map(str, value)) if isinstance(value, list) else str(value)]


def _keywords(summary: Summary) -> dict[str, Any]:
    """The result's parameters, without the switches that are off by default anyway."""
    given = summary["parameters"].items()
    return {name: value for name, value in given if value or name not in _SWITCHES}


def _is_name(method: str) -> bool:
    return method in BUILT_IN or ":" in method


def _method(label: str) -> str:
    return repr(label) if _is_name(label) else f"<your {label} object>"


def _steps(values: Any) -> range | None:
    """The values as a range, if they are four or more evenly spaced whole numbers."""
    if isinstance(values, list) and len(values) > 3 and all(type(v) is int for v in values):
        steps = range(values[0], values[-1] + 1, values[1] - values[0] or 1)
        return steps if list(steps) == values else None
    return None
