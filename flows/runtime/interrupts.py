"""Defers SIGINT while a module is being imported.

A KeyboardInterrupt inside the initialization of a C++ extension, such as TensorFlow's, aborts the
process with a native stack dump, before the run can record how it ended.
"""

import inspect
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType

_RETRY_SECONDS = 0.05


def _is_importing(frame: FrameType | None) -> bool:
    return any(
        caller.f_code.co_filename.startswith("<frozen importlib") for caller, _ in walk_stack(frame)
    )


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    if not _is_importing(frame):
        raise KeyboardInterrupt
    retry = threading.Timer(_RETRY_SECONDS, signal.raise_signal, [signal_number])
    retry.daemon = True
    retry.start()


@contextmanager
def defer_interrupts_during_imports() -> Iterator[None]:
    """Does nothing under another SIGINT handler, off the main thread, or within an import."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        or _is_importing(inspect.currentframe())
    ):
        yield
        return
    signal.signal(signal.SIGINT, _handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
