"""A source that must be fetched before it is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from pulse990.tasks.execution.progress import ProgressCallback
from pulse990.tasks.sources.local import Source
from pulse990.tasks.storage.outputs import compute_fingerprint
from pulse990.tasks.storage.workspace import WorkspacePaths

# Four times the IRS's largest archive.
MAX_DOWNLOAD_BYTES = 16 << 30


@dataclass(frozen=True)
class Remote:
    source: Source
    # Unredacted, so that a worker can download it too.
    url: str = field(repr=False)
    size: int | None
    # Creates `source.path`.
    fetch: Callable[[ProgressCallback], None]
    # Replaces `size` where finding it transfers data, so that an unchanged source costs none.
    estimate_size: Callable[[], int] | None = None


class RangeNotSupportedError(Exception):
    """The server answers a range request with the whole file."""


@dataclass(frozen=True)
class RemoteFile:
    """One version of a file on a web server or in a bucket."""

    location: str
    # The server's validators. Empty if it sends none.
    version: str
    size: int | None
    modified: datetime | None
    # Takes the target path.
    download: Callable[[Path, ProgressCallback], None]
    # Takes the start and the exclusive end. Raises if the file no longer has `version`.
    read_range: Callable[[int, int], bytes]


def get_download_path(
    workspace: WorkspacePaths, location: str, version_token: str, name: str
) -> Path:
    """Each version has its own directory, so an existing file matches `version_token`."""
    return (
        workspace.downloads
        / compute_fingerprint(location)
        / compute_fingerprint(version_token)
        / name
    )
