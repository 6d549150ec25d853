"""The methods by name. A new one is a file and a line here.

The command's help lists them, so this module loads no array library until a method is made.
"""

import dataclasses
import pkgutil
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

from rsmdask.errors import InputError

if TYPE_CHECKING:
    from rsmdask.methods.contract import Method

BUILT_IN = {
    "rsm": "rsm.method:RSM",
    "rsm-robust": "robust.method:RobustRSM",
    "rsm-lbp": "textures:SubspaceLBP",
    "rsm-bsif": "textures:SubspaceBSIF",
    "lbp": "textures:LBP",
    "bsif": "textures:BSIF",
    "pca": "holistic.vectors:PCA",
    "2dpca": "holistic.matrices:PCA2D",
    "lda": "holistic.vectors:LDA",
    "2dlda": "holistic.matrices:LDA2D",
    "2dlpp": "holistic.matrices:LPP2D",
    "lrc": "holistic.regression:LRC",
    "src": "holistic.regression:SRC",
    "palmcode": "codes.definitions:PalmCode",
    "compcode": "codes.definitions:CompetitiveCode",
    "ordinal": "codes.definitions:OrdinalCode",
    "fusioncode": "codes.definitions:FusionCode",
    "rloc": "codes.definitions:RLOC",
    "bocv": "codes.definitions:BOCV",
    "ebocv": "codes.definitions:EBOCV",
    "hoc": "codes.definitions:HOC",
    "doc": "codes.definitions:DOC",
}

# Callers may give these with any method.
_GENERAL_OPTIONS = {"N", "m", "L", "size", "equalize"}


def make_methods(
    wanted: "Sequence[str | Method]", options: Mapping[str, Any]
) -> "dict[str, Method]":
    """Methods by label, from names, ``module:Class`` paths or instances.

    Each one given by name takes those ``options`` that are its fields and are not None.
    """
    from rsmdask.methods.contract import Method

    given = {option: value for option, value in options.items() if value is not None}
    unused = set(given)
    methods: dict[str, Method] = {}
    for entry in wanted:
        if isinstance(entry, Method):
            label, method = getattr(entry, "name", type(entry).__name__), entry
        else:
            kind = _find(entry, Method)
            fields: Any = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
            taken = given.keys() & {field.name for field in fields}
            label, method = entry, kind(**{option: given[option] for option in taken})
            unused -= taken
        if label in methods:
            raise InputError(f"The method {label} is given twice.")
        methods[label] = method
    if not methods:
        raise InputError("No method is given.")
    for (label, method), option in product(methods.items(), sorted(unused)):
        if option in _GENERAL_OPTIONS and getattr(method, option, given[option]) != given[option]:
            raise InputError(f"{label} is given as an object, so set its {option} on the object.")
    if unused := unused - _GENERAL_OPTIONS:
        raise InputError(f"None of {', '.join(methods)} takes the option {min(unused)}.")
    return methods


def _find(name: object, base: "type[Method]") -> "type[Method]":
    if isinstance(name, type):
        raise InputError(f"{name.__name__} is a class. Give an object of it: {name.__name__}().")
    if str(name) in BUILT_IN:
        return pkgutil.resolve_name(f"rsmdask.methods.{BUILT_IN[str(name)]}")
    if not isinstance(name, str) or ":" not in name:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(BUILT_IN)}.")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot load the method {name}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{name} is not a subclass of rsmdask.Method.")
    return found
