"""Checked, versioned stores: `datasets`, `results` and `galleries`.

All of them have the root of `stores`, change by `publishing`, and lie at a `location` on a `disk`
or in `s3`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
