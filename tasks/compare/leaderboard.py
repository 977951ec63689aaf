"""Measures each candidate, and its difference from the reference on the same rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pulse990.schemas.errors import InputError
from pulse990.schemas.outcomes import OUTCOMES
from pulse990.schemas.region import Region
from pulse990.tasks.compare.candidates import REFERENCE
from pulse990.tasks.compare.leaderboard_rows import LeaderboardRow, save_leaderboard
from pulse990.tasks.evaluate.backtest import get_base_rate, select_measured_rows
from pulse990.tasks.evaluate.metrics import can_measure, compute_metrics, compute_top_decile_rate
from pulse990.tasks.evaluate.results import Interval
from pulse990.tasks.regions.members import compute_membership
from pulse990.tasks.storage.workspace import HELD_OUT, get_table_path

_BOOTSTRAP_SAMPLE_COUNT = 400


def build_leaderboard(
    panel_directory: Path,
    prediction_directories: list[Path],
    region: Region,
    output_directory: Path,
) -> None:
    organizations = pd.read_parquet(get_table_path(panel_directory, "organizations"))
    member_eins = organizations.ein[compute_membership(region, organizations).is_member]
    leaderboard_rows: list[LeaderboardRow] = []
    references: dict[str, np.ndarray] = {}
    for directory in prediction_directories:
        for name, rows in pd.read_parquet(directory / HELD_OUT).groupby("model", sort=False):
            seconds = rows.groupby("fold").seconds.first().sum()
            leaderboard_rows += _evaluate_candidate(
                name, rows[rows.ein.isin(member_eins)], seconds, references
            )
    if not leaderboard_rows:
        raise InputError(f"{region.title} has too few held-out forecasts to compare models on.")
    order = list(OUTCOMES)
    leaderboard_rows.sort(key=lambda entry: (order.index(entry.outcome), -entry.brier_skill))
    save_leaderboard(output_directory, leaderboard_rows)


def _evaluate_candidate(
    name: str, held_out: pd.DataFrame, seconds: float, references: dict
) -> Iterator[LeaderboardRow]:
    for outcome in OUTCOMES:
        rows = select_measured_rows(held_out, outcome)
        y_true, probability = rows[outcome].to_numpy() == 1, rows[f"p_{outcome}"].to_numpy(float)
        if not can_measure(y_true, fold := rows.fold.to_numpy()):
            continue
        base_rate, organization = get_base_rate(rows, outcome), pd.factorize(rows.ein)[0]
        metrics = compute_metrics(y_true, probability, base_rate, organization, fold)
        samples = bootstrap_metrics(y_true, probability, base_rate, organization, fold)
        if name == REFERENCE:
            references[outcome] = samples
        auc_gain, skill_gain = (
            _compute_interval(entry) for entry in (samples - references[outcome]).T
        )
        yield LeaderboardRow(
            outcome=outcome,
            model=name,
            rows=len(rows),
            auc=metrics.auc.value,
            average_precision=metrics.average_precision,
            brier_skill=metrics.brier_skill,
            calibration_error=metrics.calibration_error,
            top_tenth_precision=compute_top_decile_rate(y_true, probability, np.zeros(len(rows))),
            accuracy=np.mean((probability >= 0.5) == y_true),
            majority_accuracy=max(y_true.mean(), 1 - y_true.mean()),
            seconds=seconds,
            auc_over_default=auc_gain,
            skill_over_default=skill_gain,
        )


def bootstrap_metrics(
    y_true: np.ndarray,
    probability: np.ndarray,
    base_rate: np.ndarray,
    organization: np.ndarray,
    fold: np.ndarray,
) -> np.ndarray:
    """Return AUC and Brier skill: as they are, then for each resample of the organizations.

    The resamples depend only on the number of organizations, so two models' samples are paired.
    """
    generator, organization_count = np.random.default_rng(0), organization.max() + 1
    # One bin for each fold and distinct probability, so that pairs are counted within folds.
    levels, fold_index = (
        np.unique(probability, return_inverse=True),
        np.unique(fold, return_inverse=True)[1],
    )
    shape = fold_index.max() + 1, len(levels[0])
    bins = np.ravel_multi_index((fold_index, levels[1]), shape)
    errors, base_errors = (probability - y_true) ** 2, (base_rate - y_true) ** 2
    samples, draw_counts = [], np.ones(organization_count)
    for _ in range(1 + _BOOTSTRAP_SAMPLE_COUNT):
        weights = draw_counts[organization]
        positives, negatives = (
            np.bincount(bins, weights * labels, shape[0] * shape[1]).reshape(shape)
            for labels in (y_true, ~y_true)
        )
        if pair_count := positives.sum(axis=1) @ negatives.sum(axis=1):
            auc = np.sum(positives * (negatives.cumsum(axis=1) - negatives / 2)) / pair_count
            samples.append((auc, 1 - (weights @ errors) / (weights @ base_errors)))
        draw_counts = np.bincount(
            generator.integers(organization_count, size=organization_count),
            minlength=organization_count,
        )
    return np.array(samples)


def _compute_interval(samples: np.ndarray) -> Interval:
    low, high = np.quantile(samples[1:], [0.025, 0.975])
    return Interval(value=samples[0], low=low, high=high)
