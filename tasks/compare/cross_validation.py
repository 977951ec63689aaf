"""Computes one candidate's held-out predictions on every fold."""

import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from pulse990.schemas.outcomes import OUTCOMES
from pulse990.tasks.compare.baseline_estimators import BASELINE_FACTORIES
from pulse990.tasks.compare.candidates import Candidate
from pulse990.tasks.model.baselines import predict_baselines
from pulse990.tasks.model.estimator import Estimator
from pulse990.tasks.rebalance.folds import SPLIT_COLUMNS, apply_labels, choose_folds, get_fold_masks
from pulse990.tasks.storage.partitions import read_partitioned_table, read_rows
from pulse990.tasks.storage.workspace import HELD_OUT, get_table_path
from pulse990.tasks.train.fitting import NetworkEstimator


def cross_validate(
    features_directory: Path, horizon: int, candidate: Candidate, seed: int, output_directory: Path
) -> None:
    table_path = get_table_path(features_directory, "features")
    keys = read_partitioned_table(table_path, SPLIT_COLUMNS).to_pandas()
    plan = choose_folds(keys, horizon, bool(candidate.recipe and candidate.recipe.has_every_head))
    predictions = []
    for fold in plan.outcome_folds[1]:
        training_mask, held_out_mask = get_fold_masks(keys, plan, fold)
        training = apply_labels(read_rows(table_path, training_mask), plan, fold)
        testing = read_rows(table_path, held_out_mask & keys.deficit.notna().to_numpy())
        labels = testing[["ein", "year", "is_insolvent", *OUTCOMES]].assign(fold=fold)
        labels = labels.join(predict_baselines(training, testing).filter(like="base_rate"))
        start_time = time.perf_counter()
        for name, estimator in _fit_candidate(candidate, training, seed):
            probabilities = estimator.predict_proba(testing)
            if name == "base-rate":
                # Distress is measured among solvent organizations.
                probabilities["p_distressed"] = labels.solvent_base_rate
            seconds = time.perf_counter() - start_time
            predictions.append(labels.join(probabilities).assign(model=name, seconds=seconds))
    pd.concat(predictions).to_parquet(output_directory / HELD_OUT, index=False)


def _fit_candidate(
    candidate: Candidate, training: pd.DataFrame, seed: int
) -> Iterator[tuple[str, Estimator]]:
    """Yield the fitted estimator and its name; once for each epoch count, in a sweep of epochs."""
    recipe = candidate.recipe
    estimator = (
        NetworkEstimator(recipe, seed) if recipe else BASELINE_FACTORIES[candidate.name](seed)
    )
    if candidate.epochs and isinstance(estimator, NetworkEstimator):
        stages = estimator.fit_in_stages(training, candidate.epochs)
        yield from zip(
            (f"{candidate.name}, {count} epochs" for count in candidate.epochs), stages, strict=True
        )
    else:
        yield candidate.name, estimator.fit(training)
