"""Fits one fold's model and predicts its held-out rows, or fits the final model and forecasts."""

from datetime import date
from pathlib import Path

from pulse990.schemas.features import FEATURES
from pulse990.schemas.recipe import Recipe
from pulse990.tasks.execution.memory import release_freed_memory
from pulse990.tasks.execution.parallel import limit_blas_threads
from pulse990.tasks.execution.progress import create_progress_logger
from pulse990.tasks.model.drift import measure_drift, sample_rows
from pulse990.tasks.model.final_tables import write_final_tables
from pulse990.tasks.model.forecasts import Predictions
from pulse990.tasks.model.held_out import predict_held_out, write_held_out
from pulse990.tasks.model.reasons import InputQuantiles
from pulse990.tasks.panel.newest_year import find_newest_year
from pulse990.tasks.rebalance.build import load_resampling_weights, read_split_columns
from pulse990.tasks.rebalance.folds import apply_labels, get_fold_masks
from pulse990.tasks.rebalance.plan import SplitPlan
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.partitions import read_rows
from pulse990.tasks.storage.workspace import NETWORK, PEERS, get_table_path
from pulse990.tasks.train.fitting import NetworkEstimator
from pulse990.tasks.train.training_data import TrainingData


# For the whole fit, so that its sums do not depend on what a concurrent fit is doing.
@limit_blas_threads()
def build_fit(
    panel_directory: Path,
    features_directory: Path,
    folds_directory: Path,
    fold: int | None,
    recipe: Recipe,
    seed: int,
    is_simulated: bool,
    output_directory: Path,
) -> None:
    table_path, plan = (
        get_table_path(features_directory, "features"),
        SplitPlan.load(folds_directory),
    )
    keys = read_split_columns(table_path)
    newest_year = find_newest_year(keys.year.value_counts().to_dict())
    training_mask, held_out_mask = get_fold_masks(keys, plan, fold)
    training = apply_labels(read_rows(table_path, training_mask), plan, fold)
    release_freed_memory()
    data = TrainingData.prepare(
        training, recipe, seed, load_resampling_weights(folds_directory, fold)
    )
    # Two fits run at once, so each frees what it no longer needs.
    training = training.drop(columns=list(FEATURES)) if fold else sample_rows(training).copy()
    release_freed_memory()
    report_progress = create_progress_logger(f"Fold {fold}" if fold else "Training", recipe.epochs)
    estimator = NetworkEstimator(recipe, seed, report_progress).fit(data)
    del data
    release_freed_memory()
    model = estimator.model_
    rows = read_rows(table_path, held_out_mask if fold else keys.is_latest.to_numpy())
    if fold:
        table = predict_held_out(
            model.predict_horizons(rows), training, rows, plan, fold, newest_year
        )
        del training, rows
        write_held_out(table, output_directory)
        return

    metadata = model.metadata
    metadata.is_simulated, metadata.horizon = is_simulated, plan.horizon
    metadata.trained_on, metadata.labeled_row_count = date.today(), int(keys.deficit.count())
    metadata.stopped_filing_unavailable = plan.stopped_filing_unavailable
    recent_rows = rows[rows.year >= newest_year - 1]
    metadata.input_drift = measure_drift(training, recent_rows, metadata.preprocessor.feature_names)
    del training, recent_rows
    model.save(output_directory)
    estimator.network_.save(output_directory / NETWORK)
    baseline = InputQuantiles.fit(rows, model)
    write_text(output_directory / PEERS, baseline.model_dump_json())
    predictions = Predictions.compute(model, baseline, rows)
    del rows
    write_final_tables(predictions, panel_directory, output_directory)
