"""The lake's newest year, which a few early or private filings do not move."""

from collections.abc import Mapping
from pathlib import Path

from pulse990.tasks.storage.row_counts import count_rows_by_year

_MIN_SHARE_OF_LARGEST_YEAR = 0.1


def find_newest_year(organization_counts: Mapping[int, int]) -> int:
    min_count = _MIN_SHARE_OF_LARGEST_YEAR * max(organization_counts.values())
    return max(year for year, count in organization_counts.items() if count >= min_count)


def read_newest_year(table_path: Path) -> int:
    """Read it from the Parquet footers of a table that is partitioned by year."""
    return find_newest_year(count_rows_by_year(table_path))
