"""How well two pictures agree where they agree least, and whether only the sensor is shared."""

import functools
from typing import NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.imaging.marks import cosine_basis
from rsmdask.methods.agreement.alignment import TIERS, align
from rsmdask.methods.agreement.pictures import SIDE, levels_of

_AT_ONCE = 32  # pairs whose copies stay in the cache
_TINY = 1e-9

_BLOCK, _COUNTED = 8, 27  # of 36 blocks, those that agree least
_NEIGHBOURS = 5  # frequencies along each axis, over which a picture's spectrum is averaged
_FLOOR = 0.03  # of the mean power: weaker frequencies are mostly rounding
_FINEST = 44  # the frequency at which detail is faded out
_KEPT = 0.45  # of the plain correlation
_USUAL_FREEDOM = 900  # how many independent values two sharp pictures have

_CHANCE = 0.1  # a level that strangers rarely pass
_STILL_SHIFT, _STILL_SHARE = 1.5, 0.85  # pixels; and of the aligned pictures' correlation
_MOVED = 0.025  # of the difference: what a small motion explains by chance
_COARSE, _FINE = (4, 14), (22, 34)  # bands of frequencies
# A difference's coarse power over its fine, which is 1 in noise and about 7 in palms.
_PALM_LIKE, _FAINTLY_PALM_LIKE = 3.7, 2.4
_CLEAR = 0.45  # a correlation that noise has not drowned
_LESS_ALIKE = 0.8  # the coarse correlation over the fine: above 1 for one palm under noise
_OTHER_LINES, _OTHER_LIGHT = 1.3, 0.04  # a change of light alone stays below this line


class Agreement(NamedTuple):
    """For each pair."""

    level: np.ndarray  # about 0.05 for strangers, and 0.3 to 0.9 for one palm
    is_fixed_pattern: np.ndarray  # they agree in a pattern that lies over two different palms


def agreement(
    skin: np.ndarray, probes: np.ndarray, others: np.ndarray, enough: float, detail: float = 1
) -> Agreement:
    """Compare pairs of pictures.

    Parameters
    ----------
    skin, probes
        The probes' pictures without their marks, and as they are.
    others
        A picture for each probe.
    enough
        A pair that reaches this level is not tried at rarer poses.
    detail
        The share of a picture's side that the images had, if they were smaller.
    """
    found = Agreement(np.full(len(skin), -np.inf, np.float32), np.zeros(len(skin), bool))
    for tier in range(TIERS):
        unsure = np.flatnonzero((found.level < enough) & ~found.is_fixed_pattern)
        for some in (unsure[batch] for batch in batches(len(unsure), _AT_ONCE)):
            aligned = align(skin[some], others[some], tier)
            level = _level(levels_of(skin[some]), aligned.images, detail)
            is_fixed = (aligned.shifts < _STILL_SHIFT) & (level > _CHANCE)
            if is_fixed.any():
                still = levels_of(probes[some][is_fixed]), levels_of(others[some][is_fixed])
                is_fixed[is_fixed] = _share_only_the_sensor(
                    *still, aligned.images[is_fixed], detail
                )
            # Only of pairs that pass: one that is not yet aligned differs in its lines too.
            passing = np.flatnonzero((level >= enough) & ~is_fixed)
            bent = levels_of(probes[some[passing]]), aligned.images[passing]
            is_fixed[passing] = _differ_in_their_lines(*bent, detail)
            better = level > found.level[some]
            found.level[some[better]] = level[better]
            found.is_fixed_pattern[some[better]] = is_fixed[better]
    return found


def unaligned_level(first: np.ndarray, second: np.ndarray, detail: float = 1) -> np.ndarray:
    """`Agreement.level` of pairs of pictures as they lie."""
    levels = np.empty(len(first), np.float32)
    for batch in batches(len(first), _AT_ONCE):
        levels[batch] = _level(levels_of(first[batch]), levels_of(second[batch]), detail)
    return levels


def _level(first: np.ndarray, second: np.ndarray, detail: float) -> np.ndarray:
    """The mean correlation of the blocks that agree least, lowered where detail is poor."""
    plain = _correlation(first, second)
    (first, first_power), (second, second_power) = (
        _whitened(first, detail),
        _whitened(second, detail),
    )
    energies = _block_sums(first * first) * _block_sums(second * second)
    correlations = _block_sums(first * second) / np.sqrt(energies + _TINY)
    least = np.sort(correlations, axis=1)[:, :_COUNTED].mean(axis=1)
    # Blurred or striped pictures have few independent values, which agree by chance.
    totals = first_power.sum(axis=(1, 2)) * second_power.sum(axis=(1, 2))
    freedom = totals / (_dot(first_power, second_power) + _TINY)
    level = least * np.sqrt(np.minimum(freedom / _USUAL_FREEDOM, 1))
    # One palm keeps most of its correlation through all this, and a shared vignette does not.
    return level * np.minimum(abs(level) / (_KEPT * abs(plain) + _TINY), 1)


