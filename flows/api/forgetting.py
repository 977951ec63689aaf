"""Removes a source from the lake and, on request, everything derived from it."""

from dataclasses import dataclass

from pulse990.flows.api.status import LakeSummary, summarize_lake
from pulse990.tasks.ingest.forget import find_copies, forget_source
from pulse990.tasks.report.index import write_index
from pulse990.tasks.runs.purge import describe_remnants, purge_forgotten
from pulse990.tasks.sources.selection import resolve_source_path
from pulse990.tasks.storage.access import open_write_session
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.workspace import WorkspacePaths


@dataclass(frozen=True)
class ForgetResult:
    locations: list[str]
    # Other sources with the same content, whose rows are still in the lake.
    copy_locations: list[str]
    lake: LakeSummary
    # With `purge`, what was deleted; otherwise where the rows can remain.
    details: list[str]


def remove_source(workspace: WorkspacePaths, source: str, purge: bool) -> ForgetResult:
    with open_write_session(workspace):
        locations = forget_source(workspace, resolve_source_path(source), allow_forgotten=purge)
        copy_locations = find_copies(Catalog.load(workspace), locations)
        details = list((purge_forgotten if purge else describe_remnants)(workspace, locations))
        if purge and workspace.index.exists():
            write_index(workspace)
        return ForgetResult(locations, copy_locations, summarize_lake(workspace), details)
