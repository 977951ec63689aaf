"""The baselines that need no features: outcome rates in the training rows."""

from typing import Self

import pandas as pd

from pulse990.schemas.outcomes import OUTCOMES, STOPPED_FILING


class GroupRateEstimator:
    """Predicts each outcome's training rate among rows with the same values of `keys`."""

    def __init__(self, *keys: str) -> None:
        self.keys = list(keys)

    def fit(self, training: pd.DataFrame) -> Self:
        labels = training.filter([*OUTCOMES, STOPPED_FILING]).astype(float).add_prefix("p_")
        self.overall_rates_ = labels.mean().fillna(0)
        self.group_rates_ = labels.groupby(self._encode_groups(training)).mean()
        return self

    def predict_proba(self, rows: pd.DataFrame) -> pd.DataFrame:
        rates = self.group_rates_.reindex(self._encode_groups(rows)).set_axis(rows.index)
        return rates.fillna(self.overall_rates_)

    def _encode_groups(self, rows: pd.DataFrame) -> pd.Series:
        bits = (rows[key] * 2**index for index, key in enumerate(self.keys))
        return sum(bits, pd.Series(0, rows.index))


def create_persistence_estimator() -> GroupRateEstimator:
    return GroupRateEstimator("in_deficit", "is_insolvent")


def predict_baselines(training: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `base_rate_` and `persistence_` columns that a backtest stores."""
    estimators = {"base_rate": GroupRateEstimator(), "persistence": create_persistence_estimator()}
    columns = {
        name + column.removeprefix("p"): values
        for name, estimator in estimators.items()
        for column, values in estimator.fit(training).predict_proba(rows).items()
    }
    by_solvency = GroupRateEstimator("is_insolvent").fit(training).predict_proba(rows)
    return pd.DataFrame(columns).assign(solvent_base_rate=by_solvency.p_distressed)
