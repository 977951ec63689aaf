"""Baselines from other model families, on the default recipe's features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Self

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from pulse990.schemas.outcomes import OUTCOMES
from pulse990.schemas.recipe import load_recipe
from pulse990.tasks.model.baselines import GroupRateEstimator, create_persistence_estimator
from pulse990.tasks.model.estimator import Estimator
from pulse990.tasks.model.preprocessing import Preprocessor
from pulse990.tasks.rebalance.folds import assign_organization_groups

_INNER_FOLD_COUNT = 3
_MAX_TUNING_ROWS = 50_000
_MAX_ROWS_PER_TREE = 200_000
_MIN_CLASS_COUNT = 10

type Transform = Callable[[pd.DataFrame], np.ndarray]
type Predictor = Callable[[np.ndarray], np.ndarray]


@dataclass
class PerOutcomeEstimator:
    """Fits one binary classifier for each outcome."""

    fit_transform: Callable[[pd.DataFrame], Transform]
    # Takes the inputs, labels, EINs and seed.
    fit_classifier: Callable[[np.ndarray, np.ndarray, pd.Series, int], Predictor]
    seed: int

    def fit(self, training: pd.DataFrame) -> Self:
        self.transform_ = self.fit_transform(training)
        inputs, self.predictors_ = self.transform_(training), dict[str, Predictor]()
        for name in OUTCOMES:
            is_labeled = training[name].notna().to_numpy()
            labels = training[name][is_labeled].to_numpy(int)
            if np.bincount(labels, minlength=2).min() < _MIN_CLASS_COUNT:
                self.predictors_[name] = partial(_predict_constant, training[name].mean())
            else:
                self.predictors_[name] = self.fit_classifier(
                    inputs[is_labeled], labels, training.ein[is_labeled], self.seed
                )
        return self

    def predict_proba(self, rows: pd.DataFrame) -> pd.DataFrame:
        inputs = self.transform_(rows)
        return pd.DataFrame(
            {f"p_{name}": predict(inputs) for name, predict in self.predictors_.items()}, rows.index
        )


def _predict_constant(rate: float, inputs: np.ndarray) -> np.ndarray:
    return np.full(len(inputs), rate, float)


def _fit_scaling(training: pd.DataFrame) -> Transform:
    return Preprocessor.fit(training, load_recipe("default")).transform


def fit_selection(training: pd.DataFrame) -> Transform:
    """Select the same features, unscaled and with their nulls, as LightGBM prefers."""
    names = Preprocessor.fit(training, load_recipe("default")).feature_names
    return lambda rows: rows[names].to_numpy(np.float32)


def _fit_vulnerability_flags(training: pd.DataFrame) -> Transform:
    """Count Tuckman and Chang's (1991) indicators, each the worst quintile of the training rows."""

    def compute_indicators(rows: pd.DataFrame) -> pd.DataFrame:
        equity_over_revenue = rows.months_of_reserves / 12 * (1 - rows.margin)
        columns = [equity_over_revenue, -rows.revenue_concentration, rows.admin_share, rows.margin]
        return pd.concat(columns, axis=1, ignore_index=True)

    thresholds = compute_indicators(training).quantile(0.2)
    # Counts of 0 to 4 for solvent organizations, and 5 to 9 for insolvent ones.
    return lambda rows: (
        (compute_indicators(rows) <= thresholds).sum(axis=1) + 5 * rows.is_insolvent
    ).to_numpy()


def _fit_rate_by_count(counts: np.ndarray, labels: np.ndarray, *_: object) -> Predictor:
    positive_counts, row_counts = (np.bincount(counts, weights, 10) for weights in (labels, None))
    return ((positive_counts + labels.mean()) / (row_counts + 1)).take


