"""The Prefect task that builds the panel."""

from pulse990.tasks.execution.decorator import define_planned_task
from pulse990.tasks.panel.current import plan_current_panel
from pulse990.tasks.storage.stages import BuildPlan
from pulse990.tasks.storage.workspace import WorkspacePaths


@define_planned_task("panel")
def build_panel(workspace: WorkspacePaths) -> BuildPlan:
    return plan_current_panel(workspace)
