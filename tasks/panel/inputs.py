"""Reads, of one batch, the rows and columns that the panel is derived from."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.tables import DIRECTORY, FILINGS
from pulse990.tasks.storage.efiled_rows import mark_undeclared_lines
from pulse990.tasks.storage.lake import read_batch, read_usable_batch
from pulse990.tasks.storage.workspace import WorkspacePaths

_UNUSED_COLUMNS = {"source_row", "foreign_province", "foreign_postal_code", "tax_year"}
INPUT_SCHEMAS = {
    table: pa.schema(field for field in schema if field.name not in _UNUSED_COLUMNS)
    for table, schema in (("filings", FILINGS), ("directory", DIRECTORY))
}


def read_input(
    workspace: WorkspacePaths,
    table: str,
    batch: str,
    row_filter: pc.Expression | None = None,
    columns: Sequence[str] = (),
) -> pa.Table:
    """`table` is a key of `INPUT_SCHEMAS`."""
    columns = columns or INPUT_SCHEMAS[table].names
    if table == "directory":
        return read_batch(workspace, table, batch, columns, row_filter)
    filings = read_usable_batch(workspace, batch, columns, row_filter)
    return (
        mark_undeclared_lines(workspace, batch, filings) if "unknown_lines" in columns else filings
    )
