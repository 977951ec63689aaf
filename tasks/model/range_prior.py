"""Adds to an outcome's log odds those that the predicted range of its amount implies.

An outcome is an amount falling below a threshold. Every row teaches the amount's distribution,
while few are cases of a rare outcome, so its own unit has only a correction to learn.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import RETENTION_THRESHOLD
from pulse990.schemas.quantities import QUANTILE_LEVELS, QUANTITIES

# The one feature on which the thresholds depend.
THRESHOLD_FEATURE = "months_of_reserves"
# By outcome: its amount, its threshold as a multiple of today's amount, and the prior's weight.
_OUTCOMES = {
    "deficit": ("gap", 1, 0.4),
    "insolvent": ("gap", 0, 1),
    "drawdown": ("gap", RETENTION_THRESHOLD, 0.7),
    "revenue_drop": ("revenue", RETENTION_THRESHOLD, 1),
}
# A deeper deficit widens the range, which must not make an insolvent organization look safer.
_MAX_LOG_ODDS = np.array([0 if name == "insolvent" else np.inf for name in _OUTCOMES], np.float32)
_MIN_HALF_WIDTH = 0.03
# With 2 * asinh, which gives heavy tails, this puts the 90th percentile near log odds of ln 9.
_DISTANCE_SCALE = 1.375


def compute_thresholds(rows: pd.DataFrame) -> np.ndarray:
    """Return each outcome's threshold on the scale of its amount's change, for each row."""
    months = rows[THRESHOLD_FEATURE].fillna(0).to_numpy(float)
    # The scales are relative, so any size gives the same.
    amounts = {"gap": 1e6 * months, "revenue": np.full(len(rows), 12e6)}
    scaled = pd.DataFrame({"closing_net_assets": amounts["gap"]}).assign(
        annual_revenue=12e6, annual_expenses=12e6
    )
    return np.column_stack(
        [
            QUANTITIES[n].to_change(scaled, factor * amounts[n])
            for n, factor, _ in _OUTCOMES.values()
        ]
    ).astype(np.float32)


@dataclass(frozen=True, eq=False)
class RangePrior:
    """Selects by matrix products, which both `numpy` and `keras.ops` do quickly."""

    # A row for each head, and a column for each level and outcome.
    quantile_selectors: np.ndarray
    # Shaped (outcome, head).
    weights: np.ndarray

    @classmethod
    def create(cls, head_names: Sequence[str]) -> RangePrior:
        names = np.array(head_names)
        selectors = np.array(
            [
                names == f"later_{amount}_{level}"
                for level in QUANTILE_LEVELS
                for amount, _, _ in _OUTCOMES.values()
            ],
            np.float32,
        )
        weights = np.array([weight * (names == name) for name, (*_, weight) in _OUTCOMES.items()])
        has_range = selectors[: len(_OUTCOMES)].any(axis=1, keepdims=True)
        return cls(selectors.T, (has_range * weights).astype(np.float32))

    def apply(self, ops: Any, outputs: Any, thresholds: Any) -> Any:
        """`outputs` is shaped (row, member, head), and `thresholds` is `compute_thresholds`."""
        quantiles = _multiply(ops, outputs, self.quantile_selectors)
        lower, median, upper = ops.split(quantiles, len(QUANTILE_LEVELS), axis=-1)
        distance = thresholds[:, None, :] - median
        half_width = ops.where(distance < 0, median - lower, upper - median)
        scaled = _DISTANCE_SCALE * distance / ops.maximum(half_width, _MIN_HALF_WIDTH)
        log_odds = ops.minimum(2 * ops.arcsinh(scaled), _MAX_LOG_ODDS)
        return outputs + _multiply(ops, log_odds, self.weights)


def _multiply(ops: Any, values: Any, matrix: np.ndarray) -> Any:
    """Multiply along the last of three axes, as one matrix product."""
    product = ops.matmul(ops.reshape(values, (-1, len(matrix))), matrix)
    return ops.reshape(product, (-1, values.shape[1], matrix.shape[1]))
