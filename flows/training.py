"""The stages from the lake to a model's forecasts, which all regions share."""

from contextlib import closing

from pulse990.flows.request import Request
from pulse990.flows.runtime.cluster import map_task_or_raise
from pulse990.flows.runtime.run_context import RunContext
from pulse990.schemas.recipe import Recipe
from pulse990.tasks.evaluate.task import evaluate
from pulse990.tasks.execution.progress import log
from pulse990.tasks.features.task import derive_features
from pulse990.tasks.panel.task import build_panel
from pulse990.tasks.rebalance.plan import SplitPlan
from pulse990.tasks.rebalance.task import rebalance
from pulse990.tasks.report.summary import TrainingOutputs
from pulse990.tasks.runs.record import Run, get_latest_published_run
from pulse990.tasks.runs.retraining import compute_training_fingerprint, find_retraining_reasons
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.outputs import read_json
from pulse990.tasks.storage.row_counts import count_rows
from pulse990.tasks.storage.stages import OutputRef
from pulse990.tasks.storage.workspace import (
    FORECASTS,
    HELD_OUT,
    MODEL_METADATA,
    WorkspacePaths,
    get_table_path,
)
from pulse990.tasks.train.task import rescore, train


def run_training_stages(context: RunContext, run: Run, request: Request) -> TrainingOutputs:
    workspace, training, recipe = context.workspace, request.training, request.recipe
    run.training_fingerprint = compute_training_fingerprint(training, recipe)
    panel = run_panel_stage(workspace, run)
    if request.may_keep_model and (published_run := get_latest_published_run(workspace)):
        reasons = find_retraining_reasons(
            run, published_run, panel, training.horizon, request.settings
        )
        with run.measure("retraining policy"):
            run.retraining_reason = next(reasons, None)
        if not run.retraining_reason:
            return _keep_model(run, published_run, request, panel)
        log.info("Retraining, because %s", run.retraining_reason)
    return _train_model(context, run, request, panel)


def run_panel_stage(workspace: WorkspacePaths, run: Run) -> OutputRef:
    run.batches = Catalog.load(workspace).get_batch_checksums()
    with run.measure("panel") as measurement:
        panel = run.record_output(build_panel(workspace))
        measurement.row_count = count_rows(get_table_path(panel.directory, "panel"))
    return panel


def run_features_stage(
    run: Run, panel: OutputRef, horizon: int, recipes: list[Recipe]
) -> OutputRef:
    with run.measure("features") as measurement:
        features = run.record_output(derive_features(panel.workspace, panel, horizon, recipes))
        measurement.row_count = count_rows(get_table_path(panel.directory, "panel"))
    return features


def _train_model(
    context: RunContext, run: Run, request: Request, panel: OutputRef
) -> TrainingOutputs:
    workspace, training, recipe = context.workspace, request.training, request.recipe
    features = run_features_stage(run, panel, training.horizon, [recipe])
    with run.measure("rebalance"):
        folds = run.record_output(rebalance(workspace, features, recipe, training))
    # The final fit takes longest, so it starts first.
    labels: dict[int | None, str] = {None: "the final model"}
    labels |= {fold: f"fold {fold}" for fold in SplitPlan.load(folds.directory).folds}
    calls = [
        (panel, features, folds, fold, recipe, training.seed, f"{training.model}, {label}")
        for fold, label in labels.items()
    ]
    results = map_task_or_raise(context, train, calls, is_concurrent=True)
    with run.measure("train") as measurement, closing(results):
        model, *fits = map(run.record_output, results)
        measurement.row_count = read_json(model.directory / MODEL_METADATA)["training_rows"]
    with run.measure("evaluate") as measurement:
        evaluation = run.record_output(evaluate(workspace, folds, fits))
        measurement.row_count = sum(count_rows(fit.directory / HELD_OUT) for fit in fits)
    return TrainingOutputs(training, panel, folds, model, evaluation)


def _keep_model(
    run: Run, published_run: Run, request: Request, panel: OutputRef
) -> TrainingOutputs:
    workspace = panel.workspace
    run.kept_model = published_run.model_id
    # Recorded, so that they are not pruned with the run that built them.
    folds, evaluation = (
        run.record_output(published_run.get_output(workspace, stage))
        for stage in ("folds", "evaluations")
    )
    model = published_run.get_output(workspace, "models")
    if panel != published_run.get_output(workspace, "panel"):
        with run.measure("score") as measurement:
            model = rescore(workspace, panel, model, run.kept_model)
            measurement.row_count = count_rows(model.directory / FORECASTS)
    elif "features" in published_run.stages:
        run.record_output(published_run.get_output(workspace, "features"))
    run.record_output(model)
    return TrainingOutputs(request.training, panel, folds, model, evaluation)
