"""The rebalance stage's Prefect task."""

from pathlib import Path

from pulse990.schemas.parameters import Training
from pulse990.schemas.recipe import Recipe
from pulse990.tasks.execution.decorator import define_planned_task
from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.stages import BuildPlan, OutputRef, plan_output
from pulse990.tasks.storage.workspace import WorkspacePaths


@define_planned_task("rebalance: {recipe.rebalance}")
def rebalance(
    workspace: WorkspacePaths, features: OutputRef, recipe: Recipe, training: Training
) -> BuildPlan:
    def build(output_directory: Path) -> None:
        from pulse990.tasks.rebalance.build import build_folds

        log.info("Choosing the folds")
        build_folds(features.directory, training.horizon, recipe, training.seed, output_directory)

    recipe_values = recipe.model_dump(include={"rebalance", "outputs", "inputs", "years"})
    return plan_output(workspace, "folds", [features, recipe_values, training.seed], build)
