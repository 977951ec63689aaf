"""Selects the run whose results a command reads for a region."""

from collections.abc import Collection

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import log
from pulse990.tasks.regions.registry import DEFAULT_REGION, load_region, normalize_region_name
from pulse990.tasks.runs.record import Run, list_runs, load_published_run_ids, load_run
from pulse990.tasks.storage.workspace import WorkspacePaths


def resolve_region_name(
    workspace: WorkspacePaths, region: str | None, choices: Collection[str] | None = None
) -> str:
    """Normalize `region`. It defaults to DEFAULT_REGION, or else to the only one of `choices`.

    `choices` defaults to the published regions.
    """
    if region:
        return normalize_region_name(workspace, region)
    choices = load_published_run_ids(workspace) if choices is None else choices
    if not choices or DEFAULT_REGION in choices:
        return DEFAULT_REGION
    if len(choices) > 1:
        raise InputError(
            f"Several regions have results: {', '.join(choices)}. Name one (for `export`, with "
            "--region)."
        )
    (region,) = choices
    log.info("Using %s, the only region with results", region)
    return region


def find_region_run(
    workspace: WorkspacePaths, region: str | None, run_id: str | None = None
) -> tuple[Run, str]:
    """Return the run `run_id`, or else the region's published run, and the region's name."""
    run_ids = (
        dict.fromkeys(load_run(workspace, run_id).regions, run_id)
        if run_id
        else load_published_run_ids(workspace)
    )
    region = resolve_region_name(workspace, region, run_ids)
    if region in run_ids:
        return load_run(workspace, run_ids[region]), region
    # Raises for an unknown name.
    load_region(workspace, region)
    choices = f" The regions with results are: {', '.join(run_ids)}." if run_ids else ""
    if run_id:
        raise InputError(f"Run {run_id} has no results for {region}.{choices}")
    unpublished = next((run.id for run in list_runs(workspace) if region in run.regions), None)
    remedy = f"start with `pulse990 run {region}`"
    remedy += f", or export with --run {unpublished}" if unpublished else ""
    raise InputError(f"No run is published for {region} in {workspace.root}: {remedy}.{choices}")
