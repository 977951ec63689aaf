"""The amounts that are forecast as ranges, and the scale on which their changes are modelled.

Both transforms are monotonic, so a quantile of the change maps to that quantile of the amount.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

QUANTILE_LEVELS = {"p10": 0.1, "p50": 0.5, "p90": 0.9}

# Each takes rows of the features table and an array with one row for each.
type Transform = Callable[[pd.DataFrame, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Quantity:
    name: str
    label: str
    # The panel's column.
    column: str
    to_change: Transform
    to_dollars: Transform


def _get_column(rows: pd.DataFrame, name: str, like: np.ndarray) -> np.ndarray:
    return rows[name].to_numpy(float).reshape(-1, *[1] * (like.ndim - 1))


def _get_revenue_and_scale(rows: pd.DataFrame, like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scale is the revenue, unless that is too small or negative to indicate the size."""
    revenue, expenses, gap = (
        _get_column(rows, name, like)
        for name in ("annual_revenue", "annual_expenses", "closing_net_assets")
    )
    sizes = [revenue, -2 * revenue, 0.25 * expenses, 0.02 * np.abs(gap)]
    return revenue, np.maximum.reduce(sizes).clip(5000)


# Multiplies the symmetric change, so that both quantities have a similar spread.
_REVENUE_GAIN = 4


def _revenue_to_change(rows: pd.DataFrame, dollars: np.ndarray) -> np.ndarray:
    revenue, scale = _get_revenue_and_scale(rows, dollars)
    return _REVENUE_GAIN * (dollars - revenue) / (np.abs(dollars - revenue + scale) + scale)


def _revenue_to_dollars(rows: pd.DataFrame, change: np.ndarray) -> np.ndarray:
    revenue, scale = _get_revenue_and_scale(rows, change)
    symmetric_change = (change / _REVENUE_GAIN).clip(-1, 0.98)
    dollars = revenue + 2 * scale * symmetric_change / (1 - symmetric_change)
    # Revenue is negative only through investment losses, which few organizations can have.
    return np.where(revenue >= 0, dollars.clip(0), dollars)


def _get_gap_and_scale(rows: pd.DataFrame, like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gap, expenses = (_get_column(rows, n, like) for n in ("closing_net_assets", "annual_expenses"))
    return gap, np.maximum(np.maximum(expenses, 0.01 * np.abs(gap)), 1000) / 4


def _gap_to_change(rows: pd.DataFrame, dollars: np.ndarray) -> np.ndarray:
    gap, scale = _get_gap_and_scale(rows, dollars)
    return np.arcsinh((dollars - gap) / scale)


def _gap_to_dollars(rows: pd.DataFrame, change: np.ndarray) -> np.ndarray:
    gap, scale = _get_gap_and_scale(rows, change)
    return gap + scale * np.sinh(change.clip(-8, 8))


QUANTITIES = {
    "revenue": Quantity(
        "revenue", "Revenue", "annual_revenue", _revenue_to_change, _revenue_to_dollars
    ),
    "gap": Quantity("gap", "Net assets", "gap", _gap_to_change, _gap_to_dollars),
}
RANGE_COLUMNS = [f"{name}_{level}" for name in QUANTITIES for level in QUANTILE_LEVELS]
