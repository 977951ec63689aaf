"""Runs Python's garbage collector less often while libraries are imported."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

RAISED_THRESHOLDS = (200_000, 50, 100)


@contextmanager
def raise_gc_thresholds() -> Iterator[None]:
    """The imports create millions of long-lived objects, whose scans take 25% of a small run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*RAISED_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
