"""A fitted model: preprocessing, the network's forward pass, and calibration."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import get_label_column
from pulse990.schemas.quantities import QUANTILE_LEVELS, QUANTITIES, RANGE_COLUMNS
from pulse990.tasks.model.graph import Graph
from pulse990.tasks.model.heads import (
    OPTIONAL_HEADS,
    OutputLayout,
    compute_outcome_probabilities,
    get_layout,
)
from pulse990.tasks.model.metadata import ModelMetadata
from pulse990.tasks.model.ranges import get_size_bands, reconcile_quantiles
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.workspace import GRAPH, MODEL_METADATA


@dataclass(frozen=True)
class Model:
    metadata: ModelMetadata
    graph: Graph

    @cached_property
    def layout(self) -> OutputLayout:
        return get_layout(self.metadata.recipe, self.metadata.optional_labels)

    def predict_proba(self, rows: pd.DataFrame, inputs: np.ndarray | None = None) -> pd.DataFrame:
        """Return the first horizon's probabilities. `inputs` can replace the transformed `rows`."""
        return self._compute_probabilities(self._predict_outputs(rows, inputs), rows, 1)

    def predict_horizons(
        self, rows: pd.DataFrame, inputs: np.ndarray | None = None
    ) -> dict[int, pd.DataFrame]:
        """Return the probabilities and ranges for each multiple of the horizon that is forecast."""
        outputs, forecasts = self._predict_outputs(rows, inputs), {}
        for multiple in sorted({head.multiple for head in self.layout.heads}):
            probabilities = self._compute_probabilities(outputs, rows, multiple)
            ranges = pd.DataFrame(np.nan, rows.index, RANGE_COLUMNS)
            for name, quantity in QUANTITIES.items():
                label = get_label_column(f"later_{name}", multiple)
                if calibration := self.metadata.range_calibrations.get(label):
                    quantiles = np.column_stack(
                        [outputs[head.name] for head in OPTIONAL_HEADS[label]]
                    )
                    changes = calibration.transform(quantiles, get_size_bands(rows))
                    dollars = reconcile_quantiles(
                        name, quantity.to_dollars(rows, changes), rows, probabilities
                    )
                    ranges[[f"{name}_{level}" for level in QUANTILE_LEVELS]] = dollars
            forecasts[multiple] = probabilities.join(ranges)
        return forecasts

    def _predict_outputs(
        self, rows: pd.DataFrame, inputs: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        preprocessor = self.metadata.preprocessor
        inputs = preprocessor.transform(rows) if inputs is None else inputs
        layout, thresholds = self.layout, self.layout.get_thresholds(rows)
        outputs = self.graph.predict(
            preprocessor.project(inputs),
            lambda units, batch: layout.compute_outputs(np, units, thresholds[batch]).mean(axis=1),
        )
        return {
            head.name: column for head, column in zip(self.layout.heads, outputs.T, strict=True)
        }

    def _compute_probabilities(
        self, outputs: dict[str, np.ndarray], rows: pd.DataFrame, multiple: int
    ) -> pd.DataFrame:
        suffix, calibrations = get_label_column("", multiple), self.metadata.calibrations
        probabilities = {
            head.name.removesuffix(suffix): calibrations[head.name].transform(outputs[head.name])
            for head in self.layout.heads
            if head.is_binary and head.multiple == multiple
        }
        return compute_outcome_probabilities(
            pd.DataFrame(probabilities, rows.index), rows, self.metadata.deficit_if_distressed
        )

    def save(self, directory: Path) -> None:
        self.graph.save(directory / GRAPH)
        write_text(directory / MODEL_METADATA, self.metadata.model_dump_json(indent=1))

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(ModelMetadata.load(directory), Graph.load(directory / GRAPH))
