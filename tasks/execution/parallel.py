"""Maps a function over items in a pool of processes or threads."""

import gc
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import ThreadpoolController

from pulse990.tasks.execution.concurrent_calls import raise_if_cancelled
from pulse990.tasks.execution.garbage_collection import RAISED_THRESHOLDS

# Long enough for the next stage to reuse the workers, whose imports take seconds.
_IDLE_WORKER_TIMEOUT_SECONDS = 5
# A worker can time out just as work arrives. It is replaced, and no work is lost.
warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="joblib")


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], use_processes: bool
) -> Iterator[Result]:
    """Yield the results in order. Pass `use_processes=False` if start-up would dominate."""
    with parallel_config(
        "loky",
        idle_worker_timeout=_IDLE_WORKER_TIMEOUT_SECONDS,
        initializer=gc.set_threshold,
        initargs=RAISED_THRESHOLDS,
    ):
        parallel = Parallel(-1 if use_processes else 1, return_as="generator", batch_size=1)
    return parallel(delayed(function)(item) for item in items)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield the results in order. Only two items for each thread are computed ahead."""
    with ThreadPoolExecutor(count_workers()) as executor:
        for result in executor.map(function, items, buffersize=2 * count_workers()):
            raise_if_cancelled()
            yield result


_blas_lock, _blas_limit, _blas_holders = threading.Lock(), ExitStack(), set[object]()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Keep BLAS on the calling thread, for work that is already spread over threads.

    The limit is the whole process's, so it lasts until the last concurrent block ends.
    """
    with _blas_lock:
        if not _blas_holders:
            _blas_limit.enter_context(_get_thread_controller().limit(limits=1, user_api="blas"))
        _blas_holders.add(holder := object())
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders.remove(holder)
            if not _blas_holders:
                _blas_limit.close()


@cache
def _get_thread_controller() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def count_workers() -> int:
    return cpu_count()
