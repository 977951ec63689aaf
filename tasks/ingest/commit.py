"""Validates a staged batch and commits it to the lake, or records its rejection."""

from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.errors import InputError
from pulse990.schemas.tables import BATCH_TABLES
from pulse990.tasks.execution.progress import log
from pulse990.tasks.ingest.retention import retain_missing_years
from pulse990.tasks.ingest.staging import StagedBatch, get_batch_name, is_reread
from pulse990.tasks.sources.local import Source, compute_file_checksum, rebase_source
from pulse990.tasks.storage.catalog import Catalog, SourceRecord, move_record
from pulse990.tasks.storage.efiled_rows import find_unknown_lines, mark_undeclared_lines
from pulse990.tasks.storage.lake import list_row_sources, read_batch, store_batch
from pulse990.tasks.storage.outputs import compute_fingerprint
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path

if TYPE_CHECKING:
    from pulse990.tasks.validate.checks import CheckEvaluator


def commit_batch(
    workspace: WorkspacePaths, staged: StagedBatch, evaluator: CheckEvaluator | None = None
) -> None:
    source, record, directory = staged.source, staged.record, staged.directory
    catalog = Catalog.load(workspace)
    if staged.moved_from and staged.moved_from in catalog.sources:
        move_record(catalog.sources, staged.moved_from, source.location)
        log.info("%s has moved to %s", staged.moved_from, source.location)
    previous = catalog.sources.get(source.location) or SourceRecord(
        version_token="", reader_fingerprint=""
    )
    record.sequence, record.batch_checksum = previous.sequence, previous.batch_checksum
    record.retained, record.former_locations = previous.retained, previous.former_locations
    if directory:
        _validate_and_store(workspace, catalog, staged, directory, previous, evaluator)
    is_misread = bool(record.rejection_reason) and is_reread(previous, record)
    if record.batch:
        _update_history(workspace, catalog, source, previous, record)
    elif is_misread:
        log.warning("The rows that an earlier version read from %s leave the lake.", source.name)
    else:
        record.batch = previous.batch
    catalog.record_source(workspace, source.location, record)
    is_new_error = bool(directory or source.parts) or (is_misread and source.is_explicit)
    if record.rejection_reason and is_new_error:
        raise InputError(record.rejection_reason)


def _validate_and_store(
    workspace: WorkspacePaths,
    catalog: Catalog,
    staged: StagedBatch,
    directory: Path,
    previous: SourceRecord,
    evaluator: CheckEvaluator | None,
) -> None:
    """Set either `batch` or `rejection_reason` in `staged.record`."""
    # Imported lazily, so that an unchanged file does not load pandas.
    from pulse990.tasks.validate.batch import check_rejection_threshold, validate_batch

    source, record = staged.source, staged.record
    new_batch = batch = validate_batch(directory, staged.is_table, evaluator)
    if reason := check_rejection_threshold(batch):
        record.rejection_reason = (
            f"{source.location} is broken, and stays out of the lake: {reason}."
        )
        return
    if source.parts and previous.batch and not is_reread(previous, record):
        record.rejection_reason = _check_lost_lines(workspace, source, previous.batch, directory)
        if record.rejection_reason:
            return
    if source.files:
        if _retain_earlier_returns(workspace, source, previous, directory):
            batch = validate_batch(directory, is_table=False, evaluator=evaluator)
        record.checksum = compute_fingerprint(
            [compute_file_checksum(get_table_path(directory, table)) for table in BATCH_TABLES]
        )
    elif previous.batch:
        _retain_delisted_organizations(workspace, directory, previous.batch)
    record.batch = get_batch_name(source.location, record)
    store_batch(workspace, catalog, record.batch, batch, directory)
    log.info("%s: %s", source.name, new_batch.describe())


def _check_lost_lines(
    workspace: WorkspacePaths, source: Source, earlier_batch: str, directory: Path
) -> str | None:
    """Return a rejection reason if the joined tables lack lines that `earlier_batch` has."""
    columns = ["unknown_lines", "is_xml"]
    earlier = read_batch(workspace, "filings", earlier_batch, columns)
    lost_lines = find_unknown_lines(
        pq.read_table(get_table_path(directory, "filings"), columns=columns)
    )
    lost_lines -= find_unknown_lines(mark_undeclared_lines(workspace, earlier_batch, earlier))
    if not lost_lines or not len(earlier):
        return None
    rejected = pq.read_table(get_table_path(directory, "rejected"))
    causes = rejected["reason"].filter(rejected["source_row"].is_null()).to_pylist()
    return (
        f"{source.location} stays as the lake has it, because its tables now lack "
        f"{', '.join(sorted(lost_lines))} ({'; '.join(causes[:3]) or 'rows are missing'}). "
        "Restore the tables, or `pulse990 forget` the source to accept them."
    )


def _update_history(
    workspace: WorkspacePaths,
    catalog: Catalog,
    source: Source,
    previous: SourceRecord,
    record: SourceRecord,
) -> None:
    """Set the position of `record.batch` in the ingestion order, and retain the years it lacks."""
    if source.files:
        # The checksum of a directory's batch changes with the reader, so its files are compared.
        is_changed = not previous.sequence or (
            previous.reader_fingerprint == record.reader_fingerprint
            and source.version_token not in ("", previous.version_token)
            and previous.batch_checksum != record.checksum
        )
    else:
        is_changed = previous.batch_checksum != record.checksum
        retain_missing_years(workspace, catalog, source, previous, record, is_changed)
    record.batch_checksum = record.checksum
    if is_changed:
        record.sequence = catalog.get_next_sequence()


def _retain_earlier_returns(
    workspace: WorkspacePaths, source: Source, previous: SourceRecord, directory: Path
) -> bool:
    """Add the previous batch's returns whose files were not read again, such as deleted ones.

    Returns whether there were any.
    """
    if not previous.batch:
        return False
    is_reread_now = pc.field("source").isin(
        pa.array(
            [
                name
                for name in list_row_sources(workspace, previous.batch)
                if rebase_source(name, source.location, previous) in source.files
            ],
            pa.string(),
        )
    )
    has_retained_rows = False
    for table in BATCH_TABLES:
        if len(retained := read_batch(workspace, table, previous.batch).filter(~is_reread_now)):
            has_retained_rows = True
            if table == "filings":
                retained = mark_undeclared_lines(workspace, previous.batch, retained)
            path = get_table_path(directory, table)
            pq.write_table(
                pa.concat_tables([retained, pq.read_table(path)]).sort_by("source"), path
            )
    return has_retained_rows


def _retain_delisted_organizations(
    workspace: WorkspacePaths, directory: Path, earlier_batch: str
) -> None:
    """Keep the entries that left the IRS's master file, which are mostly failed organizations."""
    path = get_table_path(directory, "directory")
    entries = pq.read_table(path)
    delisted = read_batch(workspace, "directory", earlier_batch).filter(
        pc.field("origin").isin(["master file", "former master file"])
    )
    delisted = delisted.filter(
        pc.invert(pc.is_in(delisted["ein"], entries["ein"].combine_chunks()))
    )
    if len(delisted):
        former = pa.repeat("former master file", len(delisted))
        delisted = delisted.set_column(delisted.schema.get_field_index("origin"), "origin", former)
        pq.write_table(pa.concat_tables([entries, delisted]), path)
