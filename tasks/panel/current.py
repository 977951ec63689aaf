"""The panel of the lake's current contents, or of the batches that an earlier run had."""

from pathlib import Path

from pulse990.schemas.errors import InputError
from pulse990.tasks.panel.provenance import Provenance
from pulse990.tasks.storage.catalog import BatchChecksums, Catalog, find_corrupt_batch_file
from pulse990.tasks.storage.stages import BuildPlan, plan_output
from pulse990.tasks.storage.workspace import WorkspacePaths


def get_current_panel(workspace: WorkspacePaths) -> Path:
    """Return the panel's directory, and build it if it is missing."""
    return plan_current_panel(workspace).execute().directory


def plan_current_panel(workspace: WorkspacePaths) -> BuildPlan:
    catalog = Catalog.load(workspace)
    if not catalog.total.filings_by_year:
        raise InputError(
            f"There are too few filings to learn from: the lake in {workspace.root} holds no "
            "usable Form 990 or 990-EZ. Add some with --source, or try `pulse990 demo`."
        )
    return plan_panel(workspace, catalog.get_batch_checksums())


def plan_panel(workspace: WorkspacePaths, batches: BatchChecksums) -> BuildPlan:
    def build(output_directory: Path) -> None:
        from pulse990.tasks.panel.build import build_panel

        catalog = Catalog.load(workspace)
        catalog.verify_checksums(workspace)
        for name in batches.keys() - catalog.batches:
            if path := find_corrupt_batch_file(workspace.locate_batch_file, name, batches[name]):
                raise InputError(f"That panel cannot be rebuilt: {path} is damaged or deleted.")
        build_panel(workspace, Provenance.for_panel(batches), output_directory)

    return plan_output(workspace, "panel", list(batches), build)
