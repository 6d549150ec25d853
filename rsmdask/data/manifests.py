"""Label files by a CSV manifest, or by a list with ``path label`` on each line."""

import csv
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path, PurePosixPath

from rsmdask.data.catalog import Catalog, Entry
from rsmdask.data.decoding import IMAGE_SUFFIXES
from rsmdask.data.files import MOST_FILE_BYTES, ImageFile, as_typed
from rsmdask.data.splits import split_named, unknown_split
from rsmdask.errors import InputError

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list", "")

# A line's number, and its cells by column.
_Row = tuple[int, dict[str, str]]

_COLUMNS = {name: name for name in ("path", *Entry._fields[1:])}
_COLUMNS |= dict.fromkeys(("file", "filename", "filepath", "image"), "path") | {"label": "palm"}
_SUFFIX = "(?:" + "|".join(map(re.escape, IMAGE_SUFFIXES)) + r")\b"
_MENTIONS_IMAGE = re.compile(_SUFFIX, re.IGNORECASE)
_LISTED = re.compile(rf'"?(.+{_SUFFIX})"?[\s,;]+"?([^\s,;"]+)"?[\s,;]*', re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_INVISIBLE = re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
_MOST_TITLE_LINES = 200
_HANDS = ("l", "r", "left", "right")


def read_manifest(path: Path, root: Path) -> Catalog:
    """Relative paths start at ``root``. Without shots, rows are in capture order."""
    lines = _lines(path)
    header = _find_header(lines)
    rows = list(_table_rows(path, lines, *header) if header else _list_rows(path, lines))
    if not rows:
        raise InputError(
            f"{path} names no images. Give a CSV file with the columns path and palm, "
            "or `path label` on each line."
        )
    filled = {"path", "palm"} | {name for _, cells in rows for name, cell in cells.items() if cell}
    entries = [
        _entry(path, root, line, {name: cell for name, cell in cells.items() if name in filled})
        for line, cells in rows
    ]
    check_spelling(path, entries)
    if "shot" not in filled:
        entries = _with_shots(path, entries)
    return Catalog("manifest" if header else "list file", entries, {})


def _lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MOST_FILE_BYTES:
            raise InputError(f"{path} is over {MOST_FILE_BYTES >> 20} MiB, the limit. Split it.")
        return path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (CSV UTF-8).") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """The index and the delimiter of the line that names the columns, below any title."""
    found = []
    for (index, line), delimiter in product(enumerate(lines[:_MOST_TITLE_LINES]), ",;\t|"):
        names = {_COLUMNS.get(cell.strip().strip('"').lower()) for cell in line.split(delimiter)}
        if "path" in names and delimiter in line and not _MENTIONS_IMAGE.search(line):
            found.append((-len(names - {None}), index, delimiter))  # a title may say "File" too
    return min(found)[1:] if found else None


def _table_rows(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    try:
        table = [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}.") from error
    header = [name.lower() for name in table[0][1]]
    columns = _columns(path, header)
    for line, cells in table[1:]:
        is_comment = cells and cells[0].startswith("#") and not any(cells[1:])
        if not any(cells) or is_comment or [cell.lower() for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header. "
                f"Put quotes around a cell that holds {delimiter!r}."
            )
        cells += [""] * len(header)
        yield line, {name: cells[index] for name, index in columns.items()}


def _columns(path: Path, header: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, title in enumerate(header):
        name = _COLUMNS.get(title)
        if name is None or (name != title and name in header):
            continue
        if columns.setdefault(name, index) != index:
            raise InputError(f"{path} has two columns for {name}. Keep one.")
    if "path" not in columns or not ("palm" in columns or {"person", "hand"} <= columns.keys()):
        raise InputError(
            f"{path} has the columns {', '.join(header)}. It needs path and palm, "
            "or path, person and hand."
        )
    return columns


def _list_rows(path: Path, lines: list[str]) -> Iterator[_Row]:
    started = False
    for line, text in enumerate(map(str.strip, lines), 1):
        if not text.strip(",;") or text.startswith("#"):
            continue
        if match := _LISTED.fullmatch(text):
            started = True
            yield line, {"path": match[1], "palm": match[2]}
        elif started or _MENTIONS_IMAGE.search(text):
            raise InputError(
                f"{path}, line {line} is not `path label`, and no header above it names the "
                "columns path and palm. Correct the line, or add the header."
            )


def _entry(manifest: Path, root: Path, line: int, cells: dict[str, str]) -> Entry:
    where = f"{manifest}, line {line}"
    for column, cell in cells.items():
        if not cell:
            raise InputError(f"{where} has no {column}. Fill it in, or remove the line.")
        if column != "path" and _CONTROL.search(cell):
            raise InputError(f"{where} has a control character in the {column} {cell!r}.")
    if cells.get("hand", "l").lower() not in _HANDS:
        raise InputError(f"{where} has the hand {cells['hand']!r}. Write left or right.")
    name = cells["path"].replace("\\", "/")
    if (file := _find_file(root, name)) is None:
        others = (folder for folder in (Path.cwd(), *root.parents) if _find_file(folder, name))
        raise InputError(
            f"{where}: there is no file {name}. Relative paths start at {root}, "
            f"unless you give --root {next(others, 'FOLDER')}"
        )
    labels = {key: as_typed(cells[key]) for key in cells.keys() - {"path"}}
    if "split" in labels:
        if (side := split_named(labels["split"])) is None:
            raise InputError(f"{where}: {unknown_split(labels['split'])}")
        labels["split"] = side
    entry = Entry(ImageFile(as_typed(name), file), **labels)
    if not (entry.palm or (entry.person and entry.hand)):
        raise InputError(f"{where} needs both a person and a hand. Fill them in.")
    return entry


def _find_file(root: Path, name: str) -> str | None:
    """The file's path. macOS stores accents apart from their letters, and others as typed."""
    spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    # Path.is_file raises on some mistyped paths.
    return next(filter(os.path.isfile, (str(root / spelling) for spelling in spellings)), None)


def check_spelling(path: Path | str, entries: list[Entry]) -> None:
    """Refuse labels that differ only as by a slip, which would split a palm in two."""
    for field in ("palm", "person", "band"):
        spellings: dict[str, str] = {}
        for label in sorted({getattr(entry, field) for entry in entries}):
            plain = unicodedata.normalize("NFKC", _INVISIBLE.sub("", label)).casefold().rstrip(".")
            if spellings.setdefault(plain, label) != label:
                raise InputError(
                    f"{path} has the {field}s {spellings[plain]!r} and {label!r}. "
                    "Spell them alike if they are one, and further apart if not."
                )


def _with_shots(path: Path, entries: list[Entry]) -> list[Entry]:
    """Number the shots of a manifest that has no such column, alike in a capture's bands."""
    visits: dict[tuple[str, ...], dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        visit = (entry.palm, entry.person, entry.hand[:1].lower(), entry.session, entry.split)
        visits[visit][entry.band].append(entry)
    numbered: list[Entry] = []
    for bands in visits.values():
        groups = sorted(bands.values(), key=len, reverse=True)
        shots: dict[object, int] = {}
        for group, captures in zip(groups, _captures(path, groups), strict=True):
            for entry, capture in zip(group, captures, strict=True):
                shot = shots.setdefault(capture, len(numbered))
                numbered.append(entry._replace(shot=str(shot)))
    return numbered


def _captures(path: Path, groups: list[list[Entry]]) -> list[list[str]] | list[range]:
    """A key for each entry of each band, equal for the bands of one capture.

    It is the file's name without its band where those match up, and else the entry's position.
    """
    if len(groups) > 1:
        names = [[_name_without_band(entry) for entry in group] for group in groups]
        distinct = all(len(set(group)) == len(group) for group in names)
        if distinct and all(set(group) & set(names[0]) for group in names):
            return names
    if len(groups[0]) != len(groups[-1]):
        raise InputError(
            f"{path}: the bands of the palm in {groups[0][0].picture.name} have different numbers "
            "of images, and nothing says which belong together. Add a shot column."
        )
    return [range(len(group)) for group in groups]


def _name_without_band(entry: Entry) -> str:
    return PurePosixPath(entry.picture.name).stem.lower().replace(entry.band.lower(), "", 1)
