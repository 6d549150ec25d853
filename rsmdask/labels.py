"""What counts as a usable label, however a data set was made, and how labels are numbered."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rsmdask.errors import InputError

GRAY = "gray"


def checked_labels(name: str, given: ArrayLike | None, count: int) -> np.ndarray:
    """(sample,) texts or numbers. A missing label would pass for a palm of its own."""
    if type(given) is np.ndarray and given.shape == (count,) and _are_all_usable(given):
        return given
    # As objects, because NumPy would turn a NaN among texts into the text "nan".
    labels = np.asarray(given, dtype=object)
    if labels.shape != (count,):
        raise InputError(
            f"There are {count} samples, but {name} has shape {labels.shape}. "
            "Give one label for each sample."
        )
    values = [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else label
        for label in labels.tolist()
    ]
    for sample, label in enumerate(values):
        is_text = isinstance(label, str)
        is_number = isinstance(label, int | float | np.integer | np.floating | np.bool_)
        if not (label.strip() if is_text else is_number and math.isfinite(float(label))):
            raise InputError(f"Sample {sample} has {label!r} in {name}. Label every sample.")
        if is_text != isinstance(values[0], str):
            raise InputError(f"{name} mixes text and numbers. Use one or the other.")
    typed = np.asarray(given)
    return np.array(values) if typed.dtype.kind in "OST" else typed


def _are_all_usable(labels: np.ndarray) -> bool:
    """A quick answer for the usual arrays. False only means that each label needs a look."""
    if labels.dtype.kind == "U":
        return bool(np.strings.str_len(np.strings.strip(labels)).all())
    return labels.dtype.kind in "biu"


def session_numbers(sessions: ArrayLike | None, count: int) -> np.ndarray:
    if sessions is None:
        return np.ones(count, np.int64)
    numbers = checked_labels("sessions", sessions, count)
    if numbers.dtype.kind not in "biuf" or (numbers % 1).any():
        raise InputError("sessions must be whole numbers. Number them in capture order: 1, 2, ...")
    return numbers if numbers.dtype.kind in "iu" else numbers.astype(np.int64)


def texts(names: ArrayLike) -> np.ndarray:
    """One name or several, such as 850 or "NIR", as fixed-width text. Zarr's is not."""
    return np.array(np.atleast_1d(names).tolist(), str)


def band_names(bands: ArrayLike | None, count: int) -> np.ndarray:
    names = texts(GRAY if bands is None else bands)
    if names.shape != (count,) or len(set(names)) != count:
        raise InputError(f"The images have {count} bands. Give the bands as many different names.")
    return names


def renumbered(labels: np.ndarray) -> np.ndarray:
    """0, 1, ... in the order that the labels first appear, so that their spelling has no effect."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def place_in_palm(palms: np.ndarray) -> np.ndarray:
    """For each sample, how many samples of its palm come before it."""
    order = np.argsort(palms, kind="stable")
    places = np.empty(len(palms), int)
    places[order] = np.arange(len(palms)) - np.searchsorted(palms[order], palms[order])
    return places
