"""Writes a partitioned table as an earlier one in which some organizations' rows are replaced."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.tasks.storage.eins import parse_eins
from pulse990.tasks.storage.outputs import share_file
from pulse990.tasks.storage.partitions import (
    create_partition_path,
    list_partitions,
    list_shards,
    split_by_key,
    split_by_year,
    write_partition,
)


def create_ein_filter(eins: np.ndarray) -> pc.Expression:
    """Return a filter for the numeric `eins`, which skips the files outside their range."""
    if not len(eins):
        return pc.scalar(False)
    texts = pc.utf8_lpad(pa.array(np.sort(eins)).cast(pa.string()), 9, "0")
    field = pc.field("ein")
    return (field >= texts[0]) & (field <= texts[-1]) & field.isin(texts)


@dataclass(frozen=True)
class ShardIndex:
    """Where a table's shards begin, from its Parquet footers."""

    shards: np.ndarray
    min_eins: np.ndarray
    row_counts: np.ndarray

    @classmethod
    def read(cls, directory: Path) -> ShardIndex:
        shards, min_eins, row_counts = list_shards(directory), [], []
        for shard in shards:
            footers = list(map(pq.read_metadata, list_partitions(directory, shard).values()))
            row_counts.append(sum(footer.num_rows for footer in footers))
            min_eins.append(
                min(
                    int(footer.row_group(i).column(footer.schema.names.index("ein")).statistics.min)
                    for footer in footers
                    for i in range(footer.num_row_groups)
                )
            )
        return cls(np.array(shards), np.array(min_eins), np.array(row_counts))

    def assign_shards(self, eins: np.ndarray) -> np.ndarray:
        return self.shards[np.searchsorted(self.min_eins[1:], eins, "right")]


@dataclass(frozen=True)
class Patch:
    """Consecutive shards of the table in `base_directory`, and the EINs to replace in them."""

    base_directory: Path
    index: ShardIndex
    shards: list[int]
    eins: np.ndarray

    @property
    def min_ein(self) -> int:
        return int(self.index.min_eins[self.index.shards == self.shards[0]][0])

    def create_range_filter(self) -> pc.Expression:
        """Return a filter for the EINs that the base has in these shards."""
        later_eins = self.index.min_eins[self.index.shards > self.shards[-1]]
        max_ein = later_eins[0] - 1 if len(later_eins) else 999_999_999
        return (pc.field("ein") >= f"{self.min_ein:09}") & (pc.field("ein") <= f"{max_ein:09}")

    def apply(self, rows: pa.Table | None, output_directory: Path) -> None:
        """Write the shards, with `rows` instead of the base's rows for `eins`."""
        rows_by_shard = (
            split_by_key(rows, self.index.assign_shards(parse_eins(rows["ein"]))) if rows else {}
        )
        replaced_shards = set(self.index.assign_shards(self.eins).tolist())
        for shard in self.shards:
            new_rows = split_by_year(rows_by_shard[shard]) if shard in rows_by_shard else {}
            for year, base_path in list_partitions(self.base_directory, shard).items():
                is_replaced = shard in replaced_shards
                merged = self._merge(base_path, new_rows.pop(year, None)) if is_replaced else None
                if merged is None:
                    share_file(base_path, create_partition_path(output_directory, shard, year))
                elif len(merged):
                    write_partition(merged, create_partition_path(output_directory, shard, year))
            for year, table in new_rows.items():
                write_partition(table, create_partition_path(output_directory, shard, year))

    def _merge(self, base_path: Path, rows: pa.Table | None) -> pa.Table | None:
        """Return the partition's new content, or None if it is unchanged."""
        base = pq.ParquetFile(base_path).read(use_threads=False)
        rows = base[:0] if rows is None else _conform(rows, base.schema)
        is_replaced = np.isin(eins := parse_eins(base["ein"]), self.eins)
        if len(indices := np.flatnonzero(is_replaced)) == len(rows):
            indices = indices[np.argsort(eins[indices])]
            if all(base[name].take(indices).equals(rows[name]) for name in base.column_names):
                return None
        return pa.concat_tables([base.take(np.flatnonzero(~is_replaced)), rows])


def _conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    rows = rows.select(schema.names)
    return rows if rows.schema == schema else rows.cast(schema)


def split_into_patches(
    base_directory: Path, index: ShardIndex, eins: np.ndarray, patch_count: int
) -> list[Patch]:
    """Return `patch_count` patches, which together cover every shard."""
    ein_shards = index.assign_shards(eins)
    return [
        Patch(base_directory, index, shards.tolist(), eins[np.isin(ein_shards, shards)])
        for shards in np.array_split(index.shards, patch_count)
    ]
