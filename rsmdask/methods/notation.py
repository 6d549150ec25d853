"""Methods and values as they are typed, such as ``rsm(N=4)``. Text is parsed, never evaluated."""

import ast
import contextlib
import json
import re
from typing import Any

from rsmdask.errors import InputError

# A quote opens a string only at the start of a value, so that bob's.npy is plain text.
_TOKEN = re.compile(r"""(?:^|(?<=[=,(\[{:]))\s*(?:"(?:[^"\\]|\\.)*"|'[^']*')|.""", re.DOTALL)
_CALL = re.compile(r"\s*([^()]+?)\s*(?:\((.*)\))?\s*", re.DOTALL)
_DECIMAL = re.compile(r"[+-]?(\d+\.\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def split_list(text: str) -> list[str]:
    """Cut at each comma that is outside brackets and quotes.

    >>> split_list("rsm(N=4,m=2), pca")
    ['rsm(N=4,m=2)', 'pca']
    """
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    if depth:
        raise InputError(f"The brackets of {text!r} do not match.")
    return [part.strip() for part in parts]


def parse_value(text: str) -> Any:
    """A number, True, False, None, a list or a quoted string, as in JSON or Python; or else text.

    >>> [parse_value(text) for text in ("1", ".5", "False", "[1, 2]", "'7'", "net.npy")]
    [1, 0.5, False, [1, 2], '7', 'net.npy']
    """
    text = text.strip()
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=str)
    if _DECIMAL.fullmatch(text):
        return float(text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if text in ("True", "False", "None") or text.startswith(("(", "[")):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text)
    return text


def parse_assignments(pairs: list[str], where: str) -> dict[str, str]:
    """The text after each ``NAME=``, by name. ``where`` says in an error where they were typed."""
    found = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not (equals and name.isidentifier() and text):
            raise InputError(f"{where}: {pair!r} must look like NAME=VALUE.")
        if name in found:
            raise InputError(f"{where}: {name} is given twice. Give it once.")
        found[name] = text
    return found


def parse_method(text: str) -> tuple[str, dict[str, Any]]:
    """A method's name, and the options that it carries.

    >>> parse_method("mine:Cells(cells=4, file=net.npy)")
    ('mine:Cells', {'cells': 4, 'file': 'net.npy'})
    """
    if not (call := _CALL.fullmatch(text)):
        raise InputError(f"The method {text!r} must look like rsm or rsm(N=4,m=10).")
    pairs = [pair for pair in split_list(call[2] or "") if pair]
    return call[1], {name: parse_value(v) for name, v in parse_assignments(pairs, text).items()}
