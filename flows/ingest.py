"""The ingest flow, and the ingestion that every other flow begins with."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

from pulse990.flows.parameters import Columns, RequiredSources
from pulse990.flows.runtime.artifacts import NO_LABEL, ArtifactLabel, show_check_results
from pulse990.flows.runtime.cluster import map_task
from pulse990.flows.runtime.decorator import define_flow
from pulse990.flows.runtime.flow_context import record_run
from pulse990.flows.runtime.notifications import notify
from pulse990.flows.runtime.run_context import RunContext
from pulse990.schemas.errors import InputError, SourceUnavailableError
from pulse990.tasks.execution.progress import log
from pulse990.tasks.ingest import task as ingest_stage
from pulse990.tasks.ingest.read_ahead import ReadAhead
from pulse990.tasks.ingest.repair import find_sources_to_repair
from pulse990.tasks.ingest.staging import StagedBatch
from pulse990.tasks.ingest.task import validate
from pulse990.tasks.runs.record import Run
from pulse990.tasks.sources.downloads import prefetch_downloads
from pulse990.tasks.sources.local import Source, find_outdated_sources, is_current
from pulse990.tasks.sources.names import redact_url
from pulse990.tasks.sources.remote import Remote
from pulse990.tasks.sources.selection import SourceSelection
from pulse990.tasks.sources.task import find_remote
from pulse990.tasks.storage.access import push_mirror
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.settings import load_settings


@define_flow
def ingest(context: RunContext, sources: RequiredSources, columns: Columns = []) -> Run:  # noqa: B006
    """Read sources into the lake, without training."""
    workspace = context.workspace
    with record_run(workspace) as run:
        ingest_sources(context, run, SourceSelection.check(workspace, sources, columns))
    return run


def ingest_sources(
    context: RunContext, run: Run, selection: SourceSelection, label: ArtifactLabel = NO_LABEL
) -> None:
    """Read new and changed sources. A rejected one fails the run, after the others are read."""
    with run.measure("ingest") as measurement:
        _read_sources(context, run, selection, label)
        measurement.row_count = Catalog.load(context.workspace).total.filing_count


def _read_sources(
    context: RunContext, run: Run, selection: SourceSelection, label: ArtifactLabel
) -> None:
    workspace = context.workspace
    catalog = Catalog.load(workspace)
    catalog.clear_stale_rejections(workspace)
    errors: list[InputError] = []
    local_sources = {
        source.location: source for source in find_outdated_sources(workspace, catalog)
    }
    local_sources |= {source.location: selection.with_columns(source) for source in selection.local}
    remotes_by_name = _find_remotes(context, selection, errors)
    remotes = {
        remote.source.location: remote for group in remotes_by_name.values() for remote in group
    }

    available_sources = local_sources | {
        location: remote.source for location, remote in remotes.items()
    }
    for source in find_sources_to_repair(workspace, catalog, available_sources):
        if source.location not in remotes:
            local_sources[source.location] = source

    unread_sources = [
        source for source in local_sources.values() if not is_current(source, catalog)
    ]
    unread_remotes = [
        remote for remote in remotes.values() if not is_current(remote.source, catalog)
    ]
    for staged in chain(
        _stage_local_sources(context, unread_sources),
        _download_and_stage(context, unread_remotes),
    ):
        try:
            if isinstance(staged, Exception):
                raise staged
            assert staged
            validate(workspace, staged)
        except InputError as error:
            errors.append(error)
        push_mirror(workspace)

    catalog = Catalog.load(workspace)
    run.checksums = {
        location: record.checksum
        for location, record in catalog.sources.items()
        if not record.rejection_reason
    }
    show_check_results(catalog, label)
    outages = [
        str(e) for e in errors if selection.is_unattended and isinstance(e, SourceUnavailableError)
    ]
    failures = [message for error in errors if (message := str(error)) not in outages]
    if not selection.is_unattended:
        locations = selection.local_locations | {
            name: [remote.source.location for remote in group]
            for name, group in remotes_by_name.items()
        }
        for message in _describe_unreadable_sources(catalog, locations):
            if message not in failures:
                failures.append(message)
    run.warnings = [f"{outage} Going on with what the lake holds." for outage in outages]
    if outages:
        notify(workspace, "pulse990: a source is unreachable", "\n".join(run.warnings))
    run.warnings += [
        f"Left out until it changes: {record.rejection_reason}"
        for location, record in catalog.sources.items()
        if record.rejection_reason
        and record.rejection_reason not in failures
        and location in available_sources
    ]
    for warning in run.warnings:
        log.warning("%s", warning)
    if failures:
        raise InputError("\n".join(failures))
    catalog.verify_checksums(workspace)


def _describe_unreadable_sources(
    catalog: Catalog, locations: dict[str, list[str]]
) -> Iterator[str]:
    """Yield the errors of each requested source all of whose files were rejected, in any run."""
    rejection_reasons = {
        key: record.rejection_reason
        for key, record in catalog.sources.items()
        if record.rejection_reason
    }
    for name, file_locations in locations.items():
        if file_locations and all(location in rejection_reasons for location in file_locations):
            if len(file_locations) > 1:
                yield f"None of the {len(file_locations):,} files in {name} could be read."
            yield from (rejection_reasons[location] for location in file_locations)


def _find_remotes(
    context: RunContext, selection: SourceSelection, errors: list[InputError]
) -> dict[str, list[Remote]]:
    """Return the files of each remote source, by its redacted name."""
    remotes: dict[str, list[Remote]] = {}
    for redacted_name in selection.remote:
        name = context.secret_urls.get(redacted_name, redacted_name)
        try:
            remotes[redact_url(name)] = [
                replace(remote, source=selection.with_columns(remote.source))
                for remote in find_remote(context.workspace, name, redact_url(name))
            ]
        except InputError as error:
            errors.append(error)
    return remotes


def _stage_local_sources(
    context: RunContext, sources: list[Source]
) -> Iterator[StagedBatch | Exception | None]:
    if context.get_cluster_address():
        yield from map_task(context, ingest_stage.ingest, [(source,) for source in sources])
        return
    read_ahead = ReadAhead(context.workspace, sources)
    for source in sources:
        if source.location in read_ahead.locations:
            yield from map_task(context, ingest_stage.collect_staged, [(source, read_ahead)])
        else:
            yield from map_task(context, ingest_stage.ingest, [(source,)])


def _download_and_stage(
    context: RunContext, remotes: list[Remote]
) -> Iterator[StagedBatch | Exception | None]:
    workspace = context.workspace
    if context.get_cluster_address():
        yield from map_task(
            context, ingest_stage.fetch_and_ingest, [(r.source, r.url) for r in remotes]
        )
        return
    with closing(
        prefetch_downloads(workspace, remotes, load_settings(workspace).keep_downloads)
    ) as downloads:
        for source, download in downloads:
            try:
                download.result()
                yield from map_task(context, ingest_stage.ingest, [(source,)])
            except InputError as error:
                yield error
