"""Keeps the years that an earlier version of a changed file held and its new version lacks."""

import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.tables import FILINGS
from pulse990.tasks.execution.progress import format_count, log
from pulse990.tasks.sources.local import Source
from pulse990.tasks.storage.catalog import Catalog, SourceRecord
from pulse990.tasks.storage.efiled_rows import mark_undeclared_lines
from pulse990.tasks.storage.lake import read_batch, read_usable_batch, store_batch
from pulse990.tasks.storage.outputs import compute_fingerprint, create_temporary_directory
from pulse990.tasks.storage.workspace import WorkspacePaths

_RETURN_IDENTITY = ["ein", "year", "revenue", "expenses", "assets"]


def retain_missing_years(
    workspace: WorkspacePaths,
    catalog: Catalog,
    source: Source,
    previous: SourceRecord,
    record: SourceRecord,
    is_changed: bool,
) -> None:
    """Set `record.retained`. Unless `is_changed`, `previous.batch` is only an earlier reading."""
    assert record.batch
    if previous.batch == record.batch:
        return
    new_batch = catalog.batches[record.batch]
    is_empty = not new_batch.filings_by_year and not new_batch.directory_row_count
    record.retained, replaced_count = {}, 0
    for name, sequence in (previous.batch_sequences if is_changed else previous.retained).items():
        counts = catalog.batches[name].filings_by_year
        years = sorted(counts.keys() - new_batch.filings_by_year.keys())
        replaced_count += sum(count for year, count in counts.items() if year not in years)
        keeps_directory = is_empty and bool(catalog.batches[name].directory_row_count)
        if not years and not keeps_directory:
            continue
        if name in previous.retained and (
            len(years) == len(counts) or catalog.find_corrupt_file(workspace, name)
        ):
            record.retained[name] = sequence
            continue
        filings = read_usable_batch(workspace, name, FILINGS.names)
        filings = mark_undeclared_lines(workspace, name, filings)
        filings = filings.filter(pc.field("year").isin(pa.array(years, pa.int64())))
        if previous.reader_fingerprint != record.reader_fingerprint:
            # Another reader may have dated the same return a year early.
            current = read_usable_batch(workspace, record.batch, _RETURN_IDENTITY)
            filings = _drop_misdated_rows(filings, current)
        tables = {"filings": filings}
        if keeps_directory:
            tables["directory"] = read_batch(workspace, "directory", name)
        if any(map(len, tables.values())):
            retained_name = compute_fingerprint(name, record.batch)
            _store_tables(workspace, catalog, retained_name, tables)
            record.retained[retained_name] = sequence
    if replaced_count:
        log.info("%s replaces %s", source.name, format_count(replaced_count, "earlier row"))
    if years := sorted(
        {y for name in record.retained for y in catalog.batches[name].filings_by_year}
    ):
        log.warning(
            "%s no longer holds %s. The earlier rows for those years stay in the lake until "
            "`pulse990 forget` removes the source.",
            source.name,
            ", ".join(map(str, years)),
        )


def _drop_misdated_rows(filings: pa.Table, others: pa.Table) -> pa.Table:
    """Drop the rows of `filings` that `others` holds under the following year."""
    others = others.drop_columns("year").append_column("year", pc.subtract(others["year"], 1))
    keys = filings.select(_RETURN_IDENTITY).append_column("row", pa.arange(0, len(filings)))
    return filings.take(keys.join(others, _RETURN_IDENTITY, join_type="left anti")["row"].sort())


def _store_tables(
    workspace: WorkspacePaths, catalog: Catalog, name: str, tables: dict[str, pa.Table]
) -> None:
    from pulse990.tasks.readers.rows import write_rows
    from pulse990.tasks.validate.batch import count_batch

    write_rows([tables], directory := create_temporary_directory(workspace))
    store_batch(workspace, catalog, name, count_batch(directory, []), directory)
