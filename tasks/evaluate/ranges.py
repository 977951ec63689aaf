"""Evaluates held-out ranges: their coverage, and their pinball loss."""

import numpy as np
import pandas as pd

from pulse990.schemas.groups import SIZES
from pulse990.schemas.quantities import QUANTILE_LEVELS, QUANTITIES
from pulse990.tasks.evaluate.predictions import find_complete_rows, select_rows, take_column
from pulse990.tasks.evaluate.results import RangeResult
from pulse990.tasks.model.heads import compute_pinball_loss
from pulse990.tasks.model.ranges import get_size_bands

# What `Quantity.to_change` and the size bands read.
_SCALE_COLUMNS = ["annual_revenue", "annual_expenses", "closing_net_assets"]


def find_range_rows(
    predictions: pd.DataFrame, name: str, row_mask: np.ndarray | bool = True
) -> np.ndarray:
    return find_complete_rows(predictions, [f"later_{name}", f"{name}_p50"], row_mask)


def evaluate_range(
    predictions: pd.DataFrame, name: str, row_mask: np.ndarray
) -> RangeResult | None:
    if not len(indices := find_range_rows(predictions, name, row_mask)):
        return None

    def take_amounts(column: str) -> np.ndarray:
        return take_column(predictions, column, indices).astype(float, copy=False)

    rows, quantity = select_rows(predictions, _SCALE_COLUMNS, indices), QUANTITIES[name]
    actual = take_amounts(f"later_{name}")
    quantiles = {suffix: take_amounts(f"{name}_{suffix}") for suffix in QUANTILE_LEVELS}
    changes = quantity.to_change(rows, np.transpose([actual, *quantiles.values()])).T
    loss = pooled_loss = 0.0
    for change, (suffix, level) in zip(changes[1:], QUANTILE_LEVELS.items(), strict=True):
        pooled_change = take_amounts(f"pooled_{name}_{suffix}")
        loss += compute_pinball_loss(np, change, changes[0], level).sum()
        pooled_loss += compute_pinball_loss(np, pooled_change, changes[0], level).sum()
    is_covered, bands = (
        (quantiles["p10"] <= actual) & (actual <= quantiles["p90"]),
        get_size_bands(rows),
    )
    counts = (np.bincount(bands, weights, len(SIZES)) for weights in (None, is_covered))
    return RangeResult(
        rows=len(rows),
        coverage=is_covered.mean(),
        skill=1 - loss / pooled_loss if pooled_loss else 0,
        coverage_by_size={
            label: (count, covered_count / count)
            for label, count, covered_count in zip(SIZES.values(), *counts, strict=True)
            if count
        },
    )
