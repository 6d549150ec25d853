"""`rsm-robust` behind the method contract."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rsmdask.batches import batches
from rsmdask.checks import whole_number
from rsmdask.errors import InputError
from rsmdask.imaging.borders import without_black_borders
from rsmdask.imaging.contrast import normalise_contrast, standardise
from rsmdask.imaging.resize import to_square
from rsmdask.methods.contract import Draw, NestedSearch
from rsmdask.methods.robust.ballots import FINALISTS
from rsmdask.methods.robust.features import SIDE, feature_scatter, learn_frame
from rsmdask.methods.robust.matcher import RobustMatcher
from rsmdask.methods.robust.poses import TIERS
from rsmdask.methods.robust.templates import TOP_LEVEL, pack, unpack
from rsmdask.methods.rsm import model
from rsmdask.methods.rsm.method import Analysis, SubspaceMethod
from rsmdask.methods.rsm.scatter import Basis
from rsmdask.methods.rsm.vote import Tally, count_ballots

_LIGHTING, _WINDOW = 0.0625, 0.0625  # sigmas of the contrast normalisation, as shares of the side
_LEVELS_PER_RMS = 2.8
_LIMITS = {"size": (16, 128), "tiers": (0, len(TIERS)), "steps": (0, 100)}
_BATCH = 256


@dataclass(frozen=True)
class RobustRSM(SubspaceMethod):
    """RSM among a few candidates, each aligned to the probe first."""

    late_options: ClassVar[tuple[str, ...]] = ("N", "m", "L", "whiten", "tiers", "steps")
    vote_options: ClassVar[tuple[str, ...]] = ("N", "m", "L")
    scores_are_random: ClassVar[bool] = False
    decides_in_bulk: ClassVar[bool] = False

    N: int = 16
    m: int = 24
    L: int = 50
    size: int = 48
    contrast: bool = True  # normalise it locally, not only over the whole image
    whiten: bool = True  # weight the features against their variance
    tiers: int = len(TIERS)  # of poses to search; 0 takes each probe as it lies
    steps: int = 5  # of alignment from the best pose

    def __post_init__(self) -> None:
        for name, (least, most) in _LIMITS.items():
            whole_number(name, getattr(self, name), least, most)
        for name in ("contrast", "whiten"):
            if (value := getattr(self, name)) not in (True, False):
                raise InputError(f"rsm-robust needs True or False for {name}, not {value!r}.")

    def prepare(self, images: np.ndarray) -> np.ndarray:
        """int8 (sample, size, size) levels of local contrast, from ROIs of any shape."""
        prepared = np.empty((len(images), self.size, self.size), np.int8)
        for batch in batches(len(images), _BATCH):
            small = to_square(without_black_borders(images[batch]), self.size)
            if self.contrast:
                levels = normalise_contrast(small, _LIGHTING * self.size, _WINDOW * self.size)
            else:
                levels = standardise(small)
            levels *= _LEVELS_PER_RMS
            prepared[batch] = np.rint(levels).clip(-TOP_LEVEL, TOP_LEVEL)
        return prepared

    def prepared_shape(self, images: np.ndarray) -> tuple[int, ...]:
        return self.size, self.size

    def fit_analysed(self, analysis: Analysis, draw: Draw) -> RobustMatcher:
        self.check_analysis(analysis)
        basis, scatter = analysis
        frame = learn_frame(basis, scatter, whiten=self.whiten)
        leading = Basis(basis.mean, basis.vectors[:, :SIDE])
        plain = model.train(leading, feature_scatter(frame, scatter), self.N, self.m, self.L, *draw)
        return RobustMatcher(frame, plain.subspaces, plain.directions, self.tiers, self.steps)

    def fit_search(self, analysis: Analysis, draw: Draw) -> NestedSearch:
        return RobustSearch(self.fit_analysed(analysis, draw))

    def pack(self, prepared: np.ndarray) -> np.ndarray:
        return pack(prepared)

    def unpack(self, packed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return unpack(packed, shape[0])

    def restore(self, arrays: Mapping[str, np.ndarray]) -> RobustMatcher:
        return RobustMatcher.from_arrays(arrays)

    def _check_sizes(self, shape: tuple[int, ...]) -> None:
        for name in ("N", "m") if min(shape) > SIDE else ():
            reason = f"rsm-robust keeps {SIDE}x{SIDE} features, so {name} is at most {SIDE}"
            whole_number(name, getattr(self, name), most=SIDE, reason=reason)
        model.check_sizes(shape, self.N, self.m, self.L)


@dataclass(frozen=True)
class RobustSearch(NestedSearch):
    """The subspaces' vote among each probe's finalists, at every m and L."""

    matcher: RobustMatcher

    def winners(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        palms: np.ndarray,
        values: Sequence[int],
        *groundwork: Any,
    ) -> Iterator[np.ndarray]:
        matcher = self.matcher
        gallery, probes = matcher.encode(gallery), matcher.encode(probes)
        (finalists,) = groundwork or matcher.groundwork(probes, gallery, palms)
        owners = palms[finalists.samples].astype(np.int32)
        tally = Tally.empty(len(probes), len(values), FINALISTS)
        for cast in matcher.ballots(probes, gallery, finalists, values):
            count_ballots(tally, cast.astype(np.int32), len(matcher.subspaces) + 1)
            yield np.take_along_axis(owners, tally.leaders, axis=1)
