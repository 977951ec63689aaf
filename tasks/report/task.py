"""The report stage's Prefect task."""

from pathlib import Path

from pulse990.schemas.region import Region
from pulse990.tasks.execution.decorator import define_planned_task
from pulse990.tasks.execution.progress import log
from pulse990.tasks.report.summary import Summary, TrainingOutputs
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.checksums import find_corrupt_file
from pulse990.tasks.storage.outputs import compute_fingerprint
from pulse990.tasks.storage.stages import (
    BuildPlan,
    OutputRef,
    compute_stage_fingerprint,
)
from pulse990.tasks.storage.workspace import WorkspacePaths


@define_planned_task("report {name}")
def report(
    workspace: WorkspacePaths,
    outputs: TrainingOutputs,
    name: str,
    region: Region,
    is_published: bool,
    previous: OutputRef | None,
) -> BuildPlan:
    """Plan the report of the region `name`. Its changes are relative to the report `previous`."""
    sources = {
        location: (record.batch_names, record.rejection_reason)
        for location, record in Catalog.load(workspace).sources.items()
    }
    input_fingerprint = compute_stage_fingerprint(
        "reports",
        [outputs.evaluation, outputs.model, outputs.training, region, sources, is_published],
    )
    corrupt_path = find_corrupt_file(previous.directory) if previous else None
    if corrupt_path:
        previous = None

    def build(output_directory: Path) -> None:
        from pulse990.tasks.report.build import build_report

        if corrupt_path:
            log.warning("%s is damaged, so the history of changes starts again.", corrupt_path)
        log.info("Writing the report for %s", name)
        previous_directory = previous.directory if previous else None
        build_report(
            workspace,
            outputs,
            name,
            region,
            input_fingerprint,
            is_published,
            previous_directory,
            output_directory,
        )

    if previous and Summary.load(previous.directory).input_fingerprint == input_fingerprint:
        return BuildPlan(previous, build)
    fingerprint = compute_fingerprint(input_fingerprint, previous)
    return BuildPlan(OutputRef(workspace, "reports", fingerprint, name), build)
