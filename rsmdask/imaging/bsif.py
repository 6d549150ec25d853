"""Binarised statistical image features (Kannala and Rahtu, 2012)."""

import numpy as np

from rsmdask.compiled import compiled, inlined

# Shares of the largest response that a filter could give to an image.
_FLOAT32_ROUNDING = 2.0**-23  # for each term of a sum
_ZERO = 1e-13  # or a flat patch would get the sign of a rounding error


def bsif_codes(images: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Each pixel's code for (sample, row, col) images and (side, side, bit) filters of odd side.

    The image wraps around. A bit is set where its filter's correlation with the image is above 0,
    and the last filter gives the least significant bit.
    """
    side, _, bits = filters.shape
    weights = np.moveaxis(filters / np.abs(filters).sum(axis=(0, 1)), 2, 0)
    weights = np.ascontiguousarray(weights, np.float64)
    rows, cols = (np.arange(-(side // 2), n + side // 2) % n for n in images.shape[1:])
    padded = np.empty((len(rows), len(cols)))
    shifted = np.empty((len(rows), side, images.shape[2]), np.float32)
    codes = np.empty(images.shape, np.uint8 if bits <= 8 else np.uint16)
    for image, out in zip(images, codes, strict=True):
        padded[:] = image[rows][:, cols]
        padded *= 1 / (max(padded.max(), -padded.min()) or 1)
        _encode(padded, weights, shifted, out)
    return codes


@compiled
def _encode(
    padded: np.ndarray, weights: np.ndarray, shifted: np.ndarray, codes: np.ndarray
) -> None:
    """Correlate in float32, and again in float64 where its rounding could turn a bit."""
    (bits, side, _), (rows, cols) = weights.shape, codes.shape
    # With each row stored at every shift, the patches along a row are one contiguous matrix.
    for row in range(len(padded)):
        for across in range(side):
            pixels = padded[row, across:]
            for col in range(cols):
                shifted[row, across, col] = pixels[col]
    rough_weights = weights.reshape(bits, -1).astype(np.float32)
    doubt = np.float32((side * side + 2) * _FLOAT32_ROUNDING)
    responses, least = np.empty((bits, cols), np.float32), np.empty(cols, np.float32)
    for row in range(rows):
        np.dot(rough_weights, shifted[row : row + side].reshape(-1, cols), responses)
        line = codes[row]
        line[:], least[:] = 0, np.inf
        for bit in range(bits):
            for col in range(cols):
                line[col] = 2 * line[col] + (responses[bit, col] > 0)
                least[col] = min(least[col], abs(responses[bit, col]))
        for col in range(cols):
            if least[col] <= doubt:
                line[col] = _exact_code(padded[row:, col:], weights)


@inlined
def _exact_code(patch: np.ndarray, weights: np.ndarray) -> int:
    code = 0
    for weight in weights:
        response = 0.0
        for down in range(len(weight)):
            for across in range(len(weight)):
                response += weight[down, across] * patch[down, across]
        code = 2 * code + (response > _ZERO)
    return code
