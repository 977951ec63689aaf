"""Runs long calls in threads, and stops them when their caller stops.

A signal reaches only the main thread, so the calls poll with `raise_if_cancelled`.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context

_cancellation_event = ContextVar[threading.Event | None]("cancellation_event", default=None)


class CallCancelled(BaseException):
    """The caller of `map_concurrently` has failed or was interrupted."""


def raise_if_cancelled() -> None:
    if (event := _cancellation_event.get()) and event.is_set():
        raise CallCancelled


def map_concurrently[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> Generator[Result]:
    """Yield the results in order. Closing the generator cancels the calls, and waits for them.

    Each call has a copy of the caller's context variables, which hold Prefect's flow run.
    """
    if min(thread_count, len(items)) <= 1:
        yield from map(function, items)
        return
    event = threading.Event()

    def call_function(item: Item) -> Result:
        with _cancellation_event.set(event):
            return function(item)

    executor = ThreadPoolExecutor(thread_count)
    try:
        for future in [executor.submit(copy_context().run, call_function, item) for item in items]:
            yield future.result()
    finally:
        event.set()
        executor.shutdown(cancel_futures=True)
