"""The evaluate stage's Prefect task."""

from pathlib import Path

from pulse990.tasks.execution.decorator import define_planned_task
from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.stages import BuildPlan, OutputRef, plan_output
from pulse990.tasks.storage.workspace import WorkspacePaths


@define_planned_task("evaluate")
def evaluate(workspace: WorkspacePaths, folds: OutputRef, fits: list[OutputRef]) -> BuildPlan:
    def build(output_directory: Path) -> None:
        from pulse990.tasks.evaluate.build import build_evaluation

        log.info("Evaluating the backtest")
        build_evaluation(folds.directory, [fit.directory for fit in fits], output_directory)

    return plan_output(workspace, "evaluations", [folds, fits], build)
