"""Local contrast normalisation, which takes out the lighting and leaves lines and veins."""

import math

import numpy as np

from rsmdask.compiled import compiled

_REACH = 2.5  # of a blur, in sigmas
_SMOOTH_SKIN = 0.1  # of the typical local energy: below it, detail is not amplified further
_ROUNDING = 1e-6  # of a pixel's value: less variation is only float32's rounding
_FAINTEST = 1e-4  # of the image's range: less detail is only the blur's rounding
_SPACING = 4  # of the pixels whose median energy is typical; a dark border would rule a mean


def standardise(images: np.ndarray) -> np.ndarray:
    """Give each (row, col) image mean 0 and variance 1, as float32. A blank one becomes 0.

    >>> standardise(np.array([[[10, 30]], [[7, 7]]])).tolist()
    [[[-1.0, 1.0]], [[0.0, 0.0]]]
    """
    flat = np.ascontiguousarray(images, np.result_type(images.dtype, np.float32))
    standard = np.zeros(images.shape, np.float32)
    pixels = images.shape[1] * images.shape[2]
    _standardise(flat.reshape(-1, pixels), standard.reshape(-1, pixels))
    return standard


def normalise_contrast(images: np.ndarray, lighting: float, window: float) -> np.ndarray:
    """Subtract a blur of sigma ``lighting``, then divide by the RMS within sigma ``window``.

    From (sample, row, col) to the same in float32, whatever each image's gain and offset.
    """
    normalised = standardise(images)
    _normalise(normalised, _gaussian(lighting), _gaussian(window))
    return normalised


def _gaussian(sigma: float) -> np.ndarray:
    """The centre and one side of the filter."""
    taps = np.exp(-0.5 * (np.arange(math.ceil(_REACH * sigma) + 1) / sigma) ** 2)
    return (taps / (2 * taps.sum() - taps[0])).astype(np.float32)


@compiled
def _standardise(images: np.ndarray, out: np.ndarray) -> None:
    for sample in range(len(images)):
        image = images[sample]
        mean = squares = 0.0
        for value in image:
            mean += value
        mean /= len(image)
        for value in image:
            squares += (value - mean) ** 2
        deviation = math.sqrt(squares / len(image))
        if deviation > _ROUNDING * abs(mean):
            gain = 1 / deviation
            for pixel in range(len(image)):
                out[sample, pixel] = (image[pixel] - mean) * gain


@compiled
def _filter(source: np.ndarray, taps: np.ndarray, stride: int, out: np.ndarray) -> None:
    """Filter a flattened image in long loops. Rows run into each other, but only in the margin."""
    edge = (len(taps) - 1) * stride
    inner = out[edge : len(out) - edge]
    out[:] = 0
    for tap in range(len(taps)):
        before, after = source[edge - tap * stride :], source[edge + tap * stride :]
        weight = taps[tap] if tap else taps[0] / np.float32(2)
        for pixel in range(len(inner)):
            inner[pixel] += weight * (before[pixel] + after[pixel])


@compiled
def _pad(image: np.ndarray, margin: int, out: np.ndarray) -> None:
    """Odd reflection continues a slope of the lighting, which a mirror would turn into a line."""
    rows, cols = image.shape
    bottom, right, two = margin + rows - 1, margin + cols - 1, np.float32(2)
    for row in range(rows):
        line = out[margin + row, margin:]
        for col in range(cols):
            line[col] = image[row, col]
    for k in range(1, margin + 1):
        for edge, step in ((margin, -k), (bottom, k)):
            beyond, rim, within = out[edge + step], out[edge], out[edge - step]
            for col in range(len(rim)):
                beyond[col] = two * rim[col] - within[col]
    for row in range(len(out)):
        line = out[row]
        for k in range(1, margin + 1):
            line[margin - k] = two * line[margin] - line[margin + k]
            line[right + k] = two * line[right] - line[right - k]


@compiled
def _normalise(images: np.ndarray, lighting: np.ndarray, window: np.ndarray) -> None:
    _, rows, cols = images.shape
    margin = len(lighting) + len(window) - 2
    height, width = rows + 2 * margin, cols + 2 * margin
    work = np.zeros((4, height * width), np.float32)
    image, detail, halfway, energy = work[0], work[1], work[2], work[3]
    for sample in range(len(images)):
        _pad(images[sample], margin, image.reshape(height, width))
        _filter(image, lighting, 1, halfway)
        _filter(halfway, lighting, width, detail)
        for pixel in range(len(image)):
            detail[pixel] = image[pixel] - detail[pixel]
            energy[pixel] = detail[pixel] * detail[pixel]
        _filter(energy, window, 1, halfway)
        _filter(halfway, window, width, energy)
        spots = energy.reshape(height, width)[margin:-margin:_SPACING, margin:-margin:_SPACING]
        floor = np.float32(_SMOOTH_SKIN * np.median(spots) + _FAINTEST**2)
        for row in range(rows):
            start = (row + margin) * width + margin
            line, local = detail[start:], energy[start:]
            for col in range(cols):
                images[sample, row, col] = line[col] / np.sqrt(local[col] + floor)
