"""Downloads remote sources concurrently, while earlier ones are read."""

import shutil
from collections import deque
from collections.abc import Generator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from itertools import filterfalse, islice
from threading import Event

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import create_progress_logger, format_count, log
from pulse990.tasks.sources.local import Source
from pulse990.tasks.sources.remote import MAX_DOWNLOAD_BYTES, Remote
from pulse990.tasks.storage.workspace import WorkspacePaths

_MAX_CONCURRENT_DOWNLOADS = 3
# The IRS states no length for the master file, whose parts are about this large.
_ASSUMED_BYTES = 100_000_000


def prefetch_downloads(
    workspace: WorkspacePaths, remotes: list[Remote], keep: bool
) -> Generator[tuple[Source, Future[None]]]:
    """Yield each source with its download. Without `keep`, it is deleted after use."""
    advance = create_progress_logger("Downloading", _check_download_size(workspace, remotes, keep))
    cancelled = Event()

    def report_progress(size: int) -> None:
        if cancelled.is_set():
            raise CancelledError
        advance(size)

    def fetch(remote: Remote) -> None:
        if not _is_downloaded(remote):
            remote.fetch(report_progress)
        version_directory = remote.source.path.parent
        for directory in version_directory.parent.iterdir():
            if directory != version_directory:
                shutil.rmtree(directory)

    with ThreadPoolExecutor(_MAX_CONCURRENT_DOWNLOADS) as pool:
        submitted = (
            (remote.source, pool.submit(copy_context().run, fetch, remote)) for remote in remotes
        )
        pending = deque(islice(submitted, _MAX_CONCURRENT_DOWNLOADS))
        try:
            while pending:
                source, download = pending.popleft()
                yield source, download
                if not keep and not download.exception():
                    shutil.rmtree(source.path.parent.parent)
                pending.extend(islice(submitted, 1))
        finally:
            cancelled.set()


def _is_downloaded(remote: Remote) -> bool:
    source = remote.source
    return bool(source.version_token) and all(path.is_file() for path in source.table_paths)


def _resolve_size(remote: Remote) -> Remote:
    # An error recurs in `fetch`, where it fails this source alone.
    with suppress(InputError):
        return replace(remote, size=remote.estimate_size()) if remote.estimate_size else remote
    return remote


def _check_download_size(workspace: WorkspacePaths, remotes: list[Remote], keep: bool) -> int:
    """Log and return the bytes to download. Raise if they exceed the free disk space."""
    with ThreadPoolExecutor(_MAX_CONCURRENT_DOWNLOADS) as pool:
        missing = list(pool.map(_resolve_size, filterfalse(_is_downloaded, remotes)))
    if not missing:
        return 0
    for remote in missing:
        if (remote.size or 0) > MAX_DOWNLOAD_BYTES and not remote.source.files:
            limit = MAX_DOWNLOAD_BYTES >> 30
            raise InputError(f"{remote.source.location} is over the limit of {limit} GB.")
    sizes = sorted(_ASSUMED_BYTES if remote.size is None else remote.size for remote in missing)
    unknown_size_count = sum(remote.size is None for remote in missing)
    file_count = sum(len(remote.source.files or remote.source.table_paths) for remote in missing)
    log.info(
        "To download: %s, %s%s",
        format_count(file_count, "file"),
        _format_bytes(sum(remote.size or 0 for remote in missing)),
        f" and {unknown_size_count} of unstated size" if unknown_size_count else "",
    )
    # The lake needs up to a fifth of the sources' size.
    required_bytes = sum(sizes if keep else sizes[-_MAX_CONCURRENT_DOWNLOADS:]) + sum(sizes) // 5
    if required_bytes > (free_bytes := shutil.disk_usage(workspace.root).free):
        remedy = f", or set `keep_downloads: false` in {workspace.settings}" if keep else ""
        raise InputError(
            f"This needs {_format_bytes(required_bytes)} on the disk of {workspace.root}, which "
            f"has {_format_bytes(free_bytes)} free. Free some space, select fewer --years{remedy}."
        )
    return sum(sizes)


def _format_bytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
