"""The comparison's Prefect tasks."""

from pathlib import Path

from pulse990.schemas.region import Region
from pulse990.tasks.compare.candidates import Candidate
from pulse990.tasks.execution.decorator import define_planned_task
from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.stages import BuildPlan, OutputRef, plan_output
from pulse990.tasks.storage.workspace import WorkspacePaths


@define_planned_task("compare {candidate.name}")
def cross_validate_candidate(
    workspace: WorkspacePaths, features: OutputRef, horizon: int, candidate: Candidate, seed: int
) -> BuildPlan:
    def build(output_directory: Path) -> None:
        from pulse990.tasks.compare.cross_validation import cross_validate

        log.info("Running %s%s", candidate.name, ", epoch by epoch" if candidate.epochs else "")
        cross_validate(features.directory, horizon, candidate, seed, output_directory)

    return plan_output(workspace, "heats", [features, candidate, seed], build)


@define_planned_task("leaderboard {region.title}")
def rank_candidates(
    workspace: WorkspacePaths, panel: OutputRef, cross_validations: list[OutputRef], region: Region
) -> BuildPlan:
    def build(output_directory: Path) -> None:
        from pulse990.tasks.compare.leaderboard import build_leaderboard

        directories = [output.directory for output in cross_validations]
        build_leaderboard(panel.directory, directories, region, output_directory)

    return plan_output(workspace, "leaderboards", [panel, cross_validations, region], build)
