"""The train stage's Prefect tasks: one fit, on a fold or on all rows, and rescoring without one."""

from pathlib import Path

from pulse990.schemas.recipe import Recipe
from pulse990.tasks.execution.decorator import define_planned_task
from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.stages import BuildPlan, OutputRef, plan_output
from pulse990.tasks.storage.workspace import WorkspacePaths


@define_planned_task("train {label}")
def train(
    workspace: WorkspacePaths,
    panel: OutputRef,
    features: OutputRef,
    folds: OutputRef,
    fold: int | None,
    recipe: Recipe,
    seed: int,
    label: str,
) -> BuildPlan:
    def build(output_directory: Path) -> None:
        log.info("Training %s", label)
        from pulse990.tasks.train.build import build_fit

        is_simulated = Catalog.load(workspace).total.simulated_count > 0
        build_fit(
            panel.directory,
            features.directory,
            folds.directory,
            fold,
            recipe,
            seed,
            is_simulated,
            output_directory,
        )

    stage = "models" if fold is None else "fits"
    return plan_output(workspace, stage, [features, folds, fold, recipe, seed], build)


@define_planned_task("score with the published model")
def rescore(
    workspace: WorkspacePaths,
    panel: OutputRef,
    model: OutputRef,
    model_id: str,
) -> BuildPlan:
    """`model` is any stored copy of the model `model_id`."""

    def build(output_directory: Path) -> None:
        log.info("Scoring with the published model")
        from pulse990.tasks.model.rescoring import build_rescored_model

        build_rescored_model(workspace, panel.directory, model.directory, output_directory)

    return plan_output(workspace, "models", [panel, model_id], build)
