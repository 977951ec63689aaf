"""The ingest stage's Prefect tasks."""

from dataclasses import replace
from importlib import import_module

from pulse990.tasks.execution.decorator import define_task
from pulse990.tasks.ingest.read_ahead import ReadAhead
from pulse990.tasks.ingest.staging import StagedBatch, stage_source
from pulse990.tasks.sources.local import Source, is_accessible
from pulse990.tasks.storage.workspace import WorkspacePaths


@define_task("ingest {source.name}")
def ingest(workspace: WorkspacePaths, source: Source) -> StagedBatch | None:
    """Return None on a worker that cannot access the file, which the flow run then reads."""
    if workspace.is_worker:
        return stage_source(workspace, source) if is_accessible(source) else None
    return stage_source(workspace, source, on_read_start=_import_validation)


@define_task("ingest {source.name}")
def collect_staged(workspace: WorkspacePaths, source: Source, read_ahead: ReadAhead) -> StagedBatch:
    """Wait for `source`, which must be the next one of `read_ahead`."""
    _import_validation()
    return read_ahead.stage(source)


@define_task("ingest {source.name}")
def fetch_and_ingest(workspace: WorkspacePaths, source: Source, url: str) -> StagedBatch:
    """Download `url` and stage it, on a Dask worker."""
    from pulse990.tasks.sources.discovery import refresh_remote
    from pulse990.tasks.sources.downloads import prefetch_downloads

    remote = refresh_remote(workspace, source, url)
    for downloaded, download in prefetch_downloads(workspace, [remote], keep=False):
        download.result()
        staged = stage_source(
            workspace, replace(downloaded, is_explicit=source.is_explicit, columns=source.columns)
        )
    return staged


@define_task("validate {staged.source.name}")
def validate(workspace: WorkspacePaths, staged: StagedBatch) -> None:
    from pulse990.tasks.ingest.commit import commit_batch

    commit_batch(workspace, staged)


def _import_validation() -> None:
    """Great Expectations takes seconds to import, which overlaps with the workers' reading."""
    import_module("pulse990.tasks.validate.suite")
