"""Turns deployments/prefect.yaml into deployments whose forms offer the workspace's options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect.deployments.runner import RunnerDeployment
from prefect.flows import load_flow_from_entrypoint
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from prefect.utilities.templating import apply_values
from ruamel.yaml import YAML

from pulse990 import deployments
from pulse990.schemas.recipe import list_recipe_names
from pulse990.schemas.settings import Settings
from pulse990.tasks.compare.candidates import BASELINES
from pulse990.tasks.regions.registry import get_region_labels
from pulse990.tasks.storage.settings import load_settings
from pulse990.tasks.storage.workspace import WorkspacePaths

DEFINITIONS_PATH = Path(deployments.__file__).with_name("prefect.yaml")


@dataclass(frozen=True)
class DeploymentOptions:
    """All that the deployments depend on. They are registered again when it changes."""

    settings: Settings
    region_labels: dict[str, str]
    models: list[str]

    @classmethod
    def load(cls, workspace: WorkspacePaths, settings: Settings) -> DeploymentOptions:
        return cls(settings, get_region_labels(workspace), list_recipe_names(workspace.recipes))


def get_schedule_settings() -> dict[str, str]:
    """The build step of prefect.yaml."""
    return load_settings(WorkspacePaths.locate()).model_dump(include={"schedule", "timezone"})


def build_deployments(options: DeploymentOptions, pool_name: str | None) -> list[RunnerDeployment]:
    entries = YAML(typ="safe").load(DEFINITIONS_PATH)["deployments"]
    values = {"settings": options.settings.model_dump()}
    return [_build_deployment(apply_values(entry, values), options, pool_name) for entry in entries]


def _build_deployment(
    entry: dict[str, Any], options: DeploymentOptions, pool_name: str | None
) -> RunnerDeployment:
    schedules = [
        Cron(schedule["cron"], timezone=schedule["timezone"], slug=schedule["slug"])
        for schedule in entry.get("schedules", [])
    ]
    deployment = RunnerDeployment.from_flow(
        load_flow_from_entrypoint(entry["entrypoint"]),
        entry["name"],
        schedules=schedules or None,
        work_pool_name=pool_name,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    # Prefect builds the form from type hints, which cannot know a workspace's regions and recipes.
    fields = deployment._parameter_openapi_schema.properties
    enum_values = {name: list(options.region_labels) for name in ("region", "regions")}
    enum_values |= {"model": options.models, "models": [*options.models, *BASELINES]}
    for name, field in fields.items():
        field["title"] = name.capitalize()
        if name in enum_values:
            field.get("items", field)["enum"] = enum_values[name]
        if name in ("region", "regions"):
            # The picker shows and searches these in place of the values.
            field.get("items", field)["x-enum-varnames"] = list(options.region_labels.values())
    deployment.parameters = {
        name: value for name, value in options.settings.training if name in fields
    }
    return deployment
