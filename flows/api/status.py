"""Describes a workspace: its lake, its runs and its schedule."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pulse990.schemas.errors import InputError
from pulse990.schemas.settings import Settings
from pulse990.tasks.regions.registry import load_region, normalize_region_name
from pulse990.tasks.runs.record import (
    Run,
    get_published_directory,
    list_runs,
    load_published_run_ids,
)
from pulse990.tasks.sources.local import require_existing_path
from pulse990.tasks.sources.names import is_remote
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.locks import is_locked
from pulse990.tasks.storage.settings import load_settings
from pulse990.tasks.storage.workspace import REPORT, WorkspacePaths


@dataclass(frozen=True)
class LakeSummary:
    description: str
    source_count: int
    # Usable filings only.
    filing_counts_by_year: dict[int, int]
    has_simulated_filings: bool
    # One message for each source that was rejected as a whole.
    rejection_reasons: list[str]


@dataclass(frozen=True)
class Status:
    lake: LakeSummary
    # Newest first.
    runs: list[Run]
    # The published report of each region.
    report_paths: dict[str, Path]


@dataclass(frozen=True)
class Schedule:
    next_run_time: datetime
    is_serving: bool
    settings: Settings
    settings_path: Path
    # The errors with which the next nightly run would fail.
    errors: list[str]


def summarize_lake(workspace: WorkspacePaths) -> LakeSummary:
    catalog = Catalog.load(workspace)
    total = catalog.total
    return LakeSummary(
        total.describe(),
        len(catalog.sources),
        total.filings_by_year,
        bool(total.simulated_count),
        [record.rejection_reason for record in catalog.sources.values() if record.rejection_reason],
    )


def get_status(workspace: WorkspacePaths) -> Status:
    runs = list_runs(workspace)
    for index, run in enumerate(runs):
        if run.state == "running" and (index > 0 or not is_locked(workspace.lock)):
            run.state = "crashed"
    report_paths = {
        region: directory / REPORT
        for region in load_published_run_ids(workspace)
        if (directory := get_published_directory(workspace, region))
    }
    return Status(summarize_lake(workspace), runs, report_paths)


def get_schedule(workspace: WorkspacePaths) -> Schedule:
    settings = load_settings(workspace)
    return Schedule(
        settings.get_next_run_time(),
        is_locked(workspace.serve_lock),
        settings,
        workspace.settings,
        list(_find_settings_errors(workspace, settings)),
    )


def _find_settings_errors(workspace: WorkspacePaths, settings: Settings) -> Iterator[str]:
    def check_region(name: str) -> None:
        load_region(workspace, normalize_region_name(workspace, name))

    def check_source(name: str) -> None:
        if not is_remote(name):
            require_existing_path(workspace, name)

    for check, names in ((check_region, settings.regions), (check_source, settings.sources)):
        for name in names:
            try:
                check(name)
            except InputError as error:
                yield str(error)
