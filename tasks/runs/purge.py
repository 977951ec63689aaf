"""Finds and deletes the files that still contain rows of forgotten sources."""

import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.runs.pruning import prune_runs
from pulse990.tasks.runs.record import Run, list_runs, load_published_run_ids
from pulse990.tasks.sources.remote import get_download_path
from pulse990.tasks.storage.catalog import Catalog, is_within
from pulse990.tasks.storage.lake import list_replaced_batches
from pulse990.tasks.storage.outputs import write_json
from pulse990.tasks.storage.stages import OUTPUT_STAGES
from pulse990.tasks.storage.workspace import WorkspacePaths

# The tables of Prefect's database that can quote a filing. Flow runs, deployments and blocks stay.
_PREFECT_TABLES = ("artifact_collection", "artifact", "log", "event_resources", "events")


def describe_remnants(workspace: WorkspacePaths, locations: Sequence[str]) -> Iterator[str]:
    """Yield a line for each store that `purge_forgotten` would delete from."""
    catalog = Catalog.load(workspace)
    if paths := _find_replaced_files(workspace, catalog, locations):
        yield f"replaced batches, in {paths[0].parent.parent}"
    if any(workspace.get_stage_directory(stage).exists() for stage in OUTPUT_STAGES):
        yield f"panels, features and models, in {workspace.lake}"
    if runs := _find_affected_runs(workspace, catalog, locations):
        yield f"the records and results of {format_count(len(runs), 'run')}, in {workspace.results}"
    if _find_downloads(workspace, locations):
        yield f"downloads, in {workspace.downloads}"
    if (database_path := _get_database_path(workspace)).exists():
        yield f"Prefect's artifacts and logs, in {database_path}"


def purge_forgotten(workspace: WorkspacePaths, locations: Sequence[str]) -> list[str]:
    """Delete what was made from the sources at `locations`, and return a report's lines."""
    catalog = Catalog.load(workspace)
    lines = [f"Purged {remnant}." for remnant in describe_remnants(workspace, locations)]
    if unpublished := _delete_runs(workspace, _find_affected_runs(workspace, catalog, locations)):
        lines.append(f"Nothing is published for {', '.join(unpublished)} until the next run.")
    for directory in _find_downloads(workspace, locations):
        shutil.rmtree(directory)
    _clear_prefect_database(_get_database_path(workspace))
    for path in _find_replaced_files(workspace, catalog, locations):
        path.unlink()
    # Last, so that an interrupted purge can be repeated.
    for location in locations:
        catalog.forgotten.pop(location, None)
    catalog.commit(workspace)
    if _get_database_path(workspace).exists():
        lines.append("Prefect's list of flow runs keeps the source's path, but none of its rows.")
    if workspace.forecast_log.exists():
        lines.append(
            "The track record keeps EINs and published probabilities, but no name or filed figure: "
            f"delete {workspace.forecast_log} to remove them."
        )
    lines.append("Delete by hand, if you have them: the source itself, exports and backups.")
    if os.environ.get("PREFECT_API_URL") or any("DATABASE_CONNECTION_URL" in n for n in os.environ):
        lines.append("Your own Prefect server keeps its artifacts and logs: delete its flow runs.")
    if workspace.lake_location:
        lines.append(
            "Other homes and workers that use this lake keep their mirrors/, downloads/ and "
            "prefect/ directories, and a versioned bucket its old objects: delete those there."
        )
    return lines


def _list_aliases(catalog: Catalog, locations: Sequence[str]) -> list[str]:
    records = [catalog.forgotten[name] for name in locations if name in catalog.forgotten]
    return [*locations, *(name for record in records for name in record.former_locations)]


def _find_replaced_files(
    workspace: WorkspacePaths, catalog: Catalog, locations: Sequence[str]
) -> list[Path]:
    """Return the files of the replaced batches, except earlier versions of the lake's sources."""
    aliases = _list_aliases(catalog, locations)
    current = [
        name
        for location, record in catalog.sources.items()
        for name in (location, *record.former_locations)
    ]

    def is_unrelated(source: str) -> bool:
        is_forgotten = any(is_within(source, alias) for alias in aliases)
        return not is_forgotten and any(is_within(source, location) for location in current)

    return [
        path
        for paths, sources in list_replaced_batches(workspace)
        if not sources or not all(map(is_unrelated, sources))
        for path in paths
    ]


def _find_affected_runs(
    workspace: WorkspacePaths, catalog: Catalog, locations: Sequence[str]
) -> list[Run]:
    """Return the first run that had one of the sources and all later ones, or else every run.

    A later report compares itself with the one before, and so can name a forgotten organization.
    """
    aliases, runs = set(_list_aliases(catalog, locations)), list_runs(workspace)
    for index, run in reversed(list(enumerate(runs))):
        if any(is_within(a, b) or is_within(b, a) for a in aliases for b in run.checksums):
            return runs[: index + 1]
    return runs


def _delete_runs(workspace: WorkspacePaths, runs: Sequence[Run]) -> list[str]:
    """Delete `runs` and every output that no other run uses. Return the unpublished regions."""
    run_ids, published = {run.id for run in runs}, load_published_run_ids(workspace)
    unpublished = [region for region, run_id in published.items() if run_id in run_ids]
    if unpublished:
        write_json(
            workspace.published,
            {region: published[region] for region in published if region not in unpublished},
        )
    for run in runs:
        workspace.get_run_record_path(run.id).unlink()
    prune_runs(workspace, keep_count=len(list_runs(workspace)))
    return unpublished


def _find_downloads(workspace: WorkspacePaths, locations: Sequence[str]) -> list[Path]:
    directories = (get_download_path(workspace, location, "", "").parent for location in locations)
    return [directory for directory in directories if directory.exists()]


def _get_database_path(workspace: WorkspacePaths) -> Path:
    return workspace.prefect / "prefect.db"


def _clear_prefect_database(path: Path) -> None:
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path, timeout=30, autocommit=True)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            for table in filter(tables.__contains__, _PREFECT_TABLES):
                connection.execute(f"DELETE FROM {table}")
            # Deleted rows stay in free pages and in the write-ahead log until these rewrite them.
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("database is locked")
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot clear {path}: {error}. Stop `pulse990 serve`, and repeat this command."
        ) from None
