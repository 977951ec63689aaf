"""Finds the rows of one table that have equal precedence for a year, and different amounts."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pulse990.schemas.fields import FIELDS
from pulse990.schemas.tables import ROW_KEY
from pulse990.tasks.validate.priority import (
    INPUT_COLUMNS,
    PERIOD_KEY,
    YEAR_KEY,
    add_priority_columns,
    drop_superseded_group_returns,
    select_top_priority,
)

_AMOUNTS = [name for name, field in FIELDS.items() if field.kind == "money"]
_MAX_NAMED_ROWS = 5


def read_conflict_candidates(filings_path: Path) -> pa.Table:
    """Return all rows of each EIN that repeats a year. A short period is inferred from the rest."""
    file = pq.ParquetFile(filings_path)
    keys = file.read(list(YEAR_KEY))
    row_counts = keys.group_by(list(YEAR_KEY), use_threads=False).aggregate([([], "count_all")])
    repeated_eins = row_counts.filter(pc.field("count_all") > 1)["ein"].drop_null()
    columns = list(dict.fromkeys([*ROW_KEY, "filing_id", *INPUT_COLUMNS, *_AMOUNTS]))
    if not len(repeated_eins):
        return file.schema_arrow.empty_table().select(columns)
    row_indices = pc.indices_nonzero(pc.is_in(keys["ein"], repeated_eins.combine_chunks()))
    return ds.dataset(filings_path).take(row_indices, columns=columns)


def find_conflicting_rows(candidates: pa.Table, rejected: pd.DataFrame) -> pd.DataFrame:
    """Return `ROW_KEY`, `filing_id` and `reason` for each conflicting row not in `rejected`."""
    if not len(candidates):
        return rejected[:0]
    filings = candidates.to_pandas(date_as_object=False)
    is_rejected = pd.MultiIndex.from_frame(filings[ROW_KEY]).isin(
        pd.MultiIndex.from_frame(rejected[ROW_KEY].dropna())
    )
    filings = drop_superseded_group_returns(add_priority_columns(filings[~is_rejected]))
    conflicts = [filings[:0].assign(reason="")]
    for key in (PERIOD_KEY, YEAR_KEY):
        # Rejecting the leading rows can expose a tie among the next.
        while len(tied := _find_ties(filings, key)):
            conflicts.append(tied)
            filings = filings.drop(tied.index)
    return pd.concat(conflicts)[[*ROW_KEY, "filing_id", "reason"]]


def _find_ties(filings: pd.DataFrame, key: Sequence[str]) -> pd.DataFrame:
    rows = select_top_priority(filings, key)
    rows = rows[rows.duplicated(list(key), keep=False)]
    if rows.empty:
        return rows
    groups = rows.groupby(list(key), dropna=False)
    differs = (groups[_AMOUNTS].transform("max") > groups[_AMOUNTS].transform("min")).any(axis=1)
    rows, group_ids = rows[differs], groups.ngroup()[differs]
    if rows.empty:
        return rows
    labels = rows.source.map({source: PurePath(source).name for source in rows.source.unique()})
    labels += " row " + rows.source_row.astype(str)
    labels_by_group = defaultdict(list)
    for group_id, label in zip(group_ids, labels, strict=True):
        labels_by_group[group_id].append(label)
    names = {group_id: _join_labels(group) for group_id, group in labels_by_group.items()}
    return rows.assign(
        reason=group_ids.map(names)
        + " give different amounts for EIN "
        + rows.ein
        + " in "
        + rows.year.astype(int).astype(str)
        + ". Keep one, or mark one as amended"
    )


def _join_labels(labels: list[str]) -> str:
    omitted_count = len(labels) - _MAX_NAMED_ROWS
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return " and ".join(labels[:_MAX_NAMED_ROWS]) + suffix
