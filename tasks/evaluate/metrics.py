"""Metrics of binary forecasts. Intervals are clustered by organization."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pulse990.tasks.evaluate.results import CalibrationBin, Confusion, Interval, Metrics

# An outcome with fewer positives or negatives than this is not evaluated.
MIN_CLASS_COUNT = 5

_Z_95 = 1.96
_CALIBRATION_BIN_COUNT = 10
_CURVE_POINTS = np.linspace(0, 1, 51)


class FoldRanking(NamedTuple):
    """One fold's rows, grouped by distinct predicted probability in ascending order.

    Rankings are measured within folds, since pooling them would also rank the folds' base rates.
    """

    row_indices: np.ndarray | slice
    # For each row, the index of its probability.
    levels: np.ndarray
    # For each distinct probability.
    probabilities: np.ndarray
    positive_counts: np.ndarray
    negative_counts: np.ndarray
    # Of a positive and a negative.
    pair_count: float


def _list_folds(fold: np.ndarray) -> list[np.ndarray | slice]:
    """Return each fold's rows: as a slice, which copies nothing, if `fold` is sorted."""
    if (fold[:-1] > fold[1:]).any():
        return [np.flatnonzero(fold == value) for value in np.unique(fold)]
    starts = (np.flatnonzero(fold[:-1] != fold[1:]) + 1).tolist()
    return [slice(*bounds) for bounds in pairwise([0, *starts, len(fold)])]