def _sample_tuning_rows(
    eins: pd.Series, seed: int
) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Return the indices of a sample, and inner folds of whole organizations within it."""
    row_indices = np.sort(np.random.default_rng(seed).permutation(len(eins))[:_MAX_TUNING_ROWS])
    groups = assign_organization_groups(eins.iloc[row_indices], _INNER_FOLD_COUNT, seed + 1)
    return row_indices, [
        (np.flatnonzero(groups != fold), np.flatnonzero(groups == fold))
        for fold in range(_INNER_FOLD_COUNT)
    ]


def _fit_with_grid_search(
    classifier: Any,
    grid: dict[str, list],
    inputs: np.ndarray,
    labels: np.ndarray,
    eins: pd.Series,
    seed: int,
) -> Predictor:
    def compute_score(fitted: Any, x: np.ndarray, y: np.ndarray) -> float:
        return -float(np.mean((fitted.predict_proba(x)[:, -1] - y) ** 2))

    row_indices, splits = _sample_tuning_rows(eins, seed)
    search = GridSearchCV(classifier, grid, scoring=compute_score, cv=splits, refit=False)
    classifier.set_params(**search.fit(inputs[row_indices], labels[row_indices]).best_params_)
    classifier.fit(inputs, labels)
    return lambda x: classifier.predict_proba(x)[:, 1]


def _fit_logistic(inputs: np.ndarray, labels: np.ndarray, eins: pd.Series, seed: int) -> Predictor:
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return _fit_with_grid_search(
        pipeline, {"logisticregression__C": [0.01, 0.1, 1]}, inputs, labels, eins, seed
    )


def _fit_tree(inputs: np.ndarray, labels: np.ndarray, eins: pd.Series, seed: int) -> Predictor:
    tree = DecisionTreeClassifier(min_samples_leaf=30, random_state=seed)
    return _fit_with_grid_search(tree, {"max_depth": [2, 3, 4, 6]}, inputs, labels, eins, seed)


def _fit_forest(inputs: np.ndarray, labels: np.ndarray, _: pd.Series, seed: int) -> Predictor:
    forest = RandomForestClassifier(
        200,
        min_samples_leaf=10,
        max_samples=min(len(inputs), _MAX_ROWS_PER_TREE),
        n_jobs=-1,
        random_state=seed,
    ).fit(inputs, labels)
    return lambda x: forest.predict_proba(x)[:, 1]


def fit_lightgbm(
    inputs: np.ndarray, labels: np.ndarray, eins: pd.Series, seed: int, **overrides: object
) -> Predictor:
    """Tune the leaf count, the leaf size and the number of rounds by cross-validation."""
    row_indices, splits = _sample_tuning_rows(eins, seed)
    fixed = {"objective": "binary", "learning_rate": 0.05, "feature_fraction": 0.5, "max_bin": 63}
    fixed |= {"bagging_fraction": 0.8, "bagging_freq": 1, "lambda_l2": 5, "verbosity": -1}
    fixed |= {"seed": seed, "deterministic": True, "force_col_wise": True, **overrides}
    trials: list[tuple[Any, dict]] = []
    for leaf_count, leaf_size in product((4, 8, 24), (20, 80)):
        parameters = fixed | {"num_leaves": leaf_count, "min_data_in_leaf": leaf_size}
        dataset = lightgbm.Dataset(inputs[row_indices], labels[row_indices])
        callbacks: list[Any] = [lightgbm.early_stopping(30, verbose=False)]
        mean_losses, _ = lightgbm.cv(
            parameters, dataset, 1000, splits, callbacks=callbacks
        ).values()
        trials.append((mean_losses, parameters))
    losses, parameters = min(trials, key=lambda trial: min(trial[0]))
    booster = lightgbm.train(parameters, lightgbm.Dataset(inputs, labels), len(losses))
    return lambda x: np.asarray(booster.predict(x))


# Each takes the seed.
BASELINE_FACTORIES: dict[str, Callable[[int], Estimator]] = {
    "base-rate": lambda _: GroupRateEstimator(),
    "persistence": lambda _: create_persistence_estimator(),
    "tuckman-chang": partial(PerOutcomeEstimator, _fit_vulnerability_flags, _fit_rate_by_count),
    "logistic": partial(PerOutcomeEstimator, _fit_scaling, _fit_logistic),
    "tree": partial(PerOutcomeEstimator, _fit_scaling, _fit_tree),
    "forest": partial(PerOutcomeEstimator, _fit_scaling, _fit_forest),
    "lightgbm": partial(PerOutcomeEstimator, fit_selection, fit_lightgbm),
}
