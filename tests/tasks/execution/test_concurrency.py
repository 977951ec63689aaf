"""Concurrent calls overlap, keep the caller's context, and stop when the caller does."""

import threading
from contextlib import closing
from contextvars import ContextVar

# Imported for its side effect: it loads BLAS.
import numpy as np  # noqa: F401
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pulse990.tasks.execution import parallel
from pulse990.tasks.execution.concurrent_calls import CallCancelled, map_concurrently
from pulse990.tasks.execution.progress import create_progress_logger
from tests.support import wait_until


def test_calls_overlap_in_the_callers_context_and_yield_in_order():
    barrier, variable = threading.Barrier(2, timeout=30), ContextVar("variable")

    def call(item):
        barrier.wait()
        return item, variable.get()

    with variable.set("caller"):
        assert list(map_concurrently(call, range(4), 2)) == [(n, "caller") for n in range(4)]


def test_interrupted_caller_stops_running_calls_and_starts_no_others():
    started, stopped = set(), set()

    def call(item):
        started.add(item)
        report_progress = create_progress_logger("Test", 1)
        try:
            wait_until(lambda: report_progress(0) or item == 0)
        except CallCancelled:
            stopped.add(item)
            raise

    with pytest.raises(KeyboardInterrupt), closing(map_concurrently(call, range(9), 2)) as results:
        next(results)
        wait_until(lambda: len(started) == 3)
        raise KeyboardInterrupt
    assert (started, stopped) == ({0, 1, 2}, {1, 2})


def test_blas_stays_limited_until_the_last_overlapping_block_ends():
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    parallel._get_thread_controller.cache_clear()
    with threadpool_limits(2, "blas"):
        first, second = parallel.limit_blas_threads(), parallel.limit_blas_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert get_thread_counts() == {1}
        assert get_thread_counts() == {2}
