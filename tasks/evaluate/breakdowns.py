"""Breaks the first horizon's backtest down by group, by threshold and by attrition."""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from pulse990.tasks.evaluate.backtest import OutcomeSample, get_tested_forms
from pulse990.tasks.evaluate.metrics import compute_auc, compute_brier_skill, rank_within_folds
from pulse990.tasks.evaluate.predictions import find_observed_rows, select_rows, take_column
from pulse990.tasks.evaluate.results import Interval
from pulse990.tasks.model.ranking import get_ranking_probability
from pulse990.tasks.panel.groups import assign_size_bands
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.workspace import BREAKDOWNS

_THRESHOLDS = np.arange(101) / 100
_RISK_BANDS = {0: "Under 5%", 0.05: "5–10%", 0.1: "10–20%", 0.2: "20–50%", 0.5: "50% and over"}


class GroupResult(BaseModel):
    rows: int
    rate: float
    expected_rate: float
    auc: Interval
    brier_skill: float
    persistence_brier_skill: float


class Attrition(BaseModel):
    # The filed years that were forecast, and those among them with no outcome.
    row_count: int
    unobserved_count: int


class Breakdowns(BaseModel):
    deficit_by_group: dict[str, dict[str, GroupResult]]
    review_counts: dict[str, object]
    # By probability band.
    attrition: dict[str, Attrition]

    @classmethod
    def compute(cls, predictions: pd.DataFrame) -> Self:
        """`predictions` has the column of `number_organizations`."""
        observed_indices = find_observed_rows(predictions)
        return cls(
            deficit_by_group=_evaluate_deficit_by_group(predictions, observed_indices),
            review_counts=_count_reviews(predictions, observed_indices),
            attrition=_count_attrition(predictions),
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls.model_validate_json((directory / BREAKDOWNS).read_bytes())

    def save(self, directory: Path) -> None:
        write_text(directory / BREAKDOWNS, self.model_dump_json())


def _evaluate_deficit_by_group(
    predictions: pd.DataFrame, observed_indices: np.ndarray
) -> dict[str, dict[str, GroupResult]]:
    columns = ["year", "form", "reconstructed", "annual_revenue"]
    rows = select_rows(predictions, columns, observed_indices)
    groupings = {
        "Year forecast from": rows.year,
        "Form": get_tested_forms(rows).replace("990EZ", "990-EZ"),
        "Revenue": assign_size_bands(rows.annual_revenue),
    }
    tables: dict[str, dict[str, GroupResult]] = {}
    for title, groups in groupings.items():
        codes, names = pd.factorize(groups, sort=True)
        for code, name in enumerate(names):
            row_mask = np.zeros(len(predictions), bool)
            row_mask[observed_indices[codes == code]] = True
            if sample := OutcomeSample.select(predictions, "deficit", row_mask):
                tables.setdefault(title, {})[str(name)] = _evaluate_group(sample)
    return tables


def _evaluate_group(sample: OutcomeSample) -> GroupResult:
    y_true = sample.y_true
    rankings = rank_within_folds(y_true, sample.model, sample.fold)
    return GroupResult(
        rows=len(y_true),
        rate=y_true.mean(),
        expected_rate=sample.model.mean(),
        auc=compute_auc(y_true, rankings, sample.organization),
        brier_skill=compute_brier_skill(y_true, sample.model, sample.base_rate),
        persistence_brier_skill=compute_brier_skill(y_true, sample.persistence, sample.base_rate),
    )


def _count_reviews(predictions: pd.DataFrame, observed_indices: np.ndarray) -> dict[str, object]:
    """For each of `_THRESHOLDS`, count the solvent rows at or above it, and their positives."""
    has_distress = predictions.p_distressed.notna().to_numpy()[observed_indices].any()
    outcome = "distressed" if has_distress else "deficit"
    indices = observed_indices[~take_column(predictions, "is_insolvent", observed_indices)]
    labels = take_column(predictions, outcome, indices)

    def count_by_threshold(column: str) -> list[list[int]]:
        bins = np.searchsorted(_THRESHOLDS, take_column(predictions, column, indices), "right") - 1
        counts = [np.bincount(bins, weights, len(_THRESHOLDS)) for weights in (None, labels)]
        return np.cumsum(np.transpose(counts)[::-1], axis=0)[::-1].astype(int).tolist()

    return {
        "rowCount": len(indices),
        "model": count_by_threshold(f"p_{outcome}"),
        "persistence": count_by_threshold(f"persistence_{outcome}"),
    }


def _count_attrition(predictions: pd.DataFrame) -> dict[str, Attrition]:
    is_observed, horizons = predictions.deficit.notna().to_numpy(), predictions.horizon.to_numpy()
    is_counted = (horizons == horizons.min()) & ~predictions.reconstructed.to_numpy()
    is_counted &= is_observed | predictions.is_due.to_numpy()
    probability = get_ranking_probability(predictions).to_numpy()[is_counted]
    bands = np.searchsorted(list(_RISK_BANDS), probability, "right") - 1
    counts = (
        np.bincount(bands, weights, len(_RISK_BANDS))
        for weights in (None, ~is_observed[is_counted])
    )
    return {
        label: Attrition(row_count=row_count, unobserved_count=unobserved_count)
        for label, row_count, unobserved_count in zip(_RISK_BANDS.values(), *counts, strict=True)
        if row_count
    }
