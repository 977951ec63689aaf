"""Transforms features into a network's inputs, with statistics from the training rows alone."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from pulse990.schemas.features import Feature
from pulse990.schemas.inputs import get_feature, get_input_names
from pulse990.schemas.recipe import Recipe, ScalingMethod
from pulse990.schemas.stored_keys import map_stored_keys
from pulse990.tasks.execution.parallel import map_in_threads

# An input is kept if it is non-null in this share or this count of the training rows. A rarer one
# would be underfitted, and then trusted in scoring.
MIN_PRESENT_SHARE, MIN_PRESENT_COUNT = 0.2, 1000
# A sector is null mostly for organizations that failed and left the IRS's lists. So a categorical
# input has no missing indicator, and is used only where nearly every row has it.
_MIN_CATEGORY_PRESENT_SHARE = 0.95
_MIN_CATEGORY_FREQUENCY = 0.01
_MAX_FIT_ROWS = 100_000
# Not a power of two, at which the transposition of a batch would collide in the CPU cache.
_BATCH_SIZE = 12_000


class FeatureScaler(BaseModel):
    model_config = map_stored_keys(
        has_missing_indicator="flags_missing", center="centre", scale="spread"
    )

    feature: str
    # Imputed for nulls.
    median: float
    # False if no training row was null, so that the indicator would be constant.
    has_missing_indicator: bool = False
    # Values are clipped to the first and last; those between are the piecewise-linear knots.
    edges: list[float] = []
    center: float = 0
    scale: float = 1
    categories: list[float] = []


class Preprocessor(BaseModel):
    model_config = map_stored_keys(uses_effect_coding="has_effects", scalers="inputs")

    method: ScalingMethod
    uses_effect_coding: bool
    scalers: list[FeatureScaler]
    # The principal components, if any, and the means that are subtracted before projecting.
    components: list[list[float]] = []
    means: list[float] = []

    @classmethod
    def fit(cls, training: pd.DataFrame, recipe: Recipe) -> Self:
        names = get_input_names(recipe)
        if len(training) > _MAX_FIT_ROWS:
            training = training[names].sample(_MAX_FIT_ROWS, random_state=0)
        scalers = (_fit_scaler(training[name], get_feature(name), recipe) for name in names)
        preprocessor = cls(
            method=recipe.scaling,
            uses_effect_coding=recipe.coding == "effects",
            scalers=list(filter(None, scalers)),
        )
        if recipe.pca and len(preprocessor.scalers) > 1:
            from sklearn.decomposition import PCA

            pca = PCA(recipe.pca, svd_solver="covariance_eigh").fit(
                preprocessor.transform(training)
            )
            preprocessor.components, preprocessor.means = (
                pca.components_.tolist(),
                pca.mean_.tolist(),
            )
        return preprocessor

    @property
    def feature_names(self) -> list[str]:
        return [scaler.feature for scaler in self.scalers]

    @property
    def columns(self) -> list[tuple[str, int]]:
        """For each column of `transform`: its feature, and its count of linear pieces."""
        columns = []
        for scaler in self.scalers:
            count = len(scaler.categories) - self.uses_effect_coding if scaler.categories else 1
            columns += [(scaler.feature, max(1, len(scaler.edges) - 1))] * count
            columns += [(scaler.feature, 1)] * scaler.has_missing_indicator
        return columns

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        features = [rows[name].to_numpy(np.float32) for name in self.feature_names]
        inputs = np.empty((len(rows), len(self.columns)), np.float32)

        def transform_batch(start: int) -> None:
            batch = slice(start, start + _BATCH_SIZE)
            columns = [
                column
                for scaler, values in zip(self.scalers, features, strict=True)
                for column in self._encode(scaler, values[batch].astype(float))
            ]
            inputs[batch] = np.array(columns, np.float32).T

        list(map_in_threads(transform_batch, range(0, len(rows), _BATCH_SIZE)))
        return inputs

    def project(self, inputs: np.ndarray) -> np.ndarray:
        if not self.components:
            return inputs
        return ((inputs - self.means) @ np.transpose(self.components)).astype(np.float32)

    def _encode(self, scaler: FeatureScaler, values: np.ndarray) -> list[np.ndarray]:
        is_missing = np.isnan(values)
        values = np.where(is_missing, scaler.median, values)
        if scaler.categories:
            one_hot = [1.0 * (values == category) for category in scaler.categories]
            if self.uses_effect_coding:
                return [column - one_hot[-1] for column in one_hot[:-1]]
            return one_hot
        if self.method == "piecewise-linear":
            column = _compute_positions(values, np.array(scaler.edges))
        else:
            values = np.clip(values, scaler.edges[0], scaler.edges[1]) if scaler.edges else values
            column = (_apply_signed_log(values, self.method) - scaler.center) / scaler.scale
        indicator = 2.0 * is_missing - 1 if self.uses_effect_coding else is_missing
        return [column, indicator] if scaler.has_missing_indicator else [column]


def _compute_positions(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return `np.interp(values, edges, range(len(edges)))`, without its slow binary search."""
    values = values.clip(edges[0], edges[-1])
    pieces = (values >= edges[1:-1, None]).sum(axis=0, dtype=np.uint16).astype(np.intp)
    return pieces + (values - edges[pieces]) / np.diff(edges)[pieces]


def _apply_signed_log(values: np.ndarray, method: ScalingMethod) -> np.ndarray:
    return np.sign(values) * np.log1p(np.abs(values)) if method == "signed-log" else values


def _fit_scaler(column: pd.Series, feature: Feature, recipe: Recipe) -> FeatureScaler | None:
    """Return None for an input that is too sparse or constant."""
    values = column.dropna().to_numpy(float)
    if feature.is_category:
        frequencies = column.value_counts(normalize=True)
        categories = sorted(frequencies.index[frequencies >= _MIN_CATEGORY_FREQUENCY])
        if len(values) < _MIN_CATEGORY_PRESENT_SHARE * len(column) or len(categories) < 2:
            return None
        return FeatureScaler(
            feature=feature.name, median=frequencies.idxmax(), categories=categories
        )
    if len(values) < min(MIN_PRESENT_SHARE * len(column), MIN_PRESENT_COUNT):
        return None

    piece_count = recipe.pieces if recipe.scaling == "piecewise-linear" else 1
    # Knots are denser in the tails, where the rare outcomes are.
    levels = (1 - np.cos(np.linspace(0, np.pi, piece_count + 1))) / 2
    levels = levels * (1 - 2 * recipe.clip) + recipe.clip
    low, *_, high = quantiles = np.quantile(values, levels, method="nearest")
    if low == high:
        return None
    scaler = FeatureScaler(
        feature=feature.name,
        median=np.median(values),
        has_missing_indicator=len(values) < len(column),
    )
    if recipe.scaling == "piecewise-linear":
        knots = [threshold for threshold in feature.thresholds if low < threshold < high]
        scaler.edges = np.unique([*quantiles, *knots]).tolist()
        return scaler
    scaler.edges = [float(low), float(high)] if recipe.clip else []
    transformed = _apply_signed_log(np.clip(values, low, high), recipe.scaling)
    if recipe.coding == "effects" and np.isin(values, (0, 1)).all():
        scaler.center = scaler.scale = float(transformed.max()) / 2
    elif recipe.scaling == "min-max":
        scaler.center, scaler.scale = float(low), float(high - low)
    else:
        scaler.center, scaler.scale = float(transformed.mean()), float(transformed.std())
    return scaler
