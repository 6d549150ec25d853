"""The live page, which is made from a result's store alone.

`serving` starts a `server`, which lets in whom `access` allows, and answers from a `site`. That
reads each `store`, and judges the state of its `runs`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
