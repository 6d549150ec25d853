"""The method contract, and every built-in method.

`contract` says what a method must do, and what it may declare in order to share work. `registry`
turns a name such as ``rsm(N=4)`` into a `spec`, through which evaluations and galleries call it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
