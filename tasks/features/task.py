"""The Prefect task that derives features and labels."""

from collections.abc import Sequence
from pathlib import Path

from pulse990.schemas.recipe import Recipe
from pulse990.tasks.execution.decorator import define_planned_task
from pulse990.tasks.storage.stages import BuildPlan, OutputRef, plan_output
from pulse990.tasks.storage.workspace import WorkspacePaths


@define_planned_task("features")
def derive_features(
    workspace: WorkspacePaths, panel: OutputRef, horizon: int, recipes: Sequence[Recipe]
) -> BuildPlan:
    extra_features = []
    # Recipes with the default inputs are skipped, so that a no-op run does not import pandas.
    if custom_recipes := [recipe for recipe in recipes if recipe.inputs or recipe.years > 1]:
        from pulse990.schemas.features import FEATURES
        from pulse990.schemas.inputs import get_input_names

        input_names = {name for recipe in custom_recipes for name in get_input_names(recipe)}
        extra_features = sorted(input_names - {*FEATURES})

    def build(output_directory: Path) -> None:
        from pulse990.tasks.features.build import build_features

        build_features(workspace, panel.directory, horizon, extra_features, output_directory)

    return plan_output(workspace, "features", [panel, horizon, extra_features], build)
