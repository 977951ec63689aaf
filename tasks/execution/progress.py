"""Progress logging, to both the terminal and the Prefect UI."""

import logging
import time
from collections.abc import Callable

from pulse990.tasks.execution.concurrent_calls import raise_if_cancelled

# Takes the amount of work just done. It may raise to stop that work.
type ProgressCallback = Callable[[int], None]

log = logging.getLogger("pulse990")

_LOG_INTERVAL_SECONDS = 5


def create_progress_logger(label: str, total: int) -> ProgressCallback:
    """Return a callback that logs the completed share of `total` every few seconds."""
    completed, logged_at = 0, time.monotonic()

    def add_progress(amount: int) -> None:
        nonlocal completed, logged_at
        raise_if_cancelled()
        completed += amount
        if time.monotonic() - logged_at > _LOG_INTERVAL_SECONDS:
            logged_at = time.monotonic()
            log.info("%s: %d%%", label, 100 * completed / max(total, completed))

    return add_progress


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
