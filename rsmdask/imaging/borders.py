"""Black borders, which a crop gets where it runs off its photograph."""

import numpy as np
import scipy

from rsmdask.imaging import scikit

_LEAST_SHARE = 1 / 8  # of the outermost pixels
_STILL_DARK = 0.25  # of the way from black to the median: JPEG leaves a border uneven


def without_black_borders(images: np.ndarray) -> np.ndarray:
    """Paint over borders with the nearest pixel of the palm; (sample, row, col).

    A border's edge is a stronger line than any of the palm's, and strangers would share it.

    >>> without_black_borders(np.array([[[0, 5, 7, 8, 9]] * 3]))[0, 0].tolist()
    [7, 7, 7, 8, 9]
    """
    rim = np.hstack([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]])
    darkest = rim.min(axis=1)
    even = (rim == darkest[:, None]).mean(axis=1) >= _LEAST_SHARE
    framed = [sample for sample in np.flatnonzero(even) if images[sample].min() == darkest[sample]]
    if framed:
        images = images.copy()
    for sample in framed:
        images[sample] = _painted_over(images[sample], float(darkest[sample]))
    return images


def _painted_over(image: np.ndarray, black: float) -> np.ndarray:
    dark = image < black + _STILL_DARK * (np.median(image.astype(float)) - black)
    regions = scikit.label(np.pad(dark, 1, constant_values=True), connectivity=1)
    border = scipy.ndimage.binary_dilation((regions == regions[0, 0])[1:-1, 1:-1])
    if border.all() or not border.any():
        return image
    nearest = scipy.ndimage.distance_transform_edt(
        border, return_distances=False, return_indices=True
    )
    return image[tuple(nearest)]
