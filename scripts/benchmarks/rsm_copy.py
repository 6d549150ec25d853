"""`rsm` as a user would write it in a file of their own, with public names alone."""

import numpy as np

import rsmdask
from rsmdask.methods import RSM


class Copy(rsmdask.SubspaceMethod):
    def prepare(self, images: np.ndarray) -> np.ndarray:
        return RSM().prepare(images)
