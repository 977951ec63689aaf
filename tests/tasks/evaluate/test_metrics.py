import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from pulse990.tasks.evaluate.metrics import compute_metrics, compute_top_decile_rate


def compute_auc(y_true, probability, organization, fold):
    return compute_metrics(y_true, probability, np.full(len(fold), 0.5), organization, fold).auc


def simulate_forecasts(seed, count=200):
    random = np.random.default_rng(seed)
    probability = random.random(count).round(1)
    return random.random(count) < probability, probability


@given(st.integers(0, 1000))
def test_measures_agree_with_scikit_learn(seed):
    y_true, probability = simulate_forecasts(seed)
    base_rate = np.full(len(y_true), 0.4)
    metrics = compute_metrics(
        y_true, probability, base_rate, np.arange(len(y_true)), np.zeros(len(y_true))
    )
    assert metrics.auc.value == pytest.approx(roc_auc_score(y_true, probability))
    assert metrics.average_precision == pytest.approx(average_precision_score(y_true, probability))
    skill = 1 - brier_score_loss(y_true, probability) / brier_score_loss(y_true, base_rate)
    assert metrics.brier_skill == pytest.approx(skill)
    assert metrics.confusion.false_negatives == np.sum(y_true & (probability < 0.5))


def test_the_interval_covers_the_true_auc_95_times_in_100():
    truth = roc_auc_score(*simulate_forecasts(0, 500_000))
    intervals = [
        compute_auc(*simulate_forecasts(seed), np.arange(200), np.zeros(200))
        for seed in range(1, 401)
    ]
    assert 0.92 < np.mean([value.low < truth < value.high for value in intervals]) < 0.98


def test_repeating_an_organizations_rows_does_not_narrow_the_interval():
    rows = (*simulate_forecasts(0), np.arange(200), np.zeros(200))
    assert compute_auc(*(np.tile(value, 4) for value in rows)).low == pytest.approx(
        compute_auc(*rows).low
    )


def test_auc_is_computed_within_folds():
    fold = np.repeat([0, 1], 100)
    y_true = np.arange(200) % 100 < np.repeat([10, 60], 100)
    base_rate = np.repeat([0.6, 0.1], 100)
    assert roc_auc_score(y_true, base_rate) < 0.3
    assert compute_auc(y_true, base_rate, np.arange(200), fold).value == 0.5


def test_top_decile_is_taken_in_each_fold_and_ties_go_to_earlier_rows():
    # The folds alternate, and have 11 rows each, so each one's top decile is two rows.
    fold, probability = np.arange(22) % 2, np.full(22, 0.2)
    probability[[20, 19, 21]] = 0.9
    y_true = np.isin(np.arange(22), [0, 20, 21])
    assert compute_top_decile_rate(y_true, probability, fold) == 3 / 4
