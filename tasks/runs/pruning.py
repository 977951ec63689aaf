"""Removes old runs and the outputs that only they used. Filings are never removed."""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from pulse990.tasks.runs.forecast_log import log_published_forecasts
from pulse990.tasks.runs.record import Run, list_runs, load_published_run_ids
from pulse990.tasks.storage.stages import OUTPUT_STAGES
from pulse990.tasks.storage.workspace import WorkspacePaths


def prune_runs(workspace: WorkspacePaths, keep_count: int) -> None:
    # First, because it reads the reports.
    log_published_forecasts(workspace)
    runs = list_runs(workspace)
    published_ids = set(load_published_run_ids(workspace).values())
    complete_runs = [
        run for index, run in enumerate(runs) if index < keep_count or run.id in published_ids
    ]
    # The last published run of each region and month, of which only the reports are kept.
    monthly_runs = {
        (region, f"{run.started:%Y-%m}"): run
        for run in reversed(runs)
        if run.published
        for region in run.regions
    }
    kept_runs = {run.id: run for run in (*complete_runs, *monthly_runs.values())}
    for run in runs:
        if run.id not in kept_runs:
            workspace.get_run_record_path(run.id).unlink()

    used_directories = {
        run.get_region_directory(workspace, region)
        for run in kept_runs.values()
        for region in run.regions
    }
    used_directories |= set(_list_used_outputs(workspace, complete_runs, published_ids))
    outputs = [*workspace.reports.glob("*/*")]
    outputs += [directory for stage in OUTPUT_STAGES for directory in workspace.list_outputs(stage)]
    # Storage format 1 kept the models in the lake.
    outputs += [
        path
        for path in workspace.lake.glob("models/*")
        if workspace.get_stage_directory("models") / path.name not in used_directories
    ]
    _remove_directories(
        workspace,
        (
            directory
            for directory in outputs
            if directory.is_dir() and directory not in used_directories
        ),
    )
    # The temporary files of `write_atomically` that a killed run left.
    for directory in (workspace.lake, workspace.results, workspace.runs):
        for temporary_path in directory.glob(".????????-*"):
            temporary_path.unlink()


def _list_used_outputs(
    workspace: WorkspacePaths, runs: list[Run], published_ids: set[str]
) -> Iterator[Path]:
    """Yield the outputs of `runs`, newest first, except the large tables of a superseded panel."""
    runs_with_panel = [run for run in runs if "panel" in run.stages]
    current_panels = [
        run.stages["panel"]
        for index, run in enumerate(runs_with_panel)
        if index == 0 or run.id in published_ids or not run.batches
    ]
    for run in runs:
        # A kept model's directory holds only a copy of it, with that panel's forecasts.
        derived_stages = ["panel", "features", *(["models"] if run.kept_model else [])]
        for stage, names in run.stages.items():
            if stage not in derived_stages or run.stages["panel"] in current_panels:
                yield from (workspace.get_stage_directory(stage) / name for name in names)


def _remove_directories(workspace: WorkspacePaths, directories: Iterable[Path]) -> None:
    workspace.scratch.mkdir(exist_ok=True)
    for directory in directories:
        # Renamed first, so that an interruption leaves no partly deleted output.
        directory.rename(workspace.scratch / uuid.uuid4().hex)
    shutil.rmtree(workspace.scratch, ignore_errors=True)
