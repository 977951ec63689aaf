"""Reads one source into a temporary directory, for validation."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pulse990.schemas.errors import InputError, is_disk_full
from pulse990.tasks.execution.progress import log
from pulse990.tasks.readers.file_types import get_suffix
from pulse990.tasks.readers.release import parse_release_year
from pulse990.tasks.sources.local import (
    Source,
    compute_reader_fingerprint,
    compute_source_checksum,
    compute_total_size,
)
from pulse990.tasks.storage.catalog import Catalog, SourceRecord
from pulse990.tasks.storage.outputs import compute_fingerprint, create_temporary_directory
from pulse990.tasks.storage.workspace import WorkspacePaths


@dataclass(frozen=True)
class StagedBatch:
    source: Source
    record: SourceRecord
    # None if there is nothing to validate: the content is in the lake, or was rejected.
    directory: Path | None = None
    is_table: bool = False
    # The catalog's location of this content, if the file is no longer there.
    moved_from: str | None = None


def get_batch_name(location: str, record: SourceRecord) -> str:
    release_year = parse_release_year(location)
    return compute_fingerprint(
        record.checksum, record.reader_fingerprint, record.columns, release_year
    )


def stage_source(
    workspace: WorkspacePaths, source: Source, on_read_start: Callable[[], None] | None = None
) -> StagedBatch:
    """Read the source, unless the lake has the same content. The lake is not changed.

    The result's `record` describes this version alone; `commit_batch` adds the source's history.
    `on_read_start` is called once any worker processes have started to read XML returns.
    """
    catalog = Catalog.load(workspace)
    previous = catalog.sources.get(source.location)
    record = SourceRecord(
        version_token=source.version_token,
        reader_fingerprint=compute_reader_fingerprint(),
        columns=dict(source.columns or (previous.columns if previous else {})),
        collection=source.collection,
    )
    read_source = partial(_read_source, workspace, source, record, on_read_start)
    moved_from = None
    try:
        if source.files:
            return read_source()
        record.size = compute_total_size(source.table_paths)
        if all(record.size != other.size for other in catalog.sources.values()):
            # No source has this size, so reading need not wait for the checksum.
            with ThreadPoolExecutor(1) as pool:
                checksum = pool.submit(compute_source_checksum, source)
                staged = read_source()
                record.checksum = checksum.result()
            return staged
        record.checksum = compute_source_checksum(source)
        if not previous and (moved_from := _find_former_location(catalog, source, record.checksum)):
            previous = catalog.sources[moved_from]
            record.columns = record.columns or previous.columns
        name = get_batch_name(source.location, record)
        if name in catalog.batches:
            record.batch = name
            if not previous:
                log.info("%s is already in the lake", source.name)
        elif (
            previous
            and previous.rejection_reason
            and name == get_batch_name(source.location, previous)
        ):
            record.rejection_reason = previous.rejection_reason
        else:
            return replace(read_source(), moved_from=moved_from)
    except OSError as error:
        if is_disk_full(error):
            raise
        path = error.filename or source.location
        raise InputError(f"Cannot read {source.name}: {path}: {error.strerror}.") from None
    except InputError as error:
        if source.is_explicit and not (previous and is_reread(previous, record)):
            raise
        record.rejection_reason = str(error)
    return StagedBatch(source, record, moved_from=moved_from)


def is_reread(previous: SourceRecord, record: SourceRecord) -> bool:
    """Return whether `record` differs from the one of `previous.batch` only in its reader."""
    return (
        bool(previous.batch and record.checksum and not previous.rejection_reason)
        and (previous.batch_checksum, previous.columns) == (record.checksum, record.columns)
        and previous.reader_fingerprint != record.reader_fingerprint
    )


def _find_former_location(catalog: Catalog, source: Source, checksum: str) -> str | None:
    for location, record in catalog.sources.items():
        is_local = "://" not in location + source.location
        if is_local and record.batch_checksum == checksum and not os.path.lexists(location):
            return location
    return None


def _read_source(
    workspace: WorkspacePaths,
    source: Source,
    record: SourceRecord,
    on_read_start: Callable[[], None] | None,
) -> StagedBatch:
    log.info("Reading %s", source.name)
    from pulse990.tasks.readers.returns import list_return_members, read_archive, read_xml_files
    from pulse990.tasks.readers.rows import BatchTables, write_rows

    parts: Iterable[BatchTables]
    is_table = False
    if source.files:
        parts = read_xml_files(source.name, source.files)
    elif source.parts:
        from pulse990.tasks.readers.nccs import read_nccs_tables

        parts = read_nccs_tables(source.parts, source.location)
    elif get_suffix(source.path.name) == ".zip" and (members := list_return_members(source.path)):
        parts = read_archive(source.path, source.location, members)
    else:
        from pulse990.tasks.readers.table import read_table

        parts, is_table = read_table(source.path, source.location, record.columns), True
    if on_read_start and not is_table and not source.parts:
        on_read_start()
    write_rows(parts, directory := create_temporary_directory(workspace))
    return StagedBatch(source, record, directory, is_table)
