"""What each code keeps of its filters' responses, and how two codes are compared."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.methods.codes import filters, matching
from rsmdask.methods.codes.filtering import CELLS, Bank
from rsmdask.methods.codes.matching import LARGEST_SHIFT
from rsmdask.methods.contract import Matcher, Method

FRAGILE_SHARE = 0.08

_BATCH = 16  # ROIs whose responses stay in the cache


@dataclass(frozen=True)
class Code(Method, Matcher):
    """Planes of 32x32 bits, compared at each shift of up to ``shift`` cells (of 4 pixels)."""

    shift: int = 2

    late_options: ClassVar[tuple[str, ...]] = ("shift",)
    is_symmetric: ClassVar[bool] = True
    kernel: ClassVar[Callable] = staticmethod(matching.hamming)

    def __post_init__(self) -> None:
        whole_number("shift", self.shift, 0, LARGEST_SHIFT)

    @staticmethod
    @abstractmethod
    def filters() -> np.ndarray:
        """(filter, row, col) weights."""

    def planes(self, responses: np.ndarray) -> np.ndarray:
        """From (sample, filter, 32, 32) responses to (sample, plane, 32, 32) bits."""
        return responses > 0

    def prepare(self, images: np.ndarray) -> np.ndarray:
        bank = _bank(self.filters)
        batches = np.split(images, range(_BATCH, len(images), _BATCH))
        return np.concatenate([matching.pack(self.planes(bank.respond(b))) for b in batches])

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return matching.match(type(self).kernel, probes, gallery, int(self.shift))


class PalmCode(Code):
    """Zhang et al. (2003): the phase quadrant of one Gabor filter."""

    @staticmethod
    def filters() -> np.ndarray:
        return filters.parts(filters.circular_gabors(np.array([np.pi / 4])))


class FusionCode(Code):
    """Kong et al. (2006): the phase quadrant of the strongest of four Gabor filters."""

    @staticmethod
    def filters() -> np.ndarray:
        return filters.parts(filters.elliptical_gabors(np.arange(4) * np.pi / 4))

    def planes(self, responses: np.ndarray) -> np.ndarray:
        real, imaginary = np.split(responses, 2, axis=1)
        strongest = _least(-(real**2 + imaginary**2))
        return np.stack([(strongest & (part > 0)).any(axis=1) for part in (real, imaginary)], 1)


class CompetitiveCode(Code):
    """Kong and Zhang (2004): the orientation of the darkest line, by angular distance."""

    @staticmethod
    def filters() -> np.ndarray:
        return filters.elliptical_gabors(filters.ANGLES).real

    def planes(self, responses: np.ndarray) -> np.ndarray:
        return _circular_bits(_least(responses))


class OrdinalCode(Code):
    """Sun et al. (2005): which of two crossed strips is brighter, at three angles."""

    @staticmethod
    def filters() -> np.ndarray:
        return filters.crossed_gaussians()


class RLOC(Code):
    """Jia et al. (2008): the orientation of the least line sum, matched pixel to area."""

    kernel = staticmethod(matching.pixel_to_area)

    @staticmethod
    def filters() -> np.ndarray:
        return filters.line_sums()

    def planes(self, responses: np.ndarray) -> np.ndarray:
        cells = _least(responses)
        areas = cells.copy()
        for area, cell in ((areas, cells), (areas.mT, cells.mT)):
            area[..., 1:] |= cell[..., :-1]
            area[..., :-1] |= cell[..., 1:]
        return np.concatenate([cells, areas], axis=1)


@dataclass(frozen=True)
class BOCV(Code):
    """Guo et al. (2009): the sign of each of the competitive code's six responses."""

    shift: int = 4

    filters = staticmethod(CompetitiveCode.filters)


class EBOCV(BOCV):
    """Zhang et al. (2012): BOCV, with each filter's weakest responses marked as fragile."""

    kernel = staticmethod(matching.fragile_hamming)

    def planes(self, responses: np.ndarray) -> np.ndarray:
        strength = np.abs(responses)
        last = round(FRAGILE_SHARE * CELLS**2) - 1
        ranked = np.partition(strength.reshape(*strength.shape[:2], CELLS**2), last)
        return np.concatenate([responses > 0, strength > ranked[..., last, None, None]], axis=1)


class HOC(Code):
    """Fei, Xu and Zhang (2016): the orientation of each half of the line through a cell."""

    kernel = staticmethod(matching.shared_halves)

    @staticmethod
    def filters() -> np.ndarray:
        return filters.half_gabors()

    def planes(self, responses: np.ndarray) -> np.ndarray:
        return _least(responses[:, :6]) | _least(responses[:, 6:])


class DOC(Code):
    """Fei, Xu, Tang and Zhang (2016): the two orientations of least response."""

    kernel = staticmethod(matching.double_angular)

    @staticmethod
    def filters() -> np.ndarray:
        return filters.circular_gabors(filters.ANGLES).real

    def planes(self, responses: np.ndarray) -> np.ndarray:
        first = _least(responses)
        second = _least(np.where(first, np.inf, responses))
        return np.concatenate([_circular_bits(first), _circular_bits(second)], axis=1)


@functools.cache
def _bank(make_filters: Callable[[], np.ndarray]) -> Bank:
    return Bank.of(make_filters())


def _least(responses: np.ndarray) -> np.ndarray:
    """A plane for each filter, set where it is the first to give the least response."""
    least = responses == responses.min(axis=1, keepdims=True)
    for later in range(1, least.shape[1]):
        least[:, later] &= ~least[:, :later].any(axis=1)
    return least


def _circular_bits(orientation: np.ndarray) -> np.ndarray:
    """Six planes as three, so that orientations d steps apart differ in d bits."""
    return orientation[:, 1:4] | orientation[:, 2:5] | orientation[:, 3:6]
