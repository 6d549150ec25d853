"""Label the images of a .npz or .mat file. Nothing in it is ever unpickled."""

import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rsmdask.data.catalog import Catalog, Entry
from rsmdask.data.dataset import checked_arrays
from rsmdask.data.decoding import MOST_PIXELS
from rsmdask.data.files import as_typed
from rsmdask.data.pictures import ArrayImage
from rsmdask.errors import InputError
from rsmdask.labels import checked_labels

ARRAY_SUFFIXES = (".npz", ".mat")
MOST_ARRAY_BYTES = 4 << 30

_NAMES = {
    "images": ("images", "image", "x", "data"),
    "palms": ("palms", "palm", "labels", "label", "y"),
    "sessions": ("sessions", "session"),
    "persons": ("persons", "person"),
    "bands": ("bands", "band"),
    "split": ("split", "splits"),
}
_MATLAB_BYTES = {"int8": 1, "uint8": 1, "logical": 1, "int16": 2, "uint16": 2, "single": 4}


def read_arrays(path: Path) -> Catalog:
    """The variables ``images`` and ``palms``, and optionally sessions, persons, bands, split."""
    is_matlab = path.suffix.lower() == ".mat"
    try:
        arrays, unused = (_read_mat if is_matlab else _read_npz)(path)
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(f"{path} is a MATLAB 7.3 file. Save it with save(..., '-v7').") from error
    except Exception as error:  # NumPy's and SciPy's readers raise many unrelated types
        raise InputError(
            f"Cannot read {path} ({error}). Save plain arrays of numbers or text, with no objects."
        ) from error

    given = {role: np.atleast_1d(np.squeeze(array)) for role, array in arrays.items()}
    given["images"] = _sample_first(path, arrays["images"], len(given["palms"]), is_matlab)
    split = given.pop("split", None)
    images, labels = checked_arrays(**given)
    if split is not None:
        labels["split"] = checked_labels("split", split, len(images))
    if math.prod(images.shape[2:]) > MOST_PIXELS:
        raise InputError(f"{path} has images over {MOST_PIXELS // 10**6} megapixels, the limit.")
    images = images.astype(np.uint8 if images.dtype == bool else images.dtype.name, copy=False)
    bands = list(map(as_typed, labels.pop("band").tolist()))
    texts = zip(*(map(_text, values.tolist()) for values in labels.values()), strict=True)
    entries = [
        Entry(
            ArrayImage(f"{path.name}[{index}]", image),
            band=band,
            shot=str(index),
            **dict(zip(labels, text, strict=True)),
        )
        for index, text in enumerate(texts)
        for band, image in zip(bands, images[index], strict=True)
    ]
    return Catalog("arrays", entries, {"a variable that is not used": unused} if unused else {})


_Variables = tuple[dict[str, np.ndarray], list[str]]


def _read_npz(path: Path) -> _Variables:
    with zipfile.ZipFile(path) as archive:
        sizes = {item.filename.removesuffix(".npy"): item.file_size for item in archive.infolist()}
    with np.load(path, allow_pickle=False) as arrays:
        return _load(path, sizes, arrays.__getitem__)


def _read_mat(path: Path) -> _Variables:
    from scipy.io import loadmat, whosmat

    sizes = {
        name: math.prod(shape) * _MATLAB_BYTES.get(kind, 8) for name, shape, kind in whosmat(path)
    }
    return _load(path, sizes, lambda name: _uncelled(loadmat(path, variable_names=[name])[name]))


def _uncelled(array: np.ndarray) -> np.ndarray:
    """A MATLAB cell array or character matrix as a plain array."""
    if array.dtype == object:
        array = np.array([np.squeeze(cell) for cell in array.ravel()])
    # MATLAB pads the rows of a character matrix.
    return np.char.rstrip(array) if array.dtype.kind == "U" else array


def _load(path: Path, sizes: dict[str, int], load: Callable[[str], np.ndarray]) -> _Variables:
    """Load the variable that plays each role in `_NAMES`, and list those that play none."""
    chosen = {}
    for role, aliases in _NAMES.items():
        names = [role] if role in sizes else [name for name in sizes if name.lower() in aliases]
        if len(names) > 1 or (not names and role in ("images", "palms")):
            raise InputError(
                f"{path} has the variables {', '.join(sizes)}, and it is not clear which holds the "
                f"{role}. Name that one {role}."
            )
        if names:
            chosen[role] = names[0]
    if sum(sizes[name] for name in chosen.values()) > MOST_ARRAY_BYTES:
        raise InputError(
            f"{path} unpacks to over {MOST_ARRAY_BYTES >> 30} GiB, the limit for arrays. "
            "Save the images as files."
        )
    unused = [name for name in sizes if name not in chosen.values()]
    return {role: load(name) for role, name in chosen.items()}, unused


def _sample_first(path: Path, images: np.ndarray, count: int, is_matlab: bool) -> np.ndarray:
    """Put the sample axis first, as MATLAB does not, and drop a last axis of one grey channel."""
    if images.ndim == 4 and images.shape[-1] == 1 < count:
        images = images[..., 0]
    if images.ndim not in (3, 4) or images.shape[-1] != count:
        return images
    if images.shape[0] != count:
        return images.transpose(*range(images.ndim - 1, 1, -1), 0, 1)
    if is_matlab:
        raise InputError(
            f"{path} has {count} labels and images of shape {images.shape}, so either end may be "
            "the samples. Save the images as a cell array."
        )
    return images


def _text(label: Any) -> str:
    return as_typed(str(int(label) if isinstance(label, float) and label.is_integer() else label))
