"""Label files by a user's pattern, such as ``{band}/{palm}/{session}_{shot}.jpg``."""

import re

from rsmdask.data.catalog import Catalog, Entry
from rsmdask.data.decoding import IMAGE_SUFFIXES
from rsmdask.data.files import ImageFile, Skipped, as_typed
from rsmdask.errors import InputError

FIELDS = Entry._fields[1:]

_TOKEN = re.compile(r"(\{[^{}]*\}|\*)")
_FIELD = re.compile(rf"\{{({'|'.join(FIELDS)})(?::(d|[1-9]\d?))?\}}")


def apply_pattern(pattern: str, files: list[ImageFile], skipped: Skipped) -> Catalog:
    """Label the files whose paths end as ``pattern`` does. It must read each in only one way."""
    shortest, longest = _compile(pattern, "?"), _compile(pattern, "")
    named = shortest.groupindex
    if "palm" not in named and not ("person" in named and "hand" in named):
        raise InputError(f"The pattern {pattern!r} needs {{palm}}, or {{person}} and {{hand}}.")
    entries = []
    for file in files:
        path = f"/{file.name}"
        match, other = shortest.search(path), longest.search(path)
        if not (match and other):
            skipped.setdefault("does not match the pattern", []).append(file.name)
            continue
        fields = fields_of(match)
        for field, value in other.groupdict().items():
            if value != fields[field]:
                raise InputError(
                    f"In {file.name}, {{{field}}} could be {fields[field]!r} or {value!r}. Spell "
                    f"out the separators, or use {{{field}:d}} (digits) or {{{field}:3}} (a width)."
                )
        entries.append(Entry(file, **fields))
    if not entries:
        raise InputError(
            f"The pattern {pattern!r} matches no file. It must match the end of a path "
            f"such as {files[0].name}."
        )
    return Catalog(f"pattern {pattern}", entries, skipped)


def fields_of(match: re.Match[str]) -> dict[str, str]:
    """The fields that a path has. If it has no shot, the path without its band stands in."""
    fields = {name: value for name, value in match.groupdict().items() if value is not None}
    if "shot" not in fields:
        start, end = match.span("band") if "band" in fields else (0, 0)
        fields["shot"] = (match.string[:start] + match.string[end:]).rpartition(".")[0]
    return fields


def _compile(pattern: str, lazy: str) -> re.Pattern[str]:
    """The pattern as a regular expression, whose fields are lazy if ``lazy`` is "?"."""
    text = as_typed(pattern)
    text = text.replace("\\", "/").removeprefix("./").removeprefix("**/").lstrip("/")
    has_suffix = text.lower().endswith(IMAGE_SUFFIXES)
    seen: set[str] = set()
    expression = ""
    for segment in re.sub(r"\.(\*|\{ext\})$", "", text).split("/"):
        tokens = _TOKEN.split(re.sub(r"\*+", "*", segment))
        expression += "/"
        for token in tokens:
            if token == "*":
                expression += f"[^/]*{lazy}"
            elif field := _FIELD.fullmatch(token):
                name, form = field.groups()
                value = _value(name, form, lazy, alone=len(tokens) == 3)
                expression += f"(?P={name})" if name in seen else f"(?P<{name}>{value})"
                seen.add(name)
            elif "{" in token or "}" in token:
                known = ", ".join(f"{{{name}}}" for name in FIELDS)
                raise InputError(
                    f"{token} in the pattern is no field. Use {known}, or * for any text."
                )
            else:
                expression += re.escape(token)
    return re.compile(expression + ("$" if has_suffix else r"\.\w+$"), re.IGNORECASE)


def _value(name: str, form: str | None, lazy: str, *, alone: bool) -> str:
    """What a field matches. ``form`` follows its colon; ``alone`` if it is a whole name."""
    if name == "hand":
        return "left|right|l|r"
    if form:
        return rf"\d+{lazy}" if form == "d" else f"[^/]{{{form}}}"
    if name in ("session", "shot") and not alone:
        return rf"[^\W_]+{lazy}"
    return f"[^/]+{lazy}"
