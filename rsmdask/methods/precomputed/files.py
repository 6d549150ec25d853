"""Read a matrix from .npy, .npz or .csv, and find each sample's row in it."""

import csv
import zipfile
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from rsmdask.errors import InputError
from rsmdask.methods.contract import SampleList

_NAME_ARRAYS = ("files", "probes", "gallery")


class NamedMatrix(NamedTuple):
    """The file names of its rows and columns are None where the file has none."""

    values: np.ndarray
    rows: list[str] | None = None
    columns: list[str] | None = None


def read_matrix(path: Path) -> NamedMatrix:
    readers = {".npy": _read_npy, ".npz": _read_npz, ".csv": _read_csv}
    if path.suffix.lower() not in readers:
        raise InputError(f"{path} must be a .npy, .npz or .csv file. Save it with numpy.save.")
    try:
        values, rows, columns = readers[path.suffix.lower()](path)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, csv.Error) as error:
        raise InputError(f"Cannot read {path} as plain numbers and names: {error}") from error
    if values.dtype.kind not in "biuf" or values.ndim != 2 or not values.size:
        raise InputError(
            f"{path} must hold a matrix of real numbers, with a row for each sample. "
            f"It holds {values.dtype} of shape {values.shape}."
        )
    if rows is not None and len(rows) != len(values):
        raise InputError(f"{path} has {len(rows):,} file names for {len(values):,} rows.")
    precision = np.float32 if np.result_type(values, np.float32) == np.float32 else np.float64
    return NamedMatrix(values.astype(precision, copy=False), rows, columns)


def places_by_order(count: int, samples: SampleList, path: Path, what: str) -> np.ndarray:
    """(sample,) places among ``count`` rows or columns, which may leave out failures; or -1."""
    total, usable = len(samples.files), len(samples.usable)
    if count not in (total, usable):
        without = f", {usable:,} of them with an image" if usable < total else ""
        raise InputError(
            f"{path} has {count:,} {what}, and the data set has {total:,} samples{without}. "
            "Give one for each sample in the data set's order, or name them by their files."
        )
    places = np.full(total, -1)
    places[samples.usable] = samples.usable if count == total else np.arange(count)
    return places


def places_by_name(names: list[str], samples: SampleList, path: Path) -> np.ndarray:
    """(sample,) places among ``names``, or -1. Either name may have more leading folders."""
    exact = {_parts(name): place for place, name in enumerate(names)}
    if len(exact) < len(names):
        twice = next(name for place, name in enumerate(names) if exact[_parts(name)] != place)
        raise InputError(f"{path} names {twice} twice.")

    places, endings = np.full(len(samples.files), -1), defaultdict(list)
    for parts, place in exact.items():
        for start in range(1, len(parts)):
            endings[parts[start:]].append(place)
    for sample in samples.usable:
        if not (own := _parts(samples.files[sample])):
            raise InputError(f"{path} names its rows, but the data set's samples have no files.")
        shorter = [exact[own[start:]] for start in range(len(own)) if own[start:] in exact]
        found = shorter[:1] if own in exact else endings.get(own) or shorter[:1]
        if len(found) > 1:
            listed = " and ".join(names[place] for place in found[:2])
            raise InputError(
                f"{path} has {listed}, either of which may be {samples.files[sample]}."
            )
        places[sample] = found[0] if found else -1
    taken, counts = np.unique(places[places >= 0], return_counts=True)
    if (counts > 1).any():
        name = names[taken[counts.argmax()]]
        raise InputError(f"{name} in {path} fits several samples. Name it with its folders.")
    return places


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.strip().replace("\\", "/")).parts


def _read_npy(path: Path) -> NamedMatrix:
    with path.open("rb") as file:
        return NamedMatrix(np.lib.format.read_array(file, allow_pickle=False))


def _read_npz(path: Path) -> NamedMatrix:
    """One matrix, with or without arrays of names; or else a vector under each file name."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    texts = {key: array for key, array in arrays.items() if array.dtype.kind in "US"}
    matrices = [array for key, array in arrays.items() if key not in texts and array.ndim == 2]
    if len(matrices) != 1 and not texts:
        return NamedMatrix(np.stack([array.ravel() for array in arrays.values()]), list(arrays))
    if len(matrices) != 1 or (texts and not texts.keys() & set(_NAME_ARRAYS)):
        raise ValueError(f"it has {', '.join(arrays)}. Give one matrix, and its names as `files`.")
    names = {key: array.astype(str).ravel().tolist() for key, array in texts.items()}
    rows, columns = (names.get(key, names.get("files")) for key in _NAME_ARRAYS[1:])
    return NamedMatrix(matrices[0], rows, columns)


def _read_csv(path: Path) -> NamedMatrix:
    """Rows may start with a name, under a heading that may name the columns."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = [line for line in csv.reader(file) if line]
    if not lines:
        raise ValueError("it is empty.")
    has_names = not _is_number(lines[-1][0])
    has_heading = not lines[0][0] or not all(map(_is_number, lines[0][has_names:]))
    heading = lines.pop(0)[has_names:] if has_heading else None
    values = np.array([[cell or "nan" for cell in line[has_names:]] for line in lines], float)
    rows = [line[0] for line in lines] if has_names else None
    is_named = has_names and heading and not any(map(_is_number, heading))
    return NamedMatrix(values, rows, heading if is_named else rows)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