def _share_only_the_sensor(
    first: np.ndarray, second: np.ndarray, aligned: np.ndarray, detail: float
) -> np.ndarray:
    """Whether two pictures agree exactly as they lie, while a palm is left in their difference.

    No hand is held so still, so one palm would be a copy but for noise. What such a pair shares is
    fixed on the sensor: its own noise, or a smear on its glass.
    """
    spectra = _spectrum(first), _spectrum(second)
    coarse, fine = (_band(low * detail, high * detail) for low, high in (_COARSE, _FINE))
    residue = (spectra[0] - spectra[1]) ** 2
    coarseness = residue[:, coarse].mean(axis=1) / (residue[:, fine].mean(axis=1) + _TINY)
    in_coarse, in_fine = (_correlation(spectra[0] * b, spectra[1] * b) for b in (coarse, fine))
    has_palm = (coarseness > _PALM_LIKE) | (in_coarse < _LESS_ALIKE * in_fine)
    suspect = has_palm | (coarseness > _FAINTLY_PALM_LIKE)
    if not suspect.any():
        return suspect
    first, second, aligned = (_whitened(x[suspect], detail)[0] for x in (first, second, aligned))
    lying, motion = _correlation(first, second), _explained_by_motion(first, second)
    # Less of a palm is asked of a clear pair that has not moved at all.
    is_frozen = (motion < _MOVED / 2) & (lying > _CLEAR)
    is_still = (has_palm[suspect] & (motion < _MOVED)) | is_frozen
    suspect[suspect] = is_still & (lying > _STILL_SHARE * _correlation(first, aligned))
    return suspect


def _differ_in_their_lines(first: np.ndarray, aligned: np.ndarray, detail: float) -> np.ndarray:
    """Whether two aligned pictures differ more in coarse detail than in fine.

    Noise and bending cost one palm its fine detail first. Two palms under one mark, wherever it
    lies in each, differ most in their lines, which are coarse.
    """
    spectra = _spectrum(first * (aligned != 0)), _spectrum(aligned)
    bands = (_band(low * detail, high * detail) for low, high in (_COARSE, _FINE))
    coarse, fine = (1 - _best_half(spectra[0] * band, spectra[1] * band) for band in bands)
    return coarse > _OTHER_LINES * fine + _OTHER_LIGHT


def _best_half(*spectra: np.ndarray) -> np.ndarray:
    """The mean correlation of the blocks that agree most, which a shadow's edge does not reach."""
    first, second = (cosine_basis(SIDE).T @ x @ cosine_basis(SIDE) for x in spectra)
    energies = _block_sums(first * first) * _block_sums(second * second)
    correlations = np.sort(_block_sums(first * second) / np.sqrt(energies + _TINY), axis=1)
    return correlations[:, correlations.shape[1] // 2 :].mean(axis=1)


def _explained_by_motion(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The share of two images' difference that a small affine motion accounts for."""
    first, second = (x / np.sqrt(_dot(x, x) + _TINY)[:, None, None] for x in (first, second))
    down, across = np.linspace(-1, 1, SIDE, dtype=np.float32)[np.indices((SIDE, SIDE))]
    gradients = np.gradient(first + second, axis=(1, 2))
    slopes = [gradient * term for gradient in gradients for term in (1, down, across)]
    design = np.stack(slopes, axis=1).reshape(len(first), len(slopes), SIDE**2)
    difference = first - second
    pull = design @ difference.reshape(-1, SIDE**2, 1)
    motion = np.linalg.solve(design @ design.mT + _TINY * np.eye(len(slopes)), pull)
    return (pull * motion).sum(axis=(1, 2)) / (_dot(difference, difference) + _TINY)


def _whitened(images: np.ndarray, detail: float) -> tuple[np.ndarray, np.ndarray]:
    """Each image with its own strong frequencies weakened, and the power that is left at each.

    That evens out whatever rules an image: blur, stripes, a vignette, or the lines of all palms.
    """
    spectrum, smoothing, basis = _spectrum(images), _smoothing(), cosine_basis(SIDE)
    power = smoothing @ (spectrum * spectrum) @ smoothing.T
    gain = _fading(detail) / (power + (_FLOOR * power.mean(axis=(1, 2), keepdims=True) + _TINY))
    return basis.T @ (spectrum * np.sqrt(gain)) @ basis, power * gain


def _spectrum(images: np.ndarray) -> np.ndarray:
    return cosine_basis(SIDE) @ images @ cosine_basis(SIDE).T


def _block_sums(images: np.ndarray) -> np.ndarray:
    adding = np.eye(SIDE // _BLOCK, dtype=np.float32).repeat(_BLOCK, axis=1)
    return (adding @ images @ adding.T).reshape(len(images), len(adding) ** 2)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("src,src->s", first, second)


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _dot(first, second) / np.sqrt(_dot(first, first) * _dot(second, second) + _TINY)


def _frequencies() -> np.ndarray:
    return np.hypot(*np.indices((SIDE, SIDE), np.float32))


@functools.cache
def _band(low: float, high: float) -> np.ndarray:
    return (_frequencies() > low) & (_frequencies() < high)


@functools.cache
def _fading(detail: float) -> np.ndarray:
    return np.exp(-2 * (_frequencies() / (_FINEST * detail)) ** 4)


@functools.cache
def _smoothing() -> np.ndarray:
    near = abs(np.arange(SIDE) - np.arange(SIDE)[:, None]) <= _NEIGHBOURS // 2
    return (near / near.sum(axis=1, keepdims=True)).astype(np.float32)
