"""Who uses the cores: rsmdask's own threads and workers, not BLAS's."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_process_limits = contextlib.ExitStack()
_users = 0


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, since it rounds differently on more. Any threads may overlap in it.

    Most libraries have one limit for the process, which the last thread to leave restores. MKL and
    OpenMP builds have one for each thread, which that thread restores.
    """
    global _users
    with contextlib.ExitStack() as thread_limits:
        with _lock:
            for library in _libraries(len(sys.modules)):
                if (usual := library.get_num_threads() or 1) > 1:
                    _set_threads(library, 1)
                    limits = _process_limits if _holds_for_process(library) else thread_limits
                    limits.callback(_set_threads, library, usual)
            _users += 1
        try:
            yield
        finally:
            with _lock:
                _users -= 1
                if not _users:
                    _process_limits.close()


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> list[LibController]:
    """Finding the libraries is slow, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: LibController, count: int) -> None:
    """threadpoolctl heeds only the first thread that set a limit, until it forgets that one.

    Without this, a worker with several threads could run unlimited, or never restore the limit.
    """
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


@functools.cache
def _holds_for_process(library: LibController) -> bool:
    """Whether another thread sees the limit of one that this thread has just set."""
    with ThreadPoolExecutor(1) as other:
        return other.submit(library.get_num_threads).result() == 1
