"""Assembles typed filings from columns of text, and writes them out as a staged batch."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.directory import ALL_FIELDS
from pulse990.schemas.tables import BATCH_TABLES
from pulse990.tasks.readers.cells import PARSERS, LocaleFormat
from pulse990.tasks.readers.threads import map_columns
from pulse990.tasks.storage.workspace import get_table_path

# The rows of each batch table that one part of a source gave.
BatchTables = dict[str, pa.Table]

_ROWS_PER_GROUP = 32_768


def parse_cells(
    cells: dict[str, pa.Array],
    locale_format: LocaleFormat,
    scales: Mapping[str, int | pa.Array] | None = None,
) -> tuple[dict[str, pa.Array], dict[int, str]]:
    """Return the typed columns, and the rejection reason by row index where a cell is invalid."""

    def parse_column(name: str) -> pa.Array:
        parse = PARSERS[ALL_FIELDS[name].kind][0]
        return parse(cells[name], replace(locale_format, scale=(scales or {}).get(name, 1)))

    columns = map_columns(parse_column, cells, max(map(len, cells.values()), default=0))
    reasons: dict[int, str] = {}
    for name, text in cells.items():
        values, expected = columns[name], PARSERS[ALL_FIELDS[name].kind][1]
        if expected and values.null_count > text.null_count:
            row_indices = pc.indices_nonzero(pc.and_(values.is_null(), text.is_valid()))
            invalid_cells = text.take(row_indices).cast(pa.string()).to_pylist()
            for row_index, cell in zip(row_indices.to_pylist(), invalid_cells, strict=True):
                reasons.setdefault(row_index, f"{name} is {cell[:40]!r}, which is not {expected}")
    for name in list(columns):
        if (first_line := ALL_FIELDS[name].continues) and first_line in columns:
            joined = pc.binary_join_element_wise(columns[first_line], columns.pop(name), " ")
            columns[first_line] = pc.coalesce(joined, columns[first_line])
    return columns, reasons


def add_year(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Set `year` to that of `period_end`. `tax_year` is a starting year, and is never used."""
    years = [pc.year(columns["period_end"])] if "period_end" in columns else []
    years += [columns["year"]] if "year" in columns else []
    return columns | {"year": pc.coalesce(*years)}


def build_table(columns: dict[str, pa.Array], schema: pa.Schema) -> pa.Table:
    """Return the columns as a table, with nulls for the absent fields."""
    create_nulls = cache(partial(pa.nulls, len(columns["ein"])))
    return pa.table(
        [columns[f.name] if f.name in columns else create_nulls(f.type) for f in schema],
        schema=schema,
    )


def write_rows(parts: Iterable[BatchTables], output_directory: Path) -> None:
    """Stream the parts to Parquet, buffering at most one row group of each table."""
    with ExitStack() as stack:
        writers = {
            table: stack.enter_context(
                pq.ParquetWriter(
                    get_table_path(output_directory, table),
                    schema,
                    use_dictionary=["source", "form", "state", "origin"],
                    write_statistics=["year"],
                )
            )
            for table, schema in BATCH_TABLES.items()
        }
        buffers = {name: schema.empty_table() for name, schema in BATCH_TABLES.items()}
        for part in parts:
            for name, table in part.items():
                buffers[name] = pa.concat_tables([buffers[name], table])
                if len(buffers[name]) >= _ROWS_PER_GROUP:
                    writers[name].write_table(buffers[name])
                    buffers[name] = table.schema.empty_table()
        for name, table in buffers.items():
            if len(table):
                writers[name].write_table(table)
