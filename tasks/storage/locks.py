"""File locks, which the operating system releases when their process dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.workspace import WorkspacePaths


@contextmanager
def acquire_write_lock(workspace: WorkspacePaths) -> Iterator[None]:
    """Wait until no other process writes to `workspace`. The lock is reentrant in a process."""
    workspace.store.mkdir(parents=True, exist_ok=True)
    lock = FileLock(workspace.lock, is_singleton=True, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another run in %s to finish", workspace.store)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    """Return whether a running process holds the lock file `path`."""
    if not path.exists():
        return False
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True
