"""Parquet tables partitioned by year, and sharded within each year by ranges of EINs.

A shard holds all rows of its organizations, so stages process one at a time in constant memory.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from pulse990.tasks.execution.concurrent_calls import raise_if_cancelled
from pulse990.tasks.storage.eins import encode_year_keys, parse_eins
from pulse990.tasks.storage.parquet import write_table

_YEAR_PARTITIONING = ds.partitioning(pa.schema([("year", pa.int64())]), flavor="hive")


def convert_to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Return an Arrow table without pandas' schema metadata."""
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def split_by_key(table: pa.Table, keys: np.ndarray) -> dict[int, pa.Table]:
    """Return the rows that have each of the integer `keys`, in their order."""
    order = np.argsort(keys, kind="stable")
    if (keys[1:] < keys[:-1]).any():
        table = table.take(order)
    ranges = zip(*np.unique(keys[order], return_index=True, return_counts=True), strict=True)
    return {int(key): table.slice(start, count) for key, start, count in ranges}


def split_by_year(table: pa.Table) -> dict[int, pa.Table]:
    """Return each year's rows as they are stored: without the column `year`."""
    return split_by_key(table.drop_columns("year"), table["year"].to_numpy())


def create_partition_path(directory: Path, shard: int, year: int) -> Path:
    (year_directory := directory / f"year={year}").mkdir(parents=True, exist_ok=True)
    return year_directory / f"part-{shard}-0.parquet"


def write_partition(table: pa.Table, path: Path) -> None:
    write_table(table, path, ["form", "state", "source"])


def write_shard(table: pa.Table, directory: Path, shard: int) -> None:
    for year, rows in split_by_year(table).items():
        write_partition(rows, create_partition_path(directory, shard, year))


def list_shards(directory: Path) -> list[int]:
    return sorted({int(path.name.split("-")[1]) for path in directory.glob("*/part-*")})


def get_shard_pattern(shard: int) -> str:
    return f"*/part-{shard}-*"


def list_partitions(directory: Path, shard: int) -> dict[int, Path]:
    """Return the shard's file for each year."""
    paths = sorted(directory.glob(get_shard_pattern(shard)))
    return {int(path.parent.name.removeprefix("year=")): path for path in paths}


def _open_dataset(directory: Path, pattern: str = "*/part-*") -> ds.Dataset:
    files = sorted(map(str, directory.glob(pattern)))
    return ds.dataset(files, partitioning=_YEAR_PARTITIONING, partition_base_dir=str(directory))


def read_unsorted_table(directory: Path, columns: Sequence[str]) -> pa.Table:
    return _open_dataset(directory).to_table(["ein", "year", *columns])


def _scan_shard(
    directory: Path, shard: int, columns: Sequence[str] | None, row_filter: ds.Expression | None
) -> pa.Table:
    dataset = _open_dataset(directory, get_shard_pattern(shard))
    names = list(dict.fromkeys(["ein", "year", *(columns or dataset.schema.names)]))
    return dataset.to_table(names, row_filter)


def _sort_rows(table: pa.Table) -> np.ndarray:
    """Return the indices that sort `table` by EIN and year."""
    keys = encode_year_keys(parse_eins(table["ein"]), table["year"].to_numpy())
    return np.argsort(keys, kind="stable")


def read_shard(
    directory: Path,
    shard: int,
    columns: Sequence[str] | None = None,
    row_filter: ds.Expression | None = None,
) -> pa.Table:
    """Return one shard sorted by EIN and year, with those two columns first."""
    table = _scan_shard(directory, shard, columns, row_filter)
    return table.take(_sort_rows(table))


def read_partitioned_table(
    directory: Path, columns: Sequence[str] | None = None, row_filter: ds.Expression | None = None
) -> pa.Table:
    return pa.concat_tables(
        read_shard(directory, shard, columns, row_filter) for shard in list_shards(directory)
    )


def read_rows(directory: Path, mask: np.ndarray) -> pd.DataFrame:
    """Return the rows of `read_partitioned_table` that `mask` selects, one shard at a time."""
    tables, start = [], 0
    for shard in list_shards(directory):
        raise_if_cancelled()
        keys = _scan_shard(directory, shard, ["ein"], None)
        indices = _sort_rows(keys)[mask[start : start + len(keys)]]
        start += len(keys)
        # The files of the other years are not read.
        years = keys["year"].to_numpy()
        selected_years = np.unique(years[indices])
        table = _scan_shard(directory, shard, None, ds.field("year").isin(selected_years))
        tables.append(table.take((np.isin(years, selected_years).cumsum() - 1)[indices]))
    table = pa.concat_tables(tables)
    del tables
    return table.to_pandas(split_blocks=True, self_destruct=True)
