"""From a method as a user names it, with its options, to a `MethodSpec`."""

import dataclasses
import functools
import importlib.metadata
import inspect
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rsmdask.errors import InputError
from rsmdask.methods import user_code
from rsmdask.methods.built_in import BUILT_IN, PRECOMPUTED
from rsmdask.methods.contract import Matcher, Method
from rsmdask.methods.notation import parse_method
from rsmdask.methods.spec import EQUALIZE, MethodSpec, option_names

ENTRY_POINTS = "rsmdask.methods"

_OURS = BUILT_IN | PRECOMPUTED


def load_method(method: str | Method, /, **options: Any) -> MethodSpec:
    """One method, ready to be called.

    Parameters
    ----------
    method
        A built-in or installed name, or ``module:Class``, either of which may carry options as in
        ``rsm(N=4)``. Or an object.
    **options
        More of the method's options. One that it does not take is refused.

    Examples
    --------
    >>> load_method("compcode(shift=1)", equalize=True).options
    {'equalize': True, 'shift': 1}
    """
    return load_methods([method], options)[0]


def load_methods(wanted: Sequence[str | Method], options: Mapping[str, Any]) -> list[MethodSpec]:
    """Several methods, of which each takes those ``options`` that it has and does not carry.

    Parameters
    ----------
    wanted
        Each as for `load_method`.
    options
        One that is None counts as not given. One that no method uses is refused.

    Examples
    --------
    >>> [spec.options.get("N") for spec in load_methods(["rsm", "rsm(N=2)", "pca"], {"N": 4})]
    [4, 2, None]
    """
    if not wanted:
        raise InputError("No method is given.")
    given = {option: value for option, value in options.items() if value is not None}
    specs = [_load(method, given) for method in wanted]
    labels = [spec.label for spec in specs]
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(f"The method {label} is given twice.")
    check_options_are_used(given, specs)
    return specs


def check_options_are_used(options: Iterable[str], specs: Sequence[MethodSpec]) -> None:
    for option in options:
        if not any(option in open_options(spec) for spec in specs):
            raise InputError(_unused(option, specs))


def open_options(spec: MethodSpec) -> set[str]:
    """The method's options, but for those that its label settles."""
    carried = parse_method(spec.label)[1] if spec.name else {}
    return {EQUALIZE, *option_names(type(spec.method))} - carried.keys()


def option_defaults(wanted: Sequence[str | Method]) -> dict[str, Any]:
    """What each option of these methods is when it is not given, if it need not be."""
    defaults: dict[str, Any] = {EQUALIZE: False}
    for method in reversed(wanted):
        if isinstance(method, str):
            kind = _find(parse_method(method)[0])
            parameters = inspect.signature(kind).parameters.values()
            defaults |= {p.name: p.default for p in parameters if p.default is not p.empty}
            fields: Any = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
            for field in fields:
                if callable(field.default_factory):
                    defaults[field.name] = field.default_factory()
        elif isinstance(method, Method):
            defaults |= {name: getattr(method, name, None) for name in option_names(type(method))}
    return defaults


def installed_methods() -> dict[str, str]:
    """The ``module:Class`` of each name that another package gives under the entry point."""
    points = importlib.metadata.entry_points(group=ENTRY_POINTS)
    return {point.name: point.value for point in points if point.name not in _OURS}


def _load(wanted: str | Method, options: dict[str, Any]) -> MethodSpec:
    if isinstance(wanted, Method):
        label, name, method = getattr(wanted, "name", type(wanted).__name__), None, wanted
        for option in options.keys() & set(option_names(type(method))):
            own: Any = getattr(method, option, None)
            if not np.array_equal(own, options[option]):
                raise InputError(
                    f"{label} is given as an object, so set its {option} on the object."
                )
    elif isinstance(wanted, str):
        label, (name, carried) = wanted.strip(), parse_method(wanted)
        options = options | carried
        method = _make(name, options, carried)
    elif isinstance(wanted, type):
        raise InputError(
            f"{wanted.__name__} is a class. Give an object of it: {wanted.__name__}()."
        )
    else:
        raise InputError(f"{wanted!r} is no method. Give a name, or an rsmdask.Method.")

    code = None if user_code.is_built_in(type(method)) else user_code.UserCode.of(label, method)
    spec = MethodSpec(label, name, code, method)
    if not (spec.learns or isinstance(method, Matcher)):
        raise InputError(f"{label} cannot score. Give it `fit`, or subclass rsmdask.Matcher too.")
    if EQUALIZE in options and EQUALIZE not in option_names(type(method)):
        return spec.with_options({EQUALIZE: options[EQUALIZE]})
    return spec


def _make(name: str, options: dict[str, Any], carried: dict[str, Any]) -> Method:
    kind = _find(name)
    known = option_names(kind)
    if unknown := carried.keys() - {EQUALIZE, *known}:
        listed = ", ".join(dict.fromkeys([*known, EQUALIZE]))
        raise InputError(f"{name} has no option {min(unknown)}. It has {listed}.")
    for option, parameter in inspect.signature(kind).parameters.items():
        if option in known and option not in options and parameter.default is parameter.empty:
            raise InputError(f"{name} needs its option {option!r}, as in {name}({option}=...).")
    try:
        return kind(**{option: options[option] for option in known if option in options})
    except TypeError as error:
        raise InputError(f"Cannot make the method {name}: {error}.") from error


def _find(name: str) -> type[Method]:
    if name in _OURS:
        return pkgutil.resolve_name(f"rsmdask.methods.{_OURS[name]}")
    if not (path := name if ":" in name else installed_methods().get(name)):
        known = ", ".join([*_OURS, *installed_methods()])
        raise InputError(f"There is no method {name!r}. Choose from {known}, or give module:Class.")
    module, _, attributes = path.partition(":")
    try:
        found = functools.reduce(getattr, attributes.split("."), user_code.import_current(module))
    except (ImportError, AttributeError, ValueError, SyntaxError, TypeError) as error:
        raise InputError(f"Cannot load the method {name}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise InputError(f"{name} is not a subclass of rsmdask.Method.")
    return found


def _unused(option: str, specs: Sequence[MethodSpec]) -> str:
    labels = ", ".join(spec.label for spec in specs)
    if any(option in spec.options for spec in specs):
        return f"{option} is given twice: in {labels}, and by itself. Give it once."
    known = ", ".join(sorted({name for spec in specs for name in open_options(spec)}))
    return f"None of {labels} takes the option {option}. The options are {known}."
