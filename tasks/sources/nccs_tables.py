"""Turns the remote files of one tax year of NCCS's tables into one source."""

import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pulse990.schemas.nccs import COLLECTION, TABLES, list_part_columns
from pulse990.tasks.execution.progress import ProgressCallback
from pulse990.tasks.readers.file_types import get_suffix
from pulse990.tasks.readers.nccs_files import parse_part, select_columns
from pulse990.tasks.sources.local import Source
from pulse990.tasks.sources.remote import Remote, RemoteFile, get_download_path
from pulse990.tasks.storage.outputs import compute_fingerprint
from pulse990.tasks.storage.workspace import WorkspacePaths


def create_tables_remote(
    workspace: WorkspacePaths, location: str, url: str, files: Sequence[RemoteFile]
) -> Remote:
    """Return the source at `location`, the header table's. No byte of `files` is read yet."""
    parts = [parse_part(file.location) or "" for file in files]
    # With the columns, so that a release of pulse990 that reads further ones downloads them.
    tokens = [
        compute_fingerprint(
            file.location, file.version or uuid.uuid4().hex, file.size, list_part_columns(part)
        )
        for file, part in zip(files, parts, strict=True)
    ]
    version_token = compute_fingerprint(tokens)
    directory = get_download_path(workspace, location, version_token, "tables")
    paths = tuple(
        directory / token / f"{TABLES[part]}{get_suffix(file.location)}"
        for file, part, token in zip(files, parts, tokens, strict=True)
    )
    source = Source(
        location, version_token, directory, parts=paths, is_explicit=False, collection=COLLECTION
    )
    downloads = _TableDownloads(source, files)
    return Remote(source, url, None, downloads.fetch, downloads.estimate_size)


class _TableDownloads:
    def __init__(self, source: Source, files: Sequence[RemoteFile]) -> None:
        from pulse990.tasks.sources.column_download import ColumnDownload

        self._source = source
        self._downloads = [
            ColumnDownload(file, path, partial(_select_names, parse_part(path.name) or ""))
            for file, path in zip(files, source.parts, strict=True)
        ]

    def estimate_size(self) -> int:
        self._reuse_unchanged_tables()
        return sum(download.estimate_size() for download in self._downloads)

    def fetch(self, progress: ProgressCallback) -> None:
        self._reuse_unchanged_tables()
        for download in self._downloads:
            download.fetch(progress)

    def _reuse_unchanged_tables(self) -> None:
        """Move the tables that were not rewritten out of the directories of other versions."""
        versions: Path = self._source.path.parent.parent
        self._source.path.mkdir(parents=True, exist_ok=True)
        for path in self._source.parts:
            for directory in versions.glob(f"*/*/{path.parent.name}"):
                if not path.parent.exists():
                    directory.rename(path.parent)


def _select_names(part: str, names: Sequence[str]) -> list[str]:
    return [names[index] for index in sorted(select_columns(part, names).values())]
