"""Reads and stores the batches that the catalog lists."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.tables import BATCH_TABLES, FILINGS, ROW_KEY
from pulse990.tasks.storage.catalog import Batch, Catalog
from pulse990.tasks.storage.checksums import compute_crc
from pulse990.tasks.storage.efiled_rows import drop_partial_copies
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path


def store_batch(
    workspace: WorkspacePaths, catalog: Catalog, name: str, batch: Batch, directory: Path
) -> None:
    """Move the tables in `directory` into the lake. Saving `catalog` then commits them."""
    for table in BATCH_TABLES:
        target = workspace.get_batch_path(table, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        get_table_path(directory, table).replace(target)
        batch.crcs[table] = compute_crc(target)
    catalog.batches[name] = batch
    shutil.rmtree(directory)


def read_batch(
    workspace: WorkspacePaths,
    table: str,
    batch: str,
    columns: Sequence[str] | None = None,
    row_filter: pc.Expression | None = None,
) -> pa.Table:
    """Return one batch's table. A field declared since the batch was read is null in it."""
    path = workspace.locate_batch_file(table, batch)
    return pq.read_table(path, columns=columns, schema=BATCH_TABLES[table], filters=row_filter)


def list_row_sources(workspace: WorkspacePaths, batch: str) -> list[str]:
    """Return the distinct values of `source` in all of a batch's tables."""
    columns = (read_batch(workspace, table, batch, ["source"])["source"] for table in BATCH_TABLES)
    return sorted({source for column in columns for source in column.unique().to_pylist()})


def read_all(
    workspace: WorkspacePaths, catalog: Catalog, table: str, row_filter: pc.Expression | None = None
) -> pa.Table:
    batches = [
        read_batch(workspace, table, batch, row_filter=row_filter)
        for batch in catalog.list_batches()
    ]
    return pa.concat_tables([BATCH_TABLES[table].empty_table(), *batches])


def read_usable(
    workspace: WorkspacePaths,
    catalog: Catalog,
    columns: Sequence[str],
    row_filter: pc.Expression | None = None,
) -> pa.Table:
    """Return the `columns` of the usable filings, in ingestion order."""
    names = [name for name in catalog.list_batches() if catalog.batches[name].filing_count]
    if row_filter is not None and len(columns) > 1:
        # Arrow would decode every column of a batch in which no row matches.
        names = [n for n in names if len(read_batch(workspace, "filings", n, ["ein"], row_filter))]
    batches = [read_usable_batch(workspace, name, columns, row_filter) for name in names]
    return pa.concat_tables([FILINGS.empty_table().select(columns), *batches])


def read_usable_batch(
    workspace: WorkspacePaths,
    name: str,
    columns: Sequence[str],
    row_filter: pc.Expression | None = None,
) -> pa.Table:
    if not len(rejected := read_batch(workspace, "rejected", name, ROW_KEY)):
        return read_batch(workspace, "filings", name, columns, row_filter)
    filings = read_batch(
        workspace, "filings", name, [*dict.fromkeys([*columns, *ROW_KEY])], row_filter
    )
    keys = filings.select(ROW_KEY).append_column("row", pa.arange(0, len(filings)))
    usable_indices = keys.join(rejected, ROW_KEY, join_type="left anti")["row"].sort()
    return filings.select(columns).take(usable_indices)


def drop_duplicate_filings(filings: pa.Table) -> pa.Table:
    """Keep one row of each filing that several sources hold, with equal or fewer values."""
    id_counts = filings["filing_id"].value_counts()
    repeated_ids = id_counts.field("values").filter(pc.greater(id_counts.field("counts"), 1))
    is_repeated = pc.is_in(filings["filing_id"], repeated_ids)
    repeated = filings.filter(is_repeated).sort_by("source")
    is_duplicate = (
        repeated.drop_columns([*ROW_KEY, "release_year"]).to_pandas().duplicated().to_numpy()
    )
    repeated = drop_partial_copies(repeated.filter(~is_duplicate))
    return pa.concat_tables([filings.filter(pc.invert(is_repeated)), repeated])


def list_replaced_batches(workspace: WorkspacePaths) -> Iterator[tuple[list[Path], set[str]]]:
    """Yield the files of each batch that left the lake, and the values of `source` in them."""
    names = {path.stem for table in BATCH_TABLES for path in _list_replaced_files(workspace, table)}
    for name in sorted(names):
        paths = [
            path
            for table in BATCH_TABLES
            if (path := workspace.get_replaced_path(table, name)).exists()
        ]
        try:
            columns = [pq.read_table(path, columns=["source"])["source"] for path in paths]
        except pa.ArrowException, OSError:
            # It was replaced because it is corrupt.
            columns = []
        yield paths, {source for column in columns for source in column.unique().to_pylist()}


def _list_replaced_files(workspace: WorkspacePaths, table: str) -> Iterator[Path]:
    pattern = workspace.get_replaced_path(table, "*")
    return pattern.parent.glob(pattern.name)
