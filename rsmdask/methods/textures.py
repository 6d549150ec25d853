"""The palm-vein paper (Micheletto et al., 2018): block LBP and BSIF, by 1-NN or under RSM."""

import math
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, Self

import numpy as np

from rsmdask.batches import batches
from rsmdask.checks import whole_number
from rsmdask.errors import InputError
from rsmdask.imaging import lbp
from rsmdask.imaging.bsif import bsif_codes
from rsmdask.imaging.bsif_filters import LEARNED_SHAPE, checked_filters, learn_filters, read_filters
from rsmdask.imaging.equalize import equalize
from rsmdask.imaging.histograms import block_histograms
from rsmdask.imaging.resize import shrink
from rsmdask.methods.contract import Matcher, Method
from rsmdask.methods.holistic.projection import distances
from rsmdask.methods.rsm.method import SubspaceMethod
from rsmdask.methods.rsm.model import LONGEST_SIDE

FINEST_GRID = 8

_RUN = 32  # bins in a column of RSM's matrix; docs/accuracy.md has the alternatives
_BATCH_PIXELS = 1 << 18
_LEARNED_FROM = 100  # images that BSIF filters are learned from


@dataclass(frozen=True)
class Texture(Method, ABC):
    """Histograms of a texture code in ``grid`` x ``grid`` blocks of an ROI.

    The ROI is equalised first, and keeps its size unless ``size`` shrinks it.
    """

    size: int | None = None
    equalize: bool = True
    grid: int = 4

    def __post_init__(self) -> None:
        object.__setattr__(self, "grid", whole_number("grid", self.grid, most=FINEST_GRID))
        if self.size is not None:
            object.__setattr__(self, "size", whole_number("size", self.size))

    @property
    @abstractmethod
    def bins(self) -> int:
        """How many codes there are."""

    @property
    @abstractmethod
    def window(self) -> int:
        """The side of the square of pixels that one code depends on."""

    @abstractmethod
    def codes(self, images: np.ndarray) -> np.ndarray:
        """Each pixel's code, (sample, row, col)."""

    def arrange(self, roots: np.ndarray) -> np.ndarray:
        """Lay out the (sample, block, bin) square roots of the histograms for `prepare`."""
        return roots

    def prepare(self, images: np.ndarray) -> np.ndarray:
        roots = np.empty((len(images), self.grid**2, self.bins), np.float32)
        length = max(1, _BATCH_PIXELS // math.prod(images.shape[1:]))
        for batch in batches(len(images), length):
            codes = self.codes(self._normalised(images[batch]))
            counts = block_histograms(codes, self.bins, self.grid)
            # A count's noise grows with it, so common codes would drown the rest without the root.
            roots[batch] = np.sqrt(counts / counts.sum(axis=2, keepdims=True))
        return self.arrange(roots)

    def prepared_shape(self, images: np.ndarray) -> tuple[int, ...]:
        self._normalised(images[:1])
        return self.arrange(np.empty((1, self.grid**2, self.bins))).shape[1:]

    def _normalised(self, images: np.ndarray) -> np.ndarray:
        images = equalize(images) if self.equalize else images
        images = images if self.size is None else shrink(images, self.size)
        _, rows, cols = images.shape
        if min(rows, cols) < (least := max(self.window, self.grid)):
            raise InputError(
                f"This texture needs images of at least {least}x{least}, not {rows}x{cols}. "
                "Use larger ones, or a smaller LBP radius or BSIF filter."
            )
        return images


@dataclass(frozen=True)
class LBPTexture(Texture):
    """16 points on a circle. The paper's radius is 4 for PolyU and 7 for CASIA."""

    lbp_radius: float = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        radius = self.lbp_radius
        if not (isinstance(radius, Real) and 1 <= radius < math.inf):
            raise InputError(f"lbp_radius must be a number of pixels from 1 up, not {radius!r}.")
        object.__setattr__(self, "lbp_radius", float(radius))  # 4 and 4.0 share stored work

    @property
    def bins(self) -> int:
        return lbp.BINS

    @property
    def window(self) -> int:
        return 2 * math.ceil(self.lbp_radius) + 1

    def codes(self, images: np.ndarray) -> np.ndarray:
        return lbp.lbp_codes(images, self.lbp_radius)


@dataclass(frozen=True)
class BSIFTexture(Texture):
    """Eight 7x7 filters that `adapt` learns, unless ``filters`` gives a bank or its .mat file.

    A file is read at once, so that workers need not see it and stored work follows its content.
    """

    filters: np.ndarray | str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.filters, str | os.PathLike):
            object.__setattr__(self, "filters", read_filters(self.filters))
        elif self.filters is not None:
            object.__setattr__(self, "filters", checked_filters(np.asarray(self.filters)))

    @property
    def adapts_to(self) -> int:  # type: ignore[override]
        return _LEARNED_FROM if self.filters is None else 0

    @property
    def bins(self) -> int:
        return 1 << self._bank_shape[2]

    @property
    def window(self) -> int:
        return self._bank_shape[0]

    @property
    def _bank_shape(self) -> tuple[int, ...]:
        return self.filters.shape if isinstance(self.filters, np.ndarray) else LEARNED_SHAPE

    def adapt(self, images: np.ndarray, seed: int) -> Self:
        if self.filters is not None:
            return self
        return replace(self, filters=learn_filters(self._normalised(images), seed))

    def codes(self, images: np.ndarray) -> np.ndarray:
        if not isinstance(self.filters, np.ndarray):
            raise InputError("BSIF has no filters yet. Use the result of `adapt`, or give filters.")
        return bsif_codes(images, self.filters)


class NearestHistogram(Texture, Matcher):
    """1-NN. The score is minus the blocks' RMS Hellinger distance, from -1 to 0."""

    is_symmetric: ClassVar[bool] = True

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        length = math.prod(gallery.shape[1:])
        vectors = (each.reshape(-1, length).astype(np.float64) for each in (probes, gallery))
        return distances(*vectors) / -math.sqrt(2 * gallery.shape[1])


@dataclass(frozen=True)
class HistogramSubspaces(Texture, SubspaceMethod):
    """RSM on a matrix whose columns are runs of 32 bins: 32 x 128 for the paper's histograms.

    So 2DPCA mixes blocks, and 2DLDA learns which codes a palm's samples trade for each other.
    """

    def arrange(self, roots: np.ndarray) -> np.ndarray:
        samples, blocks, bins = roots.shape
        rows = max(_RUN, math.ceil(bins / (LONGEST_SIDE // blocks)))
        columns = np.pad(roots, ((0, 0), (0, 0), (0, -bins % rows)))
        return np.ascontiguousarray(columns.reshape(samples, blocks * -(-bins // rows), rows).mT)


@dataclass(frozen=True)
class LBP(LBPTexture, NearestHistogram):
    """Block LBP with 1-NN."""


@dataclass(frozen=True)
class BSIF(BSIFTexture, NearestHistogram):
    """Block BSIF with 1-NN."""


@dataclass(frozen=True)
class SubspaceLBP(LBPTexture, HistogramSubspaces):
    """RSM on block LBP."""


@dataclass(frozen=True)
class SubspaceBSIF(BSIFTexture, HistogramSubspaces):
    """RSM on block BSIF."""

    m: int = 16
