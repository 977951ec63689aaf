"""Decides whether a nightly run trains a new model, or scores with the published one."""

from collections.abc import Iterator

from pulse990.schemas.parameters import Training
from pulse990.schemas.recipe import Recipe
from pulse990.schemas.settings import Settings
from pulse990.tasks.runs.record import Run
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.checksums import find_corrupt_file
from pulse990.tasks.storage.outputs import compute_fingerprint
from pulse990.tasks.storage.stages import OutputRef, compute_stage_fingerprint

# The outputs of the published run that a run reuses when it does not train.
REUSED_STAGES = ("folds", "models", "evaluations")


def compute_training_fingerprint(training: Training, recipe: Recipe) -> str:
    """Return a fingerprint of everything that determines a model, except the filings."""
    stages = ("batches", "panel", "features", *REUSED_STAGES)
    return compute_fingerprint([compute_stage_fingerprint(s, [training, recipe]) for s in stages])


def find_retraining_reasons(
    run: Run, published_run: Run, panel: OutputRef, horizon: int, settings: Settings
) -> Iterator[str]:
    """Yield each reason for `run` to train, the cheapest to check first."""
    workspace = panel.workspace
    if run.training_fingerprint != published_run.training_fingerprint:
        yield "the model's settings or code changed"
    if any(
        find_corrupt_file(published_run.get_output_directory(workspace, stage))
        for stage in REUSED_STAGES
    ):
        yield "a file of the published model or its backtest is damaged or missing"
    if panel == published_run.get_output(workspace, "panel"):
        return
    catalog = Catalog.load(workspace)
    former_locations = [record.former_locations for record in catalog.sources.values()]
    if set(published_run.checksums).difference(run.checksums, *former_locations):
        yield "a source left the lake"

    # These load pandas, which a run with no new filings does not need.
    from pulse990.tasks.model.metadata import ModelMetadata
    from pulse990.tasks.runs.actuals import load_actuals
    from pulse990.tasks.runs.track_record import find_drifted_outcomes

    metadata = ModelMetadata.load(published_run.get_output_directory(workspace, "models"))
    if metadata.is_simulated != (catalog.total.simulated_count > 0):
        yield "simulated filings entered or left the lake"
    counts = load_actuals(panel.directory).count_labeled_rows(horizon)
    before, after = metadata.labeled_row_count, counts.sum()
    if abs(after - before) >= settings.retrain_growth * before:
        yield f"the rows with a known outcome went from {before:,} to {after:,}"
    if settings.retrain_on_drift and (
        outcomes := find_drifted_outcomes(workspace, published_run.model_id, panel.directory)
    ):
        yield f"the track record shows drift in {', '.join(outcomes)}"
