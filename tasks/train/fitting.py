"""Fits a recipe: preprocessing, network and calibration, all from the training rows alone."""

from collections.abc import Callable, Collection, Iterator
from typing import Self

import numpy as np
import pandas as pd

from pulse990.schemas.errors import InputError
from pulse990.schemas.recipe import Recipe
from pulse990.tasks.model.calibration import Calibration, estimate_served_logits
from pulse990.tasks.model.graph import Graph
from pulse990.tasks.model.heads import OPTIONAL_HEADS, OutputLayout
from pulse990.tasks.model.metadata import ModelMetadata
from pulse990.tasks.model.model import Model
from pulse990.tasks.model.preprocessing import Preprocessor
from pulse990.tasks.model.ranges import RangeCalibration, get_size_bands
from pulse990.tasks.train.export import export_graph
from pulse990.tasks.train.loop import Dataset, train_epochs
from pulse990.tasks.train.network import build_network
from pulse990.tasks.train.training_data import TrainingData


class NetworkEstimator:
    """After `fit`, `model_` is the fitted model and `network_` its Keras network."""

    def __init__(
        self, recipe: Recipe, seed: int = 0, report_progress: Callable[[int], None] = lambda _: None
    ) -> None:
        self.recipe, self.seed, self.report_progress = recipe, seed, report_progress

    def fit(self, training: pd.DataFrame | TrainingData) -> Self:
        return next(self.fit_in_stages(training, [self.recipe.epochs]))

    def predict_proba(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.model_.predict_proba(rows)

    def fit_in_stages(
        self, data: pd.DataFrame | TrainingData, epochs: Collection[int]
    ) -> Iterator[Self]:
        """Yield this estimator as fitted after each of `epochs`."""
        if not isinstance(data, TrainingData):
            data = TrainingData.prepare(data, self.recipe, self.seed)
        recipe, layout, preprocessor = data.recipe, data.layout, data.preprocessor
        network = build_network(recipe, preprocessor, layout, data.initial_outputs, self.seed)
        self.network_, noise_scales = network, _get_noise_scales(recipe, preprocessor)
        loss_history: list[tuple[float, float]] = []
        for _ in train_epochs(
            network, recipe, layout, data.dataset, data.row_indices, noise_scales, self.seed
        ):
            graph = export_graph(network)
            loss_history.append(_measure_losses(graph, recipe, layout, data.monitor_set))
            self.report_progress(1)
            if not recipe.keep_best_epoch or loss_history[-1][1] == min(
                loss for _, loss in loss_history
            ):
                best_graph, best_weights = graph, network.get_weights()
            if len(loss_history) in epochs:
                latest_weights = network.get_weights()
                network.set_weights(best_weights)
                self.model_ = _calibrate_graph(best_graph, data, loss_history)
                yield self
                network.set_weights(latest_weights)


def _calibrate_graph(
    graph: Graph, data: TrainingData, loss_history: list[tuple[float, float]]
) -> Model:
    layout, dataset = data.layout, data.dataset
    indices, targets, groups = data.calibration_rows
    thresholds, offsets = dataset.thresholds[indices], dataset.offsets[indices]
    outputs = estimate_served_logits(
        graph.predict(
            dataset.inputs[indices],
            lambda units, batch: layout.compute_outputs(np, units, thresholds[batch]),
        ),
        dataset.holdout_member[indices].clip(0),
    )
    metadata = ModelMetadata(
        recipe=data.recipe,
        training_row_count=len(dataset.inputs),
        preprocessor=data.preprocessor,
        optional_labels=data.optional_labels,
        calibrations={
            head.name: Calibration.fit(outputs[:, i], targets[:, i], data.shifts[i], offsets[:, i])
            for i, head in enumerate(layout.heads)
            if head.is_binary
        },
        deficit_if_distressed=data.deficit_if_distressed,
        loss_history=loss_history,
    )
    for label in data.optional_labels:
        columns = [layout.heads.index(head) for head in OPTIONAL_HEADS[label]]
        if not layout.is_binary[columns[0]]:
            metadata.range_calibrations[label] = RangeCalibration.fit(
                outputs[:, columns],
                targets[:, columns[0]],
                get_size_bands(groups),
                groups.year.to_numpy(),
            )
    return Model(metadata, graph)


def _get_noise_scales(recipe: Recipe, preprocessor: Preprocessor) -> np.ndarray:
    """Indicators and steps, which have one or two pieces, get no noise."""
    scales = [recipe.input_noise * (piece_count > 2) for _, piece_count in preprocessor.columns]
    return np.array(scales, np.float32)


def _measure_losses(
    graph: Graph, recipe: Recipe, layout: OutputLayout, dataset: Dataset
) -> tuple[float, float]:
    """Return the mean training loss and validation loss of the first horizon's binary heads."""
    with np.errstate(all="ignore"):
        losses = dataset.compute_losses(np, layout, graph.predict(dataset.inputs))
    if not np.isfinite(losses).all():
        raise InputError(
            f"Training diverged at learning_rate={recipe.learning_rate}. Lower it in the recipe."
        )
    losses = losses[:, :, [head.is_binary and head.multiple == 1 for head in layout.heads]].mean(
        axis=2
    )
    is_holdout = dataset.holdout_member[:, None] == np.arange(recipe.members)
    return float(losses[~is_holdout].mean()), float(losses[is_holdout].mean())
