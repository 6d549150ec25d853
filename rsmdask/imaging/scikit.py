"""scikit-image's functions, each loaded at its first use, by one thread at a time.

Its packages import each other, so two threads that load them at once find them half made.
"""

import threading
from typing import Any

import skimage

_PACKAGES = {
    "feature": ("peak_local_max",),
    "filters": ("gaussian", "median"),
    "measure": ("find_contours", "label"),
    "morphology": ("convex_hull_image", "dilation", "disk", "opening"),
    "transform": ("SimilarityTransform", "resize", "warp"),
}
_loading = threading.RLock()


def __getattr__(name: str) -> Any:
    for package, names in _PACKAGES.items():
        if name in names:
            with _loading:
                globals()[name] = getattr(getattr(skimage, package), name)
            return globals()[name]
    raise AttributeError(name)
