from threadpoolctl import threadpool_info, threadpool_limits

from rsmdask.runtime.execution import parallel_map


def blas_threads(*_):
    return max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


def test_tasks_use_one_blas_thread_and_leave_the_callers_own_limit():
    with threadpool_limits(2):
        assert parallel_map("look", blas_threads, range(8)) == [1] * 8
        assert blas_threads() == 2
