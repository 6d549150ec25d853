"""Who uses the cores: rsmdask's own threads and workers, not BLAS's."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = contextlib.ExitStack()
_users = 0


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently on more threads. The limit is global: the last user lifts it."""
    global _users
    with _lock:
        controller = _controller(len(sys.modules)).select(user_api="blas")
        if any(library["num_threads"] > 1 for library in controller.info()):
            _limits.enter_context(controller.limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()


@functools.lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, and only an import can add one."""
    return ThreadpoolController()
