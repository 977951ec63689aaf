"""Finds corrupt batches whose source is available to be read again."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pulse990.tasks.execution.progress import log
from pulse990.tasks.sources.local import Source, find_available_source
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.workspace import WorkspacePaths


def find_sources_to_repair(
    workspace: WorkspacePaths, catalog: Catalog, available_sources: Mapping[str, Source]
) -> Iterator[Source]:
    """Remove each corrupt batch from the catalog, if this run can read one of its sources."""
    for batch, path in catalog.find_corrupt_batches(workspace).items():
        records = {
            name: record for name, record in catalog.sources.items() if record.batch == batch
        }
        readable_sources = {
            location: source
            for location, record in records.items()
            if (
                source := available_sources.get(location)
                or find_available_source(workspace, location, record)
            )
        }
        if not readable_sources:
            continue
        log.warning(
            "%s is damaged. Reading %s again.", path, next(iter(readable_sources.values())).name
        )
        for location, record in records.items():
            # The record stays, with its position in the ingestion order and its retained years.
            record.batch, record.version_token, record.reader_fingerprint = None, "", ""
            if location not in readable_sources and not record.retained:
                del catalog.sources[location]
        catalog.commit(workspace)
        yield from (
            replace(source, columns=records[name].columns)
            for name, source in readable_sources.items()
        )
