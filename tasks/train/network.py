"""Builds the Keras network of a recipe. Every network is an ensemble, if only of one member."""

import math
import random
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from pulse990.schemas.inputs import get_inputs_by_year
from pulse990.schemas.recipe import Recipe
from pulse990.tasks.model.graph import get_piece_centers
from pulse990.tasks.model.heads import OutputLayout
from pulse990.tasks.model.preprocessing import Preprocessor
from pulse990.tasks.train.backend import keras


# The registered names and the config keys are those of stored models.
@keras.saving.register_keras_serializable("pulse990", "Pieces")
class PiecewiseLinearEncoding(keras.layers.Layer):
    """Encodes position 2.5 of 4 pieces as (1, 1, 0.5, 0), centered on zero.

    It runs on each batch, because the encoded data set would be about ten times larger.
    """

    def __init__(self, pieces: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.piece_counts = list(pieces)
        self._input_indices = np.repeat(np.arange(len(pieces), dtype=np.int32), pieces)
        self._centers = get_piece_centers(tuple(pieces))

    def call(self, positions: Any) -> Any:
        # Transposed, because gathering rows is faster than gathering columns.
        repeated = keras.ops.take(keras.ops.transpose(positions), self._input_indices, axis=0)
        return keras.ops.transpose(keras.ops.clip(repeated - self._centers[:, None], -0.5, 0.5))

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], len(self._centers)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pieces": list(self.piece_counts)}


@keras.saving.register_keras_serializable("pulse990", "Years")
class GatherTimeSteps(keras.layers.Layer):
    """Rearranges columns as (year, input). The index after the last column selects zero."""

    def __init__(self, column_indices: list[list[int]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.column_indices = np.array(column_indices, np.int32)

    def call(self, columns: Any) -> Any:
        return keras.ops.take(keras.ops.pad(columns, [[0, 0], [0, 1]]), self.column_indices, axis=1)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], *self.column_indices.shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "places": self.column_indices.tolist()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(config.pop("places"), **config)


def build_network(
    recipe: Recipe,
    preprocessor: Preprocessor,
    layout: OutputLayout,
    initial_outputs: np.ndarray,
    seed: int,
) -> keras.Model:
    """Return a network from preprocessed rows to units shaped (row, member, unit)."""
    # By default Keras seeds each layer from the global generator, which other threads also use.
    seeds = iter(partial(random.Random(seed).randrange, 1 << 30), None)
    hidden = inputs = keras.Input((len(preprocessor.components or preprocessor.columns),))
    if recipe.scaling == "piecewise-linear":
        hidden = PiecewiseLinearEncoding([count for _, count in preprocessor.columns])(hidden)
    if recipe.recurrent:
        hidden = GatherTimeSteps(_get_column_indices_by_year(recipe, preprocessor))(hidden)
        hidden = keras.layers.GRU(
            recipe.recurrent,
            kernel_initializer=keras.initializers.GlorotUniform(next(seeds)),
            recurrent_initializer=keras.initializers.Orthogonal(seed=next(seeds)),
            unroll=True,
        )(hidden)
    bias = np.array(layout.inverse_link(initial_outputs))
    if layout.has_separate_towers:
        towers = [_build_tower(recipe, seeds, hidden, head_bias) for head_bias in bias[:, None]]
        return keras.Model(inputs, keras.layers.Concatenate()(towers))
    return keras.Model(inputs, _build_tower(recipe, seeds, hidden, bias))


def _build_tower(recipe: Recipe, seeds: Iterator[int], inputs: Any, bias: np.ndarray) -> Any:
    layer_sizes = recipe.layers
    if layer_sizes == "two-thirds":
        layer_sizes = [round(2 * inputs.shape[-1] / 3) + len(bias)]
    hidden = inputs
    for units, rate in zip(layer_sizes, recipe.dropout * len(layer_sizes), strict=False):
        hidden = _add_dense(recipe, next(seeds), hidden, units, activation=recipe.activation)
        if rate:
            # Members are independent, so they share a mask: sampling it is a third of a step.
            noise_shape = (None, 1, units) if recipe.members > 1 else None
            hidden = keras.layers.Dropout(rate, noise_shape, next(seeds))(hidden)
    initializer = keras.initializers.Constant(bias.tolist())
    outputs = _add_dense(recipe, next(seeds), hidden, len(bias), bias_initializer=initializer)
    if recipe.skip and layer_sizes:
        outputs += _add_dense(recipe, next(seeds), inputs, len(bias), use_bias=False)
    return outputs if recipe.members > 1 else keras.layers.Reshape((1, len(bias)))(outputs)


def _add_dense(
    recipe: Recipe, seed: int, inputs: Any, units: int, use_bias: bool = True, **kwargs: Any
) -> Any:
    if recipe.members == 1:
        kwargs["kernel_initializer"] = keras.initializers.GlorotUniform(seed)
        return keras.layers.Dense(units, use_bias=use_bias, **kwargs)(inputs)
    # Keras would include the member axis in the fan-in, and initialize every weight too small.
    limit = math.sqrt(3 / inputs.shape[-1])
    return keras.layers.EinsumDense(
        "bi,imo->bmo" if len(inputs.shape) == 2 else "bmi,mio->bmo",
        (recipe.members, units),
        bias_axes="mo" if use_bias else None,
        kernel_initializer=keras.initializers.RandomUniform(-limit, limit, seed),
        **kwargs,
    )(inputs)


def _get_column_indices_by_year(recipe: Recipe, preprocessor: Preprocessor) -> list[list[int]]:
    """Return two indices for each input of each year: its value and its missing indicator."""
    features = [feature for feature, _ in preprocessor.columns]

    def get_indices(name: str) -> list[int]:
        indices = [index for index, feature in enumerate(features) if feature == name]
        return [*indices, len(features), len(features)][:2]

    return [
        [index for name in year for index in get_indices(name)]
        for year in get_inputs_by_year(recipe)
    ]
