"""Registers a deployment without undoing what the user changed in the Prefect UI."""

from typing import Any

from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner

_USER_FIELDS = {"schedules", "tags", "job_variables", "concurrency_limit", "concurrency_options"}


async def register_deployment(runner: Runner, deployment: RunnerDeployment) -> None:
    async with get_client() as client:
        try:
            existing = await client.read_deployment_by_name(deployment.full_name)
        except ObjectNotFound:
            await runner.aadd_deployment(deployment)
            return
        update = deployment.model_copy(
            update={
                "schedules": None,
                "paused": existing.paused,
                "parameters": _get_valid_parameters(existing, deployment) | deployment.parameters,
            }
        )
        # Prefect sends only the fields that are set, and a list of schedules replaces them all.
        update.model_fields_set.difference_update(_USER_FIELDS)
        await runner.aadd_deployment(update)
        await _update_own_schedules(client, existing, deployment.schedules or [])


def _get_valid_parameters(
    existing: DeploymentResponse, deployment: RunnerDeployment
) -> dict[str, Any]:
    """Return the existing default parameters, except any that names a choice no longer offered."""
    fields, parameters = deployment._parameter_openapi_schema.properties, {}
    for name, value in existing.parameters.items():
        if field := fields.get(name):
            choices = field.get("items", field).get("enum")
            values = value if isinstance(value, list) else [value]
            if choices is None or all(item in choices for item in values):
                parameters[name] = value
    return parameters


async def _update_own_schedules(
    client: PrefectClient, existing: DeploymentResponse, schedules: list[Any]
) -> None:
    by_slug = {schedule.slug: schedule for schedule in existing.schedules}
    for expected in schedules:
        if not (actual := by_slug.get(expected.slug)):
            await client.create_deployment_schedules(existing.id, [expected])
        elif actual.schedule != expected.schedule:
            await client.update_deployment_schedule(
                existing.id, actual.id, schedule=expected.schedule
            )
