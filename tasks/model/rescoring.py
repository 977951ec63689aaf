"""Forecasts a newer panel with a model that is already trained."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pulse990.tasks.features.build import derive_latest_features
from pulse990.tasks.model.final_tables import read_predictions, write_final_tables
from pulse990.tasks.model.forecasts import Predictions
from pulse990.tasks.model.model import Model
from pulse990.tasks.model.reasons import InputQuantiles
from pulse990.tasks.panel.increments import Increment, find_increment
from pulse990.tasks.panel.provenance import Provenance
from pulse990.tasks.storage.workspace import (
    GRAPH,
    MODEL_METADATA,
    NETWORK,
    PEERS,
    WorkspacePaths,
)


def build_rescored_model(
    workspace: WorkspacePaths,
    panel_directory: Path,
    model_directory: Path,
    output_directory: Path,
) -> None:
    """Copy the model in `model_directory`, and predict the organizations that have changed."""
    for name in (GRAPH, MODEL_METADATA, NETWORK, PEERS):
        (model_directory / name).copy(output_directory / name)

    model, baseline = Model.load(model_directory), InputQuantiles.load(model_directory)

    def predict(increment: Increment | None) -> Predictions | None:
        input_names = model.metadata.preprocessor.feature_names
        rows = derive_latest_features(
            panel_directory, model.metadata.horizon, input_names, increment
        )
        return None if rows is None else Predictions.compute(model, baseline, rows)

    predictions: Predictions | None
    if increment := find_increment(workspace, [model_directory], Provenance.load(panel_directory)):
        with ThreadPoolExecutor(1) as executor:
            stored = executor.submit(read_predictions, model_directory)
            update = predict(increment)
        predictions = stored.result().replace_organizations(increment.changed_eins, update)
        del stored
    else:
        predictions = predict(None)
    assert predictions
    write_final_tables(predictions, panel_directory, output_directory)
