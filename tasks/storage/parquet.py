"""Writes the large derived tables, with the Parquet options that make that quickest."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def open_writer(
    path: Path, schema: pa.Schema, dictionary_columns: Sequence[str] = ()
) -> pq.ParquetWriter:
    """`dictionary_columns` have few values: on others, a dictionary costs more than it saves."""
    # Floats barely compress, and decompressing them would double the time to read them.
    raw = {field.name for field in schema if pa.types.is_floating(field.type)} - {
        *dictionary_columns
    }
    codecs = {name: "none" if name in raw else "snappy" for name in schema.names}
    return pq.ParquetWriter(
        path,
        schema,
        use_dictionary=list(dictionary_columns),
        compression=codecs,
        write_statistics=["ein"],
    )


def write_table(
    table: pa.Table | pd.DataFrame,
    path: Path,
    dictionary_columns: Sequence[str] = (),
    row_group_size: int | None = None,
) -> None:
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    with open_writer(path, table.schema, dictionary_columns) as writer:
        writer.write_table(table, row_group_size)
