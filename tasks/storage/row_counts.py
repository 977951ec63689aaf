"""Counts a stored table's rows from its Parquet footers."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path


def count_rows(table_path: Path) -> int:
    """`table_path` is one file, or a partitioned table's directory."""
    import pyarrow.parquet as pq

    if table_path.is_dir():
        return sum(count_rows_by_year(table_path).values())
    return pq.read_metadata(table_path).num_rows


# A stored table never changes, and several stages ask about the same one.
@lru_cache(maxsize=1)
def count_rows_by_year(table_path: Path) -> Mapping[int, int]:
    counts = Counter[int]()
    for path in table_path.glob("year=*/*.parquet"):
        counts[int(path.parent.name.removeprefix("year="))] += count_rows(path)
    return counts
