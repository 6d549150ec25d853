"""A method with the preparation that the user put before it, and a name for both by content."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rsmdask.imaging.equalize import equalize
from rsmdask.methods.contract import Method
from rsmdask.methods.rsm.method import SubspaceMethod
from rsmdask.methods.rsm.model import check_sizes
from rsmdask.runtime.graph import digest


@dataclass(frozen=True)
class Recipe:
    method: Method
    equalize_first: bool = False

    def prepare(self, images: np.ndarray) -> np.ndarray:
        return np.asarray(self.method.prepare(self._input(images)))

    def adapt(self, images: np.ndarray, seed: int) -> "Recipe":
        return replace(self, method=self.method.adapt(self._input(images), seed))

    def sized(self, sizes: Mapping[str, int]) -> Any:
        """The method with these `sizes`."""
        return replace(self.method, **sizes) if sizes else self.method  # type: ignore[type-var]

    def check(self, blank: np.ndarray, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """Refuse `sizes` that images like ``blank`` cannot have; give their prepared shape."""
        shape = self.method.prepared_shape(blank)
        check_sizes(shape, **sizes)
        return shape

    @property
    def sizes(self) -> dict[str, int]:
        """N, m and L in the RSM family, on which no preparation depends; otherwise nothing."""
        method = self.method
        return (
            {"N": method.N, "m": method.m, "L": method.L}
            if isinstance(method, SubspaceMethod)
            else {}
        )

    @cached_property
    def family(self) -> str:
        """A hash of all that decides the method's answers, but for its `sizes`."""
        kind: Any = type(self.method)
        fields = {
            name: value for name, value in vars(self.method).items() if name not in self.sizes
        }
        return digest(kind.__qualname__, kind.version, fields, self.equalize_first)

    def _input(self, images: np.ndarray) -> np.ndarray:
        return equalize(images) if self.equalize_first else images
