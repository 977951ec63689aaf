"""The append-only log of published forecasts: one file for each published report, never pruned."""

from collections.abc import Iterator
from pathlib import Path

from pulse990.tasks.runs.record import Run, list_runs
from pulse990.tasks.storage.checksums import find_corrupt_file
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path


def find_unlogged_reports(
    workspace: WorkspacePaths, region: str | None = None
) -> Iterator[tuple[Run, str, Path]]:
    """Yield the run that first published each report, the region, and the path of its log."""
    seen_paths = set()
    for run in reversed(list_runs(workspace)):
        for name, fingerprint in run.regions.items() if run.published else ():
            if region not in (None, name):
                continue
            path = get_table_path(workspace.forecast_log / name, fingerprint)
            if path in seen_paths or path.exists():
                continue
            seen_paths.add(path)
            if not find_corrupt_file(run.get_region_directory(workspace, name), "*.parquet"):
                yield run, name, path


def log_published_forecasts(workspace: WorkspacePaths) -> None:
    """Append every published report that is not in the log yet, those of earlier releases too."""
    for run, region, path in find_unlogged_reports(workspace):
        # It loads pandas, which a run with no new report does not need.
        from pulse990.tasks.runs.logged_forecasts import write_new_forecasts

        write_new_forecasts(workspace, run, region, path)
