"""Evaluates held-out predictions: the whole lake's, or one region's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import OUTCOMES, OUTLOOKS, STOPPED_FILING
from pulse990.schemas.quantities import QUANTITIES
from pulse990.tasks.evaluate.metrics import (
    can_measure,
    compute_brier_gain,
    compute_metrics,
    compute_top_decile_rate,
)
from pulse990.tasks.evaluate.predictions import (
    find_complete_rows,
    find_observed_rows,
    number_organizations,
    select_rows,
    take_column,
)
from pulse990.tasks.evaluate.ranges import evaluate_range
from pulse990.tasks.evaluate.results import Evaluation, HorizonResult, OutcomeResult
from pulse990.tasks.model.ranking import classify_risk, predict_likeliest_class


@dataclass(frozen=True)
class OutcomeSample:
    """The labels and probabilities of the rows on which one outcome is measured."""

    y_true: np.ndarray
    model: np.ndarray
    persistence: np.ndarray
    base_rate: np.ndarray
    organization: np.ndarray
    fold: np.ndarray

    @classmethod
    def select(cls, predictions: pd.DataFrame, name: str, row_mask: np.ndarray) -> Self | None:
        """Return None if `row_mask` has too few positives or negatives."""
        indices = _find_measured_rows(predictions, name, row_mask)
        y_true = take_column(predictions, name, indices) == 1
        if not can_measure(y_true, fold := take_column(predictions, "fold", indices)):
            return None
        columns = f"p_{name}", f"persistence_{name}", _get_base_rate_column(name), "organization"
        model, persistence, base_rate, organization = (
            take_column(predictions, column, indices) for column in columns
        )
        return cls(y_true, model, persistence, base_rate, organization, fold)


def evaluate_rows(predictions: pd.DataFrame, split: str) -> Evaluation:
    """`predictions` has a row for each held-out organization, base year and horizon."""
    if "organization" not in predictions:
        predictions = number_organizations(predictions)
    horizons = {
        horizon: _evaluate_horizon(predictions, predictions.horizon.to_numpy() == horizon)
        for horizon in sorted(predictions.horizon.unique())
    }
    columns = ["form", "reconstructed", "is_insolvent", "deficit", "distressed"]
    columns += ["p_watch", "p_distressed"]
    rows = select_rows(predictions, columns, find_observed_rows(predictions))
    y_true = np.where(rows.distressed == 1, 2, rows.deficit.astype(int))
    y_pred = predict_likeliest_class(rows)
    predicted_counts = {
        outlook: np.bincount(y_true, y_pred == outlook, len(OUTLOOKS)) for outlook in OUTLOOKS
    }
    solvent = rows.loc[
        ~rows.is_insolvent & rows.p_distressed.notna(),
        ["distressed", "p_distressed", "is_insolvent"],
    ]
    by_level = solvent.distressed.groupby(classify_risk(solvent.p_distressed, solvent.is_insolvent))
    return Evaluation(
        split=split,
        rows=len(rows),
        reconstructed=rows.reconstructed.sum(),
        rows_by_form=get_tested_forms(rows).value_counts().to_dict(),
        horizons=horizons,
        outlooks={
            actual: {predicted: counts[code] for predicted, counts in predicted_counts.items()}
            for code, actual in enumerate(OUTLOOKS)
        },
        risk_levels={level: (len(labels), labels.sum()) for level, labels in by_level},
    )


def _evaluate_horizon(predictions: pd.DataFrame, row_mask: np.ndarray) -> HorizonResult:
    results = {
        name: _evaluate_outcome(sample)
        for name in (*OUTCOMES, STOPPED_FILING)
        if (sample := OutcomeSample.select(predictions, name, row_mask))
    }
    observed_indices = find_complete_rows(predictions, ["deficit"], row_mask)
    return HorizonResult(
        folds=sorted(pd.unique(take_column(predictions, "fold", observed_indices))),
        outcomes={name: results[name] for name in OUTCOMES if name in results},
        stopped_filing=results.get(STOPPED_FILING),
        ranges={
            name: ranges
            for name in QUANTITIES
            if (ranges := evaluate_range(predictions, name, row_mask))
        },
    )


def get_tested_forms(held_out: pd.DataFrame) -> pd.Series:
    # Only a full 990 has the prior-year columns that a row is reconstructed from.
    return held_out.form.mask(held_out.reconstructed, "990")


def _find_measured_rows(
    predictions: pd.DataFrame, name: str, row_mask: np.ndarray | bool = True
) -> np.ndarray:
    """Distress is measured among the solvent: forecasting it for the insolvent is no skill."""
    if name == "distressed":
        row_mask = row_mask & ~predictions.is_insolvent.to_numpy()
    return find_complete_rows(predictions, [name, f"p_{name}"], row_mask)


def select_measured_rows(held_out: pd.DataFrame, name: str) -> pd.DataFrame:
    return held_out.iloc[_find_measured_rows(held_out, name)]


def _get_base_rate_column(name: str) -> str:
    return "solvent_base_rate" if name == "distressed" else f"base_rate_{name}"


def get_base_rate(measured_rows: pd.DataFrame, name: str) -> np.ndarray:
    """Return the training rate among rows like the measured ones, which skill is relative to."""
    return measured_rows[_get_base_rate_column(name)].to_numpy()


def _evaluate_outcome(sample: OutcomeSample) -> OutcomeResult:
    y_true, organization = sample.y_true, sample.organization
    model, persistence = (
        compute_metrics(y_true, probability, sample.base_rate, organization, sample.fold)
        for probability in (sample.model, sample.persistence)
    )
    return OutcomeResult(
        rows=len(y_true),
        rate=y_true.mean(),
        expected_rate=sample.model.mean(),
        top_tenth_rate=compute_top_decile_rate(y_true, sample.model, sample.fold),
        model=model,
        persistence=persistence,
        brier_gain_over_persistence=compute_brier_gain(
            y_true, sample.model, sample.persistence, organization
        ),
    )
