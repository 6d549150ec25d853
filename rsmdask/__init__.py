"""Palmprint and palm-vein identification by the Random Subspace Method, on Dask."""

import lazy_loader

__version__ = "0.2.0"

# The public names are in __init__.pyi. Each loads on first use, so that commands start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
