"""The region of interest (ROI) of a whole hand: a square below the two outer finger valleys.

The `outline` or the `landmarks` guess where the valleys are, in one of a photo's `channels`. The
`search` measures each guess (`valleys`) and `checks` it, and the `finder` places the `square`.

Inside this package, a point is the complex number ``col + 1j * row``.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
