"""How a gallery names its method, and finds it again without running code that the store names."""

import json
import os
from typing import Any

import numpy as np

from rsmdask.errors import InputError
from rsmdask.methods.built_in import BUILT_IN
from rsmdask.methods.contract import Method
from rsmdask.methods.notation import parse_method
from rsmdask.methods.registry import installed_methods, load_method
from rsmdask.methods.spec import MethodSpec


def name_of(spec: MethodSpec) -> str:
    """A short name where the method has one, and else ``module:Class``."""
    kind = type(spec.method)
    path = f"{kind.__module__}:{kind.__qualname__}"
    short = {f"rsmdask.methods.{place}": name for name, place in BUILT_IN.items()}
    return spec.name or short.get(path, path)


def options_of(spec: MethodSpec) -> dict[str, Any]:
    """Its options as JSON values."""

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise InputError(
            f"A gallery cannot store an option of {spec.label} that is a {type(value).__name__}. "
            "Give it numbers, text, paths or arrays."
        )

    return json.loads(json.dumps(spec.options, default=plain))


def loaded(name: str, options: dict[str, Any], given: str | Method | None) -> MethodSpec:
    """The stored method. A user's class must be ``given`` again, unless it is installed."""
    if given is None:
        if name in BUILT_IN or any(name in point for point in installed_methods().items()):
            return load_method(name, **options)
        raise InputError(
            f"This gallery uses the method {name!r}, and a gallery never imports code by itself. "
            "If you trust that code, name it with --method, or as Gallery.open(path, method)."
        )
    if isinstance(given, str):
        path, settled = parse_method(given)
        if _class_name(path) != _class_name(name):  # its module may have moved
            raise InputError(f"This gallery uses the method {name!r}, not {path}.")
        spec = load_method(path, **options)
    else:
        spec = load_method(given, equalize=options.get("equalize"))
        if type(given).__qualname__ != _class_name(name):
            raise InputError(f"This gallery uses the method {name!r}, not {spec.label}.")
        settled = options_of(spec)
    for option, value in settled.items():
        if value != options.get(option):
            raise InputError(f"This gallery has {option}={options.get(option)!r}, not {value!r}.")
    return spec


def _class_name(name: str) -> str:
    return (BUILT_IN | installed_methods()).get(name, name).rpartition(":")[2]
