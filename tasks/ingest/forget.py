"""Removes a source from the lake."""

from collections.abc import Iterable
from pathlib import Path, PurePath

from pulse990.schemas.errors import InputError, suggest_closest
from pulse990.tasks.sources.local import (
    Source,
    find_joined_location,
    rebase_source,
    resolve_local_path,
)
from pulse990.tasks.sources.names import Collection, redact_url
from pulse990.tasks.storage.catalog import Catalog, SourceRecord, is_within
from pulse990.tasks.storage.outputs import create_temporary_directory
from pulse990.tasks.storage.workspace import WorkspacePaths


def forget_source(workspace: WorkspacePaths, name: str, allow_forgotten: bool = False) -> list[str]:
    """Forget a file, all under a directory or prefix, or a named source. Return their locations.

    With `allow_forgotten`, those that were forgotten earlier are returned too.
    """
    catalog = Catalog.load(workspace)
    collection = Collection.parse(name)
    if collection and collection.years:
        raise InputError(f"Forget all of {collection.name}, or one of its files by its URL.")
    target = (
        redact_url(name).rstrip("/") if "://" in name else str(resolve_local_path(workspace, name))
    )

    if "://" not in name and not collection:
        # One of NCCS's tables stands for all that it is joined with.
        target = find_joined_location(Path(target)) or target

    def is_selected(location: str, record: SourceRecord) -> bool:
        if collection:
            return (record.collection or "").startswith(collection.name)
        # `name` may be a URL whose query is already redacted.
        return location == name or is_within(location, target)

    records = {key: record for key, record in catalog.sources.items() if is_selected(key, record)}
    for location in records:
        del catalog.sources[location]
    _commit_forgotten(workspace, catalog, records)
    if not collection and (returns := _forget_xml_files(workspace, catalog, target)):
        records |= returns
        _commit_forgotten(workspace, catalog := Catalog.load(workspace), returns)
    already_forgotten = [
        key for key, record in catalog.forgotten.items() if is_selected(key, record)
    ]
    if records or (allow_forgotten and already_forgotten):
        return already_forgotten if allow_forgotten else list(records)
    if allow_forgotten and _is_in_replaced_batch(workspace, target):
        return [target]
    same_name = [key for key in catalog.sources if PurePath(key).name == PurePath(target).name]
    hint = (
        f" Did you mean {same_name[0]}?" if same_name else suggest_closest(target, catalog.sources)
    )
    if already_forgotten:
        hint = " It is already forgotten; add --purge to delete what was made from its rows."
    raise InputError(f"The lake holds nothing from {name}.{hint}")


def find_copies(catalog: Catalog, forgotten: Iterable[str]) -> list[str]:
    """Return the sources of the lake that have the content of a forgotten one."""
    checksums = {
        catalog.forgotten[key].batch_checksum for key in forgotten if key in catalog.forgotten
    }
    return [
        location
        for location, record in catalog.sources.items()
        if record.batch_checksum and record.batch_checksum in checksums
    ]


def _commit_forgotten(
    workspace: WorkspacePaths, catalog: Catalog, records: dict[str, SourceRecord]
) -> None:
    if records:
        catalog.forgotten |= records
        catalog.commit(workspace)


def _is_in_replaced_batch(workspace: WorkspacePaths, target: str) -> bool:
    """Find a source that version 0.1 forgot, which left no record of it."""
    from pulse990.tasks.storage.lake import list_replaced_batches

    return any(
        is_within(source, target)
        for _, sources in list_replaced_batches(workspace)
        for source in sources
    )


def _forget_xml_files(
    workspace: WorkspacePaths, catalog: Catalog, target: str
) -> dict[str, SourceRecord]:
    """Remove XML files from their directory's batch, by committing an empty reading of them."""
    forgotten: dict[str, SourceRecord] = {}
    for location, record in catalog.sources.items():
        if not record.batch or not is_within(target, location) or record.size is not None:
            continue
        from pulse990.tasks.ingest.commit import commit_batch
        from pulse990.tasks.ingest.staging import StagedBatch
        from pulse990.tasks.readers.rows import write_rows
        from pulse990.tasks.storage.lake import list_row_sources

        stored_names = {
            rebase_source(name, location, record): name
            for name in list_row_sources(workspace, record.batch)
        }
        if files := [file for file in stored_names if is_within(file, target)]:
            write_rows([], directory := create_temporary_directory(workspace))
            source = Source(location, "", directory, dict.fromkeys(files, ""))
            update = {"version_token": "", "batch": None, "rejection_reason": None}
            commit_batch(
                workspace, StagedBatch(source, record.model_copy(update=update), directory)
            )
            forgotten |= {
                file: SourceRecord(
                    version_token="", reader_fingerprint="", former_locations=[stored_names[file]]
                )
                for file in files
            }
    return forgotten
