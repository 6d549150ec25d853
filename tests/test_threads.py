"""BLAS has one thread while any of ours works, and the caller's limit afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401 (loads BLAS)
import pytest
import threadpoolctl

from rsmdask import threads


class LimitForEachThread:
    """As MKL and the OpenMP builds of OpenBLAS have it, which PyPI's NumPy does not."""

    def __init__(self):
        self.local = threading.local()

    def get_num_threads(self):
        return getattr(self.local, "count", 2)

    def set_num_threads(self, count):
        self.local.count = count


@pytest.mark.parametrize("scope", ["process", "thread"])
def test_threads_may_overlap_while_the_caller_holds_a_limit_of_its_own(scope, monkeypatch):
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    if scope == "thread":
        libraries = [LimitForEachThread()]
        monkeypatch.setattr(threads, "_libraries", lambda modules: libraries)

    def counts():
        return {library.get_num_threads() for library in libraries}

    before, early, late = counts(), threads.one_blas_thread(), threads.one_blas_thread()
    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        a.submit(early.__enter__).result()
        b.submit(late.__enter__).result()
        assert a.submit(counts).result() == {1}
        a.submit(early.__exit__, None, None, None).result()
        assert b.submit(counts).result() == {1}
        b.submit(late.__exit__, None, None, None).result()
        assert a.submit(counts).result() == b.submit(counts).result() == counts() == {2}
    assert counts() == before
