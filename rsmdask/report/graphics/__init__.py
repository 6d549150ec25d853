"""Charts, laid out once for the page, the live page and the files of a paper.

A `charts` description becomes `shapes` through `layout`. `svg` writes those in a millisecond, which
lets a live page redraw beside a run; `files` has Matplotlib write them as PDF and PNG.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
