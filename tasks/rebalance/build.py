"""Chooses the folds, and rebalances each fit's training rows."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from pulse990.schemas.inputs import get_input_names
from pulse990.schemas.recipe import Recipe
from pulse990.tasks.execution.parallel import map_in_threads
from pulse990.tasks.rebalance.diagnostics import ResamplingDiagnostics
from pulse990.tasks.rebalance.folds import SPLIT_COLUMNS, apply_labels, choose_folds, get_fold_masks
from pulse990.tasks.rebalance.methods import ResamplingWeights, get_classes, rebalance_rows
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.partitions import read_partitioned_table, read_rows
from pulse990.tasks.storage.workspace import (
    FOLDS,
    RESAMPLING_DIAGNOSTICS,
    get_resampling_path,
    get_table_path,
)


def build_folds(
    features_directory: Path, horizon: int, recipe: Recipe, seed: int, output_directory: Path
) -> None:
    table_path = get_table_path(features_directory, "features")
    keys = read_split_columns(table_path)
    plan = choose_folds(keys, horizon, recipe.has_every_head)

    def rebalance_fold(fold: int | None) -> tuple[np.ndarray, pd.Categorical, ResamplingWeights]:
        training_mask = get_fold_masks(keys, plan, fold)[0]
        classes = get_classes(apply_labels(keys[training_mask], plan, fold), recipe.outputs)
        resampling = rebalance_rows(classes, recipe.rebalance, seed)
        pd.DataFrame(vars(resampling)).to_parquet(get_resampling_path(output_directory, fold))
        return training_mask, classes, resampling

    *_, (training_mask, classes, resampling) = map_in_threads(rebalance_fold, (*plan.folds, None))
    inputs = pd.DataFrame(index=range(len(classes)))
    if recipe.rebalance != "none":
        inputs = read_rows(table_path, training_mask)[get_input_names(recipe)]
    is_labeled = classes.codes >= 0
    sample_weights = resampling.repeat_counts * resampling.sample_weights
    diagnostics = ResamplingDiagnostics.measure(
        inputs[is_labeled], classes[is_labeled], sample_weights[is_labeled]
    )
    write_text(output_directory / RESAMPLING_DIAGNOSTICS, diagnostics.model_dump_json())
    write_text(output_directory / FOLDS, plan.model_dump_json())


@lru_cache(maxsize=1)
def read_split_columns(table_path: Path) -> pd.DataFrame:
    """Cached, because choosing the folds and each fit read the same immutable table."""
    return read_partitioned_table(table_path, SPLIT_COLUMNS).to_pandas()


def load_resampling_weights(directory: Path, fold: int | None) -> ResamplingWeights:
    stored = pd.read_parquet(get_resampling_path(directory, fold))
    return ResamplingWeights(np.asarray(stored.repeat_counts), np.asarray(stored.sample_weights))
