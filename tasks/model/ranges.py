"""Calibrates predicted quantiles, and reconciles them with the probabilities beside them."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from pulse990.schemas.groups import SIZES
from pulse990.schemas.outcomes import RETENTION_THRESHOLD
from pulse990.schemas.quantities import QUANTILE_LEVELS

_LEVELS = np.array(list(QUANTILE_LEVELS.values()))
_MIN_HALF_WIDTH = 1e-3
# A size band's factors are shrunk toward the overall ones, which count as this many rows.
_PRIOR_ROW_COUNT = 30
_MIN_ROWS_PER_YEAR, _MIN_YEAR_COUNT = 200, 3


def get_size_bands(rows: pd.DataFrame) -> np.ndarray:
    return np.searchsorted(list(SIZES), rows.annual_revenue.to_numpy(float), "right") - 1


def _split_quantiles(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median, and the distances from it to the lower and the upper quantile."""
    ordered = np.sort(quantiles, axis=1)
    return ordered[:, 1], np.diff(ordered, axis=1).clip(_MIN_HALF_WIDTH)


class RangeCalibration(BaseModel):
    """Conformal calibration: scales each side of a range so that a tenth falls beyond it."""

    # For each size band: the factor of the lower side, and that of the upper side.
    factors: list[list[float]]

    @classmethod
    def fit(
        cls, quantiles: np.ndarray, y_true: np.ndarray, size_bands: np.ndarray, years: np.ndarray
    ) -> Self:
        """Fit on out-of-sample `quantiles`, shaped (row, level)."""
        is_labeled = ~np.isnan(y_true)
        median, half_widths = _split_quantiles(quantiles[is_labeled])
        scores = (y_true[is_labeled] - median)[:, None] * [-1, 1] / half_widths
        size_bands, years = size_bands[is_labeled], years[is_labeled]

        def estimate_factors(sample: np.ndarray, prior: np.ndarray) -> np.ndarray:
            if not len(sample):
                return prior
            weight = len(sample) / (len(sample) + _PRIOR_ROW_COUNT)
            # The conformal level, which is higher in a small sample.
            level = min(1, _LEVELS[-1] * (1 + 1 / len(sample)))
            return np.quantile(sample, level, axis=0).clip(0.1) ** weight * prior ** (1 - weight)

        overall = estimate_factors(scores, np.ones(2))
        by_size = np.array(
            [estimate_factors(scores[size_bands == band], overall) for band in range(len(SIZES))]
        )
        # A whole year can shift, so each side is widened by its spread between the earlier years.
        distinct_years, counts = np.unique(years, return_counts=True)
        by_year = [
            np.quantile(scores[years == year], _LEVELS[-1], axis=0)
            for year in distinct_years[counts >= _MIN_ROWS_PER_YEAR]
        ]
        spread = np.std(by_year, axis=0, ddof=1) if len(by_year) >= _MIN_YEAR_COUNT else 0
        return cls(factors=(by_size * (1 + spread / overall)).tolist())

    def transform(self, quantiles: np.ndarray, size_bands: np.ndarray) -> np.ndarray:
        median, half_widths = _split_quantiles(quantiles)
        lower, upper = (half_widths * np.array(self.factors)[size_bands]).T
        return np.column_stack([median - lower, median, median + upper])


def reconcile_quantiles(
    name: str, dollars: np.ndarray, rows: pd.DataFrame, probabilities: pd.DataFrame
) -> np.ndarray:
    """Return whole dollars, on the side of each outcome's threshold that its probability implies.

    If P(amount < threshold) exceeds a quantile's level, that quantile lies below the threshold.
    """
    thresholds = {
        "revenue": {"p_revenue_drop": RETENTION_THRESHOLD * rows.annual_revenue},
        "gap": {
            "p_drawdown": RETENTION_THRESHOLD * rows.closing_net_assets,
            "p_insolvent": 0 * rows.year,
        },
    }[name]
    dollars = dollars.round()
    for column, threshold in thresholds.items():
        probability, first_above = (
            probabilities[[column]].to_numpy(),
            np.ceil(threshold.to_numpy(float))[:, None],
        )
        dollars = np.where(probability > _LEVELS, np.minimum(dollars, first_above - 1), dollars)
        dollars = np.where(probability <= _LEVELS, np.maximum(dollars, first_above), dollars)
    return dollars