def _count_true(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def can_measure(y_true: np.ndarray, fold: np.ndarray) -> bool:
    positive_count = _count_true(y_true)
    return min(positive_count, len(y_true) - positive_count) >= MIN_CLASS_COUNT and any(
        y_true[indices].any() and not y_true[indices].all() for indices in _list_folds(fold)
    )


def rank_within_folds(
    y_true: np.ndarray, probability: np.ndarray, fold: np.ndarray
) -> list[FoldRanking]:
    """A fold with one class has no pairs, and so no weight in a ranking metric."""
    rankings = []
    for indices in _list_folds(fold):
        values = probability[indices]
        # A baseline has few distinct values, which a hash table finds faster than a sort.
        if len(set(values[:32].tolist())) <= 8:
            levels, distinct = pd.factorize(values, sort=True)
        else:
            distinct, levels = np.unique(values, return_inverse=True)
        positive_counts = np.bincount(levels, y_true[indices])
        negative_counts = np.bincount(levels) - positive_counts
        pair_count = positive_counts.sum() * negative_counts.sum()
        rankings.append(
            FoldRanking(indices, levels, distinct, positive_counts, negative_counts, pair_count)
        )
    return rankings


def compute_top_decile_rate(y_true: np.ndarray, probability: np.ndarray, fold: np.ndarray) -> float:
    """Return the positive rate in each fold's top decile, rounded up. Ties go to earlier rows."""
    labels = []
    for indices in _list_folds(fold):
        values = probability[indices]
        count = math.ceil(len(values) / 10)
        threshold = np.partition(values, -count)[-count]
        selected = [y_true[indices][mask] for mask in (values > threshold, values == threshold)]
        labels.append(np.concatenate(selected)[:count])
    return np.concatenate(labels).mean()


def _compute_brier_score(y_true: np.ndarray, probability: np.ndarray) -> float:
    errors = probability - y_true
    return float(np.square(errors, out=errors).mean())


def compute_brier_skill(
    y_true: np.ndarray, probability: np.ndarray, base_rate: np.ndarray
) -> float:
    return 1 - _compute_brier_score(y_true, probability) / _compute_brier_score(y_true, base_rate)


def compute_metrics(
    y_true: np.ndarray,
    probability: np.ndarray,
    base_rate: np.ndarray,
    organization: np.ndarray,
    fold: np.ndarray,
) -> Metrics:
    """Measure forecasts for which `can_measure` holds."""
    rankings = rank_within_folds(y_true, probability, fold)
    bins, y_pred = _compute_calibration_bins(probability, rankings), probability >= 0.5
    rankings = [ranking for ranking in rankings if ranking.pair_count]
    weights = np.array([ranking.pair_count for ranking in rankings])
    average_precision, true_positive_rates, false_positive_rates = (
        weights @ values / weights.sum()
        for values in zip(*map(_compute_curves, rankings), strict=True)
    )
    odds_against = false_positive_rates / _CURVE_POINTS[1:] * (1 / y_true.mean() - 1)
    return Metrics(
        auc=compute_auc(y_true, rankings, organization),
        average_precision=float(average_precision),
        brier=_compute_brier_score(y_true, probability),
        brier_skill=compute_brier_skill(y_true, probability, base_rate),
        calibration=bins,
        calibration_error=sum(b.rows * abs(b.forecast - b.actual) for b in bins) / len(y_true),
        confusion=Confusion(
            true_positives=_count_true(y_pred & y_true),
            false_positives=_count_true(y_pred & ~y_true),
            false_negatives=_count_true(~y_pred & y_true),
            true_negatives=_count_true(~y_pred & ~y_true),
        ),
        roc=true_positive_rates.tolist(),
        precision=(1 / (1 + odds_against)).tolist(),
    )


def _compute_curves(ranking: FoldRanking) -> tuple[float, np.ndarray, np.ndarray]:
    """Return average precision, and the ROC curve sampled along each of its two axes."""
    true_positives = ranking.positive_counts[::-1].cumsum()
    false_positives = ranking.negative_counts[::-1].cumsum()
    precision = true_positives / (true_positives + false_positives)
    tpr, fpr = (
        np.concatenate([[0], counts / counts[-1]]) for counts in (true_positives, false_positives)
    )
    return (
        np.diff(tpr) @ precision,
        np.interp(_CURVE_POINTS, fpr, tpr),
        np.interp(_CURVE_POINTS[1:], tpr, fpr),
    )


def compute_auc(
    y_true: np.ndarray, rankings: list[FoldRanking], organization: np.ndarray
) -> Interval:
    """Return the within-fold AUC with DeLong's interval."""
    area, influence = 0.0, np.zeros(len(y_true))
    total_pair_count = sum(ranking.pair_count for ranking in rankings)
    for ranking in rankings:
        if not ranking.pair_count:
            continue
        indices, levels, _, positives, negatives, _ = ranking
        # At each probability: the negatives that a positive outranks, and the reverse.
        negatives_below = negatives.cumsum() - negatives / 2
        positives_above = positives.sum() - positives.cumsum() + positives / 2
        fold_area = positives @ negatives_below / ranking.pair_count
        area += fold_area * ranking.pair_count / total_pair_count
        by_class = np.concatenate(
            [
                positives_above - fold_area * positives.sum(),
                negatives_below - fold_area * negatives.sum(),
            ]
        )
        influence[indices] = by_class[levels + len(positives) * y_true[indices]]
    if not 1e-12 < area < 1 - 1e-12:
        return Interval(value=area, low=area, high=area)
    # In log odds, so that the interval stays between 0 and 1.
    standard_error = _compute_standard_error(influence, organization) / total_pair_count
    margin = _Z_95 * standard_error / (area * (1 - area))
    return Interval(value=area, low=expit(logit(area) - margin), high=expit(logit(area) + margin))


def compute_brier_gain(
    y_true: np.ndarray, probability: np.ndarray, baseline: np.ndarray, organization: np.ndarray
) -> Interval:
    """Return the baseline's Brier score less the model's, with a paired interval."""
    gains = (baseline - y_true) ** 2 - (probability - y_true) ** 2
    mean = float(gains.mean())
    margin = _Z_95 * _compute_standard_error((gains - mean) / len(gains), organization)
    return Interval(value=mean, low=mean - margin, high=mean + margin)


def _compute_calibration_bins(
    probability: np.ndarray, rankings: list[FoldRanking]
) -> list[CalibrationBin]:
    """Return equal-count bins. Equal probabilities share a bin, so a baseline has only a few."""
    last_ranks = (
        -(-np.arange(1, _CALIBRATION_BIN_COUNT) * len(probability) // _CALIBRATION_BIN_COUNT) - 1
    )
    edges, sums = np.sort(probability)[last_ranks], np.zeros((3, _CALIBRATION_BIN_COUNT))
    for _, _, probabilities, positives, negatives, _ in rankings:
        bin_indices, counts = np.searchsorted(edges, probabilities), positives + negatives
        for total, weights in zip(sums, (counts, counts * probabilities, positives), strict=True):
            total += np.bincount(bin_indices, weights, _CALIBRATION_BIN_COUNT)
    return [
        CalibrationBin(rows=count, forecast=predicted / count, actual=observed / count)
        for count, predicted, observed in zip(*sums, strict=True)
        if count
    ]


def _compute_standard_error(influence: np.ndarray, organization: np.ndarray) -> float:
    return float(np.sqrt(np.sum(np.bincount(organization, influence) ** 2)))
