"""Ranks warning signs by how far the probability falls with their inputs at a baseline."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, reduce
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from pulse990.schemas.inputs import get_feature
from pulse990.schemas.outcomes import RISK_THRESHOLDS
from pulse990.schemas.reasons import WARNING_SIGNS
from pulse990.tasks.model.model import Model
from pulse990.tasks.model.range_prior import THRESHOLD_FEATURE
from pulse990.tasks.model.ranking import get_ranking_probability
from pulse990.tasks.storage.workspace import PEERS

MAX_REASONS = 3
SEPARATOR = "; "

_MAX_BAND_COUNT, _MAX_FIT_ROWS = 8, 100_000
_QUANTILE_LEVELS = np.linspace(0, 1, 21)
# What a warning sign's topics must add to the probability, unless the sign is severe.
_MIN_EFFECT = 0.005


class InputQuantiles(BaseModel):
    """Each input's quantiles by band of expenses. The medians are the baseline of an effect."""

    size_edges: list[float]
    quantiles: dict[str, list[list[float | None]]]

    @classmethod
    def fit(cls, rows: pd.DataFrame, model: Model) -> Self:
        band_count = min(_MAX_BAND_COUNT, 1 + len(rows) // 100)
        edges = np.unique(
            rows.log_expenses.quantile(np.arange(1, band_count) / band_count)
        ).tolist()
        scalers = model.metadata.preprocessor.scalers
        names = [scaler.feature for scaler in scalers if not scaler.categories]
        rows = rows.iloc[:: 1 + len(rows) // _MAX_FIT_ROWS]
        bands = np.searchsorted(edges, rows.log_expenses)
        tables = [
            rows.loc[bands == band, names].quantile(_QUANTILE_LEVELS)
            for band in range(len(edges) + 1)
        ]
        quantiles = {name: [table[name].tolist() for table in tables] for name in names}
        return cls(size_edges=edges, quantiles=quantiles)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        return cls.model_validate_json((model_directory / PEERS).read_bytes())

    def get_medians(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return each input's median in the row's band, or null where its own value is null."""
        bands = np.searchsorted(self.size_edges, rows.log_expenses)
        medians = {
            name: np.array(by_band, np.float32)[bands, len(by_band[0]) // 2]
            for name, by_band in self.quantiles.items()
        }
        return pd.DataFrame(medians, rows.index).where(rows[list(medians)].notna())


def select_warning_signs(
    model: Model,
    baseline: InputQuantiles,
    rows: pd.DataFrame,
    inputs: np.ndarray,
    probabilities: pd.DataFrame,
) -> pd.DataFrame:
    """Return each row's warning signs, by their effect on its probability.

    `inputs` and `probabilities` are the model's for `rows`. For each rank n, `sign_n` is an index
    of `WARNING_SIGNS` or -1, and `phrase_n` its description or null.
    """
    priorities = _compute_priorities(model, baseline, rows, inputs, probabilities)
    signs = np.argsort(-priorities, axis=1, kind="stable")[:, :MAX_REASONS]
    signs[np.take_along_axis(priorities, signs, axis=1) < _MIN_EFFECT] = -1
    phrases = np.full(signs.shape, None)
    for sign_index, sign in enumerate(WARNING_SIGNS):
        row_indices, ranks = np.nonzero(signs == sign_index)
        phrases[row_indices, ranks] = list(map(sign.describe, _RowCursor(rows, row_indices)))
    columns = {}
    for rank in range(MAX_REASONS):
        columns[f"sign_{rank}"] = signs[:, rank].astype(np.int8)
        columns[f"phrase_{rank}"] = pd.array(phrases[:, rank], "str")
    return pd.DataFrame(columns, rows.index)


class _RowCursor:
    """Iterates like `itertuples`, but converts only the columns that are accessed."""

    def __init__(self, rows: pd.DataFrame, row_indices: np.ndarray) -> None:
        self._row_count, self._position = len(row_indices), 0
        self._get_column = cache(lambda name: rows[name].to_numpy()[row_indices].tolist())

    def __iter__(self) -> Iterator[Self]:
        for self._position in range(self._row_count):  # noqa: B020
            yield self

    def __getattr__(self, name: str) -> Any:
        return self._get_column(name)[self._position]


def format_reasons(signs: pd.DataFrame, peer_medians: pd.DataFrame) -> pd.Series:
    """Join the phrases of `select_warning_signs`, some with the peers' median beside them.

    `peer_medians` has the rows of `PeerGroups.assign_groups`, in the order of `signs`.
    """
    phrases = []
    for rank in range(MAX_REASONS):
        suffixes, sign_indices = np.full(len(signs), "", object), signs[f"sign_{rank}"].to_numpy()
        for sign_index, sign in enumerate(WARNING_SIGNS):
            if sign.peer_ratio:
                name, format_value = sign.peer_ratio
                medians = peer_medians[name].to_numpy(float)
                is_quoted = (sign_indices == sign_index) & ~np.isnan(medians)
                codes, values = pd.factorize(medians[is_quoted])
                texts = [f" (similar organizations: {format_value(value)})" for value in values]
                suffixes[is_quoted] = np.array(texts, object)[codes]
        phrase = signs[f"phrase_{rank}"] + pd.array(suffixes, "str")
        phrases.append(((SEPARATOR if rank else "") + phrase).fillna(""))
    return reduce(operator.add, phrases)


def _compute_priorities(
    model: Model,
    baseline: InputQuantiles,
    rows: pd.DataFrame,
    inputs: np.ndarray,
    probabilities: pd.DataFrame,
) -> np.ndarray:
    """Return an array with a row for each of `rows`, and a column for each warning sign."""
    preprocessor = model.metadata.preprocessor
    baseline_rows = rows.assign(**baseline.get_medians(rows))
    baseline_inputs = preprocessor.transform(baseline_rows)
    probability = get_ranking_probability(probabilities).to_numpy()
    column_topics = [get_feature(name).topic for name, _ in preprocessor.columns]
    # What the model reads of a row besides its inputs.
    state_columns = [THRESHOLD_FEATURE, *rows.filter(like="_defined")]

    priorities = np.zeros((len(rows), len(WARNING_SIGNS)))
    has_sign = defaultdict[tuple[str, ...], np.ndarray](lambda: np.zeros(len(rows), bool))
    for priority, sign in zip(priorities.T, WARNING_SIGNS, strict=True):
        applies = sign.applies(rows).to_numpy() & ~has_sign[sign.topics]
        has_sign[sign.topics] |= applies
        is_severe = sign.is_severe(rows).to_numpy() if sign.is_severe else np.zeros_like(applies)
        # An effect cannot exceed the probability.
        row_indices = np.flatnonzero(applies & (is_severe | (probability >= _MIN_EFFECT)))
        ablated_inputs = inputs[row_indices]
        in_topic = np.flatnonzero(np.isin(column_topics, sign.topics))
        ablated_inputs[:, in_topic] = baseline_inputs[np.ix_(row_indices, in_topic)]
        is_ablated = get_feature(THRESHOLD_FEATURE).topic in sign.topics
        states = (baseline_rows if is_ablated else rows)[state_columns]
        effect = probability[row_indices] - get_ranking_probability(
            model.predict_proba(states.iloc[row_indices], ablated_inputs)
        )
        # At high risk, a sign is listed even if correlated inputs carry its effect in the model.
        is_high_risk = probability[row_indices] >= RISK_THRESHOLDS["high"]
        effect = np.where(is_high_risk, np.maximum(effect, _MIN_EFFECT), effect)
        # Effects are below 1, so every severe sign outranks the others.
        priority[row_indices] = np.where(is_severe[row_indices], 2 + effect, effect)
    return priorities
