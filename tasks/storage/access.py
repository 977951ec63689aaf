"""Read and write access to the lake, whether it is local or on S3."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from pulse990.tasks.storage.locks import acquire_write_lock, is_locked
from pulse990.tasks.storage.workspace import WorkspacePaths

if TYPE_CHECKING:
    from pulse990.tasks.storage.mirror import Mirror


@cache
def _get_mirror(workspace: WorkspacePaths) -> Mirror:
    from pulse990.tasks.storage.mirror import Mirror

    return Mirror(workspace)


@contextmanager
def open_write_session(workspace: WorkspacePaths) -> Iterator[None]:
    """Become the lake's only writer on any machine, and push the mirror on every exit path."""
    with acquire_write_lock(workspace):
        if not workspace.is_on_s3:
            yield
            return
        mirror = _get_mirror(workspace)
        with mirror.acquire_lease():
            mirror.pull()
            try:
                yield
            finally:
                mirror.push()


def push_mirror(workspace: WorkspacePaths) -> None:
    """Commit the changes so far to S3. Call it within `open_write_session`."""
    if workspace.is_on_s3:
        _get_mirror(workspace).push()


def pull_mirror(workspace: WorkspacePaths) -> None:
    """Update the mirror from S3, unless a run holds the write lock and so has updated it."""
    if workspace.is_on_s3 and not is_locked(workspace.lock):
        with acquire_write_lock(workspace):
            _get_mirror(workspace).pull()
