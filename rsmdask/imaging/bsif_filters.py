"""Banks of BSIF filters, (side, side, bit): learned from images, or read from a file."""

import os
from pathlib import Path

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from rsmdask.errors import InputError
from rsmdask.threads import one_blas_thread

LEARNED_SHAPE = (7, 7, 8)
BITS = range(5, 13)
LONGEST_SIDE = 31

_PATCHES = 50_000
_ICA_STEPS = 100
_NEGLIGIBLE = 1e-10  # of the largest variance
_VARIABLE = "ICAtextureFilters"


def learn_filters(images: np.ndarray, seed: int) -> np.ndarray:
    """Kannala and Rahtu's procedure, on random patches of (sample, row, col) images.

    The patches lose their mean and their contrast, PCA whitens their strongest directions,
    and ICA rotates those. Any rotation gives uncorrelated responses, so ICA need not converge.
    """
    side, _, bits = LEARNED_SHAPE
    random = np.random.default_rng(seed)
    windows = sliding_window_view(images, (side, side), axis=(1, 2))
    places = random.integers(windows.shape[:3], size=(_PATCHES, 3))
    patches = windows[tuple(places.T)].reshape(_PATCHES, -1).astype(np.float64)
    patches -= patches[:, :1]  # so that a flat patch is exactly zero
    patches -= patches.mean(axis=1, keepdims=True)
    # A code ignores contrast, so a faint vein must count as much as a deep line.
    contrast = np.linalg.norm(patches, axis=1, keepdims=True)
    patches /= np.where(contrast > 0, contrast, 1)
    with one_blas_thread():
        variances, axes = np.linalg.eigh(patches.T @ patches / _PATCHES)
        if variances[-bits] <= _NEGLIGIBLE * variances[-1]:
            raise InputError(
                f"The training images have too little texture to learn {bits} BSIF filters from. "
                "Give a bank with --filters FILE.mat."
            )
        # An eigenvector's sign is arbitrary, and would change where ICA ends.
        axes *= np.sign(random.normal(size=len(axes)) @ axes)
        whitening = axes[:, -bits:] / np.sqrt(variances[-bits:])
        rotation = independent_rotation(patches @ whitening, random.normal(size=(bits, bits)))
        return (whitening @ rotation).reshape(side, side, bits)


def independent_rotation(white: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Symmetric FastICA with the log-cosh contrast (Hyvärinen, 1999), on (patch, bit) rows."""
    rotation = _nearest_rotation(start)
    for _ in range(_ICA_STEPS):
        squashed = np.tanh(white @ rotation)
        slopes = len(white) - np.einsum("pb,pb->b", squashed, squashed)
        rotation = _nearest_rotation(white.T @ squashed - rotation * slopes)
    return rotation


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def read_filters(path: str | os.PathLike[str]) -> np.ndarray:
    """The variable ``ICAtextureFilters`` of a .mat file, or its only one."""
    try:
        with Path(path).open("rb") as file:
            shapes = {name: shape for name, shape, _ in scipy.io.whosmat(file)}
            name = next(iter(shapes)) if len(shapes) == 1 else _VARIABLE
            if name not in shapes:
                raise InputError(f"{path} has no variable {_VARIABLE}. Give the filters that name.")
            _check_shape(shapes[name], str(path))
            bank = scipy.io.loadmat(file, variable_names=[name])[name]
    except InputError:
        raise
    except Exception as error:  # SciPy's reader raises many unrelated types
        raise InputError(
            f"Cannot read BSIF filters from {path} ({error}). Give a MATLAB file of version 7 or "
            "below, such as ICAtextureFilters_7x7_8bit.mat."
        ) from error
    return checked_filters(bank, str(path))


def checked_filters(bank: np.ndarray, source: str = "The filters option") -> np.ndarray:
    """A float64 copy of a usable bank."""
    _check_shape(bank.shape, source)
    if bank.dtype.kind not in "iuf" or not np.isfinite(bank).all() or not bank.any((0, 1)).all():
        raise InputError(f"{source} must hold finite real numbers, and no filter of zeros alone.")
    return np.array(bank, np.float64, order="C")


def _check_shape(shape: tuple[int, ...], source: str) -> None:
    sides = range(3, LONGEST_SIDE + 1, 2)
    if len(shape) != 3 or shape[0] != shape[1] or shape[0] not in sides or shape[2] not in BITS:
        raise InputError(
            f"{source} has shape {shape}. BSIF filters have shape (side, side, bits), with an odd "
            f"side of up to {LONGEST_SIDE}, and {BITS[0]} to {BITS[-1]} bits."
        )
