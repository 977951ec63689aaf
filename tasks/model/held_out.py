"""Assembles a fold's held-out predictions with their labels and baselines."""

from pathlib import Path

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import OUTCOMES, STOPPED_FILING, get_label_column
from pulse990.schemas.quantities import QUANTILE_LEVELS, QUANTITIES
from pulse990.tasks.features.labels import OBSERVED_LABELS
from pulse990.tasks.model.baselines import predict_baselines
from pulse990.tasks.rebalance.folds import apply_labels
from pulse990.tasks.rebalance.plan import SplitPlan
from pulse990.tasks.storage.parquet import write_table
from pulse990.tasks.storage.workspace import HELD_OUT

_STATE_COLUMNS = [
    "in_deficit",
    "is_insolvent",
    "annual_revenue",
    "annual_expenses",
    "closing_net_assets",
]


def predict_held_out(
    forecasts: dict[int, pd.DataFrame],
    training: pd.DataFrame,
    rows: pd.DataFrame,
    plan: SplitPlan,
    fold: int,
    newest_year: int,
) -> pd.DataFrame:
    """Return a row for each of `rows` and each horizon that this fold tests.

    `forecasts` is keyed by the multiple of the horizon. Labels that it does not test are null.
    """
    rows, tables = apply_labels(rows, plan), []
    for multiple, forecast in forecasts.items():
        tests_outcomes = fold in plan.outcome_folds[multiple]
        tests_stopping = fold in plan.stopped_filing_folds.get(multiple, [])
        if not (tests_outcomes or tests_stopping):
            continue
        horizon, labels = multiple * plan.horizon, _select_labels(rows, multiple)
        training_labels = _select_labels(training, multiple)
        table = rows[["ein", "year", "form", "reconstructed"]].assign(
            fold=fold, horizon=horizon, is_due=tests_outcomes & (rows.year + horizon <= newest_year)
        )
        baselines = predict_baselines(training_labels, labels).assign(
            **_pool_quantiles(training_labels)
        )
        labels.loc[:, [] if tests_outcomes else OBSERVED_LABELS] = np.nan
        labels.loc[:, [] if tests_stopping else [STOPPED_FILING]] = np.nan
        tables.append(pd.concat([table, labels, forecast, baselines], axis=1))
    return pd.concat(tables, ignore_index=True)


def write_held_out(predictions: pd.DataFrame, output_directory: Path) -> None:
    repetitive = predictions.filter(regex="base_rate|^persistence_|^pooled_").columns
    repetitive = [*repetitive, *OUTCOMES, STOPPED_FILING, "year", "form", "fold", "horizon"]
    write_table(predictions, output_directory / HELD_OUT, repetitive)


def _select_labels(rows: pd.DataFrame, multiple: int) -> pd.DataFrame:
    """Return the base year's state, and this multiple's labels under their plain names."""
    names = {get_label_column(name, multiple): name for name in (*OBSERVED_LABELS, STOPPED_FILING)}
    return rows.reindex(columns=[*_STATE_COLUMNS, *names]).rename(columns=names)


def _pool_quantiles(training: pd.DataFrame) -> dict[str, float]:
    """Return the baseline of the ranges: the quantiles of all training rows' changes."""
    return {
        f"pooled_{name}_{suffix}": changes.quantile(level)
        for name, quantity in QUANTITIES.items()
        for changes in [
            pd.Series(quantity.to_change(training, training[f"later_{name}"].to_numpy(float)))
        ]
        for suffix, level in QUANTILE_LEVELS.items()
    }
