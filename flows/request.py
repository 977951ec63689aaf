"""A run's arguments, validated before any stage starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pulse990.schemas.errors import InputError
from pulse990.schemas.parameters import Training
from pulse990.schemas.recipe import Recipe, resolve_recipe
from pulse990.schemas.region import Region
from pulse990.schemas.settings import Settings
from pulse990.schemas.yaml_files import validate_model
from pulse990.tasks.regions.registry import DEFAULT_REGION, load_region, normalize_region_name
from pulse990.tasks.runs.record import Run
from pulse990.tasks.sources.selection import SourceSelection
from pulse990.tasks.storage.settings import load_settings
from pulse990.tasks.storage.workspace import WorkspacePaths


class RunFailedError(InputError):
    """The run failed after training. `run` lists the reports that it did build."""

    def __init__(self, message: str, run: Run | None = None) -> None:
        super().__init__(message)
        self.run = run


@dataclass(frozen=True)
class Request:
    settings: Settings
    regions: dict[str, Region]
    # Regions that cannot be read fail the run at its end, after the others are reported.
    region_errors: list[str]
    sources: SourceSelection
    training: Training
    recipe: Recipe
    # Whether it was started as an experiment, or differs from the settings.
    is_experiment: bool
    publish: bool
    # Whether new filings are scored with the published model, unless retraining is due.
    may_keep_model: bool = False

    @classmethod
    def check(
        cls,
        workspace: WorkspacePaths,
        region_names: Sequence[str],
        sources: Sequence[str],
        overrides: dict[str, Any] | None = None,
        publish: bool = False,
        is_unattended: bool = False,
        is_experiment: bool = False,
    ) -> Request:
        settings = load_settings(workspace)
        training = validate_model(Training, settings.training.model_dump() | (overrides or {}))
        recipe, training = _resolve_recipe(workspace, training)
        if publish and training.horizon == 0:
            raise InputError(
                "Horizon 0 is arithmetic and no forecast, so it cannot be published. "
                "Choose a horizon of 1 or more."
            )
        regions, region_errors = {}, []
        for name in dict.fromkeys(
            normalize_region_name(workspace, text) for text in region_names or [DEFAULT_REGION]
        ):
            try:
                regions[name] = load_region(workspace, name)
            except InputError as error:
                region_errors.append(str(error))
        if not regions:
            raise InputError("\n".join(region_errors))
        _, configured_training = _resolve_recipe(workspace, settings.training)
        is_experiment |= training != configured_training or training.horizon == 0
        publish |= not is_experiment
        selection = SourceSelection.check(workspace, sources, is_unattended=is_unattended)
        return cls(
            settings, regions, region_errors, selection, training, recipe, is_experiment, publish
        )

    @classmethod
    def from_settings(cls, workspace: WorkspacePaths, retrain: bool) -> Request:
        settings = load_settings(workspace)
        request = cls.check(workspace, settings.regions, settings.sources, is_unattended=True)
        return replace(request, may_keep_model=not retrain)


def _resolve_recipe(workspace: WorkspacePaths, training: Training) -> tuple[Recipe, Training]:
    """Return the recipe, and `training` with `rebalance="recipe"` replaced by the method."""
    recipe = resolve_recipe(training, workspace.recipes)
    return recipe, training.model_copy(update={"rebalance": recipe.rebalance})
