"""Lists a report's sources and rejected rows."""

from pathlib import PurePath

from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.lake import read_batch
from pulse990.tasks.storage.workspace import WorkspacePaths

_MAX_REJECTED_ROWS = 50


def list_sources(catalog: Catalog) -> list[dict]:
    # File names only: a forwarded report must not reveal its author's directories.
    return [
        {
            "name": PurePath(location).name,
            "batch": catalog.summarize_source(record),
            "rejection_reason": record.rejection_reason
            and record.rejection_reason.replace(location, PurePath(location).name),
        }
        for location, record in sorted(catalog.sources.items())
    ]


def list_rejected_rows(workspace: WorkspacePaths, catalog: Catalog) -> list[dict]:
    """Return the first `_MAX_REJECTED_ROWS` of the lake's rejected rows."""
    rejected: list[dict] = []
    for name, batch in sorted(catalog.batches.items()):
        remaining_count = _MAX_REJECTED_ROWS - len(rejected)
        if remaining_count and (batch.unusable_count or batch.unreadable_file_count):
            rejected += read_batch(workspace, "rejected", name)[:remaining_count].to_pylist()
    return rejected
