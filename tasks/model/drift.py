"""Measures how far inputs' distributions have moved between two sets of rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pulse990.schemas.drift import Drift

# By convention, a population stability index above this is a notable shift.
_MIN_STABILITY_INDEX = 0.1
_MIN_ROW_COUNT, _MAX_ROW_COUNT = 200, 50_000


def sample_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that `measure_drift` uses."""
    return rows.iloc[:: 1 + len(rows) // _MAX_ROW_COUNT]


def measure_drift(
    before: pd.DataFrame, after: pd.DataFrame, names: Iterable[str], counts_nulls: bool = False
) -> list[Drift]:
    """Return the columns that drifted, the largest shift first.

    With `counts_nulls`, a change in the share of nulls is drift too.
    """
    drifts, samples = [], (sample_rows(before), sample_rows(after))
    for name in names:
        old, new = (rows[name].to_numpy(float, na_value=np.nan) for rows in samples)
        if min(np.isfinite(old).sum(), np.isfinite(new).sum()) < _MIN_ROW_COUNT:
            continue
        edges = np.unique(np.nanquantile(old, np.linspace(0.1, 0.9, 9)))
        old_shares, new_shares = (
            _compute_shares(values, edges, counts_nulls) for values in (old, new)
        )
        index = np.sum((new_shares - old_shares) * np.log(new_shares / old_shares))
        if index >= _MIN_STABILITY_INDEX:
            drifts.append(
                Drift(
                    input=name,
                    index=index,
                    median_before=np.nanmedian(old),
                    median_after=np.nanmedian(new),
                )
            )
    return sorted(drifts, key=lambda drift: -drift.index)


def _compute_shares(values: np.ndarray, edges: np.ndarray, counts_nulls: bool) -> np.ndarray:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    counts = np.bincount(bins, minlength=len(edges) + 2)[: None if counts_nulls else -1] + 0.5
    return counts / counts.sum()
