"""Converts training rows to all that a fit needs of them, so that the rows can be freed."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pulse990.schemas.errors import InputError
from pulse990.schemas.recipe import Recipe
from pulse990.tasks.model.heads import OPTIONAL_HEADS, OutputLayout, get_layout
from pulse990.tasks.model.preprocessing import MIN_PRESENT_SHARE, Preprocessor
from pulse990.tasks.rebalance.folds import assign_organization_groups
from pulse990.tasks.rebalance.methods import ResamplingWeights, get_classes, rebalance_rows
from pulse990.tasks.train.loop import Dataset
from pulse990.tasks.train.source_effects import estimate_source_effects

_MAX_MONITOR_ROWS = 2000
_MAX_CALIBRATION_ROWS = 100_000


class TrainingSplit(NamedTuple):
    # For each row, the member that does not train on it, or -1.
    holdout_member: np.ndarray
    train_indices: np.ndarray
    validation_indices: np.ndarray
    calibration_indices: np.ndarray


def split_training_rows(eins: pd.Series, recipe: Recipe, seed: int) -> TrainingSplit:
    if recipe.members > 1:
        return TrainingSplit(
            assign_organization_groups(eins, recipe.members, seed + 1), *[np.arange(len(eins))] * 3
        )
    quantile = assign_organization_groups(eins, 20, seed + 1) / 20
    is_validation = quantile < recipe.validation
    is_calibration = quantile >= 1 - recipe.validation if recipe.keep_best_epoch else is_validation
    row_masks = (~is_validation & ~is_calibration, is_validation, is_calibration)
    return TrainingSplit(np.where(is_validation, 0, -1), *map(np.flatnonzero, row_masks))


class CalibrationRows(NamedTuple):
    # Of the dataset.
    indices: np.ndarray
    # Null where unknown.
    targets: np.ndarray
    # The `year` and `annual_revenue` by which ranges are calibrated.
    groups: pd.DataFrame


@dataclass(frozen=True)
class TrainingData:
    # Scaled to the number of rows.
    recipe: Recipe
    optional_labels: list[str]
    layout: OutputLayout
    preprocessor: Preprocessor
    dataset: Dataset
    # Of the dataset's rows to train on, repeated as rebalancing says.
    row_indices: np.ndarray
    # The rows whose losses are recorded after each epoch.
    monitor_set: Dataset
    calibration_rows: CalibrationRows
    # For each head: its best constant, which saves the steps that would only learn that.
    initial_outputs: np.ndarray
    # For each head: how far the weights have raised its log odds.
    shifts: np.ndarray
    deficit_if_distressed: float

    @classmethod
    def prepare(
        cls,
        training: pd.DataFrame,
        recipe: Recipe,
        seed: int,
        resampling: ResamplingWeights | None = None,
    ) -> Self:
        """Without `resampling`, it is computed by the recipe's `rebalance` method."""
        recipe = recipe.scale_to_row_count(len(training))
        optional_labels = [
            label
            for label in OPTIONAL_HEADS
            if recipe.has_every_head and label in training and training[label].notna().any()
        ]
        layout = get_layout(recipe, optional_labels)
        preprocessor = Preprocessor.fit(training, recipe)
        if not preprocessor.scalers:
            raise InputError(
                f"No usable features: every input is constant, or non-null in under "
                f"{MIN_PRESENT_SHARE:.0%} of {len(training):,} training rows. Add sources, or "
                "change the recipe's inputs."
            )
        resampling = resampling or rebalance_rows(
            get_classes(training, recipe.outputs), recipe.rebalance, seed
        )
        split = split_training_rows(training.ein, recipe, seed)
        targets = layout.get_targets(training)
        dataset = _build_dataset(training, targets, preprocessor, recipe, layout, resampling, split)
        log_odds, shifts = _compute_log_odds(layout, targets, dataset, resampling.repeat_counts)
        if layout.range_prior:
            log_odds *= 1 - layout.range_prior.weights.sum(axis=0)
        initial_outputs = [
            np.nanquantile(targets[:, index], head.level)
            if head.loss == "pinball"
            else log_odds[index]
            for index, head in enumerate(layout.heads)
        ]

        generator = np.random.default_rng(seed)
        validation = generator.permutation(split.validation_indices)[:_MAX_MONITOR_ROWS]
        in_sample = generator.permutation(split.train_indices)[: len(validation)]
        calibration = generator.permutation(split.calibration_indices)[:_MAX_CALIBRATION_ROWS]
        return cls(
            recipe,
            optional_labels,
            layout,
            preprocessor,
            dataset,
            np.repeat(split.train_indices, resampling.repeat_counts[split.train_indices]),
            dataset.take(np.union1d(validation, in_sample)),
            CalibrationRows(
                calibration,
                targets[calibration],
                training.filter(["year", "annual_revenue"]).take(calibration),
            ),
            np.array(initial_outputs, float),
            shifts,
            np.nan_to_num(training.deficit[training.distressed == 1].mean()),
        )


def _build_dataset(
    training: pd.DataFrame,
    targets: np.ndarray,
    preprocessor: Preprocessor,
    recipe: Recipe,
    layout: OutputLayout,
    resampling: ResamplingWeights,
    split: TrainingSplit,
) -> Dataset:
    is_binary = layout.is_binary
    source_effects = estimate_source_effects(
        training, preprocessor.feature_names, targets[:, is_binary]
    )
    offsets = np.zeros_like(targets)
    offsets[:, is_binary] = source_effects.offsets
    row_weights = resampling.sample_weights * source_effects.weights
    head_weights = [recipe.side_weight if h.weight is None else h.weight for h in layout.heads]
    weights = np.multiply(row_weights[:, None], head_weights, dtype=np.float32)
    weights *= (is_known := ~np.isnan(targets))
    inputs = preprocessor.project(preprocessor.transform(training))
    return Dataset(
        inputs,
        np.where(is_known, targets, 0),
        weights,
        split.holdout_member,
        offsets,
        layout.get_thresholds(training),
    )


def _compute_log_odds(
    layout: OutputLayout, targets: np.ndarray, dataset: Dataset, repeat_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each head's weighted log odds, and their shift by the weights; 0 unless binary."""
    weighted_sums, counts = np.full((2, 2, len(layout.heads)), 0.5)
    for label in (0, 1):
        has_label = targets == label
        weighted_sums[label] += np.einsum(
            "rh,rh,r->h", dataset.weights, has_label, repeat_counts, dtype=float
        )
        counts[label] += has_label.sum(axis=0)
    log_odds, unweighted = (layout.is_binary * np.log(n[1] / n[0]) for n in (weighted_sums, counts))
    return log_odds, log_odds - unweighted
