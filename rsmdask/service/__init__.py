"""A gallery over HTTP. It needs the `serve` extra.

`serving` listens. A request passes the `guard`, which checks its token and its size, and reaches
its route in `app`. `uploads` reads its images, and `workers` does the gallery's work off the event
loop, searching for concurrent requests in one batch. `schemas` describes the replies.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
