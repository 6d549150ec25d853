"""The filter banks, each (filter, row, col), for 128x128 ROIs.

The filter at angle t follows a line whose normal is (col, row) = (cos t, sin t): angle 0 is a
vertical line. A dark line gives the least response at its own angle.
"""

import numpy as np

ANGLES = np.arange(6) * np.pi / 6

_SIDE = 35
_FREQUENCY, _SIGMA = 0.0916, 5.6179  # PalmCode's, in cycles per pixel and pixels


def _axes(angles: np.ndarray, side: int = _SIDE) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from the centre, across the line and along it."""
    row, col = np.indices((side, side)) - (side - 1) / 2
    cos, sin = np.cos(angles)[:, None, None], np.sin(angles)[:, None, None]
    return col * cos + row * sin, row * cos - col * sin


def circular_gabors(angles: np.ndarray) -> np.ndarray:
    """Complex Gabor filters under a round envelope."""
    across, along = _axes(angles)
    return np.exp(-(across**2 + along**2) / (2 * _SIGMA**2) + 2j * np.pi * _FREQUENCY * across)


def elliptical_gabors(angles: np.ndarray, omega: float = 0.5, kappa: float = 2.0) -> np.ndarray:
    """Complex Gabor filters twice as long as wide, at ``omega`` radians per pixel."""
    across, along = _axes(angles)
    envelope = np.exp(-(omega**2) * (4 * across**2 + along**2) / (8 * kappa**2))
    return envelope * (np.exp(1j * omega * across) - np.exp(-(kappa**2) / 2))


def parts(bank: np.ndarray) -> np.ndarray:
    """A complex bank's real filters, then its imaginary ones."""
    return np.concatenate([bank.real, bank.imag])


def half_gabors(overlap: float = 2.0) -> np.ndarray:
    """Real Gabor filters cut ``overlap`` pixels past the centre: six on each side."""
    whole, along = circular_gabors(ANGLES).real, _axes(ANGLES)[1].round(9)
    return np.concatenate([whole * (along >= -overlap), whole * (along <= overlap)])


def crossed_gaussians(length: float = 10.0, width: float = 3.0) -> np.ndarray:
    """A long Gaussian minus the same at right angles, at the first three angles."""
    across, along = _axes(ANGLES)
    lobes = np.exp(-((along / length) ** 2) - (across / width) ** 2)
    return lobes[:3] - lobes[3:]


def line_sums(length: int = 16, width: int = 4) -> np.ndarray:
    """The modified finite Radon transform: the ``length * width`` pixels nearest each line."""
    distance = np.abs(_axes(ANGLES, length)[0]).round(9).reshape(len(ANGLES), -1)
    rank = distance.argsort(kind="stable").argsort()
    return (rank < length * width).reshape(-1, length, length).astype(float)
