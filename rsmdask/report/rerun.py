"""The command and the call that repeat a result, or the selection of it that is reported."""

import inspect
import json
import shlex
from typing import Any

import xarray as xr

import rsmdask
from rsmdask.methods.built_in import BUILT_IN
from rsmdask.report import reading
from rsmdask.report.reading import json_attr
from rsmdask.report.text import printable

_LINE = 90
_FUNCTIONS = {"sweep": "sweep", "evaluation": "evaluate"}


def keywords_of(result: xr.Dataset) -> dict[str, Any]:
    """The call's keywords, narrowed to what the result holds, without switches that are off."""
    given = json_attr(result, "parameters", {})
    keywords = given | {"repeats": int(result.repeat.max()) + 1}
    for name in [*given, "band"]:
        axis = "method" if name == "methods" else name
        is_axis = axis in result.coords and result[axis].dims in [(axis,), ()]
        if is_axis and not (axis == "band" and given.get("fuse")):
            keywords[name] = result[axis].values.tolist()
    if "methods" in keywords:
        keywords = _without_unused_options(result, keywords)
    defaults = {name: each.default for name, each in _parameters(result).items()}
    return {
        name: value
        for name, value in keywords.items()
        if not (value is False and defaults.get(name) is False)
    }


def shell_command(result: xr.Dataset) -> str | None:
    """None if a method was given as an object."""
    if _objects(result):
        return None
    stores = shlex.join(_stores(result, "dataset").values())
    lines = [printable(f"rsmdask {_function(result)} {stores} OUT.zarr")]
    for name, value in keywords_of(result).items():
        option = printable(shlex.join(_words(result, name, value)))
        if len(lines[-1] + option) > _LINE:
            lines.append(" ")
        lines[-1] += f" {option}"
    return " \\\n".join(lines)


def python_call(result: xr.Dataset) -> str:
    objects = _objects(result)

    def method(label: str) -> str:
        return f"<your {label} object>" if label in objects else repr(label)

    lines = [_opened(result, "dataset")]
    for name, value in keywords_of(result).items():
        if name == "fit_on":
            text = _opened(result, "fit_on")
        elif name == "methods":
            text = f"[{', '.join(map(method, value))}]"
        else:
            text = method(value) if name == "method" else repr(_steps(value) or value)
        lines.append(f"{name}={text}")
    arguments = "".join(f"    {line},\n" for line in lines)
    repeats = result.repeat.values.tolist()
    selection = "" if repeats == list(range(len(repeats))) else f".sel(repeat={repeats})"
    return f"rsmdask.{_function(result)}(\n{arguments}){selection}"


def _function(result: xr.Dataset) -> str:
    return _FUNCTIONS[reading.kind_of(result)]


def _parameters(result: xr.Dataset) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(getattr(rsmdask, _function(result))).parameters)


def _words(result: xr.Dataset, name: str, value: Any) -> list[str]:
    """A keyword of the function is the flag of its name. Any other is an option of a method."""
    if name in json_attr(result, "options", []) or name not in _parameters(result):
        if name in reading.cell_axes(result):
            return ["--vary", f"{name}={_listed(value)}"]
        return ["--option", f"{name}={json.dumps(value, ensure_ascii=False)}"]
    flag = "--method" if name == "methods" else f"--{name.replace('_', '-')}"
    if name == "fit_on":
        return [word for path in _stores(result, "fit_on").values() for word in (flag, path)]
    if isinstance(value, bool):
        return [flag if value else flag.replace("--", "--no-")]
    if isinstance(value, dict):  # the options to tune
        return [flag, *(word for n, v in value.items() for word in ("--vary", f"{n}={_listed(v)}"))]
    return [flag, _listed(value, str)]


def _listed(values: Any, text: Any = json.dumps) -> str:
    if steps := _steps(values):
        return f"{steps[0]}:{steps[-1]}:{steps.step}"
    return ",".join(map(text, values if isinstance(values, list) else [values]))


def _steps(values: Any) -> range | None:
    """The values as a range, if they are four or more evenly rising whole numbers."""
    if isinstance(values, list) and len(values) > 3 and all(type(v) is int for v in values):
        steps = range(values[0], values[-1] + 1, max(1, values[1] - values[0]))
        return steps if list(steps) == values else None
    return None


def _stores(result: xr.Dataset, axis: str) -> dict[str, str]:
    """A path that stands for each data set. On the command line a store's name labels it."""
    if axis in result.dims:
        return {name: f"{name.removesuffix('.zarr')}.zarr" for name in result[axis].values.tolist()}
    return {"": "DATA.zarr" if axis == "dataset" else "OTHER.zarr"}


def _opened(result: xr.Dataset, axis: str) -> str:
    calls = {
        name: f"rsmdask.open_dataset({path!r})" for name, path in _stores(result, axis).items()
    }
    return calls.get("") or f"{{{', '.join(f'{name!r}: {call}' for name, call in calls.items())}}}"


def _objects(result: xr.Dataset) -> list[str]:
    labels = reading.of_each_dataset(result, "method")
    unnamed = [label for label in labels if label not in BUILT_IN and ":" not in label]
    objects = json_attr(result, "objects", unnamed)  # the first format did not record them
    return [label for label in labels if label in objects]


def _without_unused_options(table: xr.Dataset, keywords: dict[str, Any]) -> dict[str, Any]:
    """An option that only the methods outside a selection took would be refused."""
    taken = json_attr(table, "options_by_method", {})
    used = {name for label in keywords["methods"] for name in taken.get(label, ())}
    unused = {name for names in taken.values() for name in names} - used
    if not taken and "N" in table and table.N.isnull().all() and table.accuracy.notnull().all():
        unused = {"N", "m", "L", "tune"}  # the first format tells no more
    kept = {name: value for name, value in keywords.items() if name not in unused}
    if isinstance(tune := kept.get("tune"), dict):
        kept["tune"] = {name: values for name, values in tune.items() if name in used} or False
    elif tune and taken and reading.finished(table).all():
        kept["tune"] = any(table[name].notnull().any() for name in json_attr(table, "tuned", []))
    return kept
