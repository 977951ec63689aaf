"""Resolves the name of a remote source to its files."""

from pulse990.schemas.errors import InputError, SourceUnavailableError
from pulse990.schemas.nccs import COLLECTION
from pulse990.tasks.sources.local import Source
from pulse990.tasks.sources.names import Collection, redact_url
from pulse990.tasks.sources.remote import Remote
from pulse990.tasks.storage.settings import load_settings
from pulse990.tasks.storage.workspace import WorkspacePaths


def find_remotes(
    workspace: WorkspacePaths, name: str, collection_name: str | None = None
) -> list[Remote]:
    """Return the files of a named source, URL or S3 prefix. A URL may be of `collection_name`."""
    if name.startswith("s3://"):
        from pulse990.tasks.sources.buckets import find_objects

        return find_objects(workspace, name)
    from pulse990.tasks.sources.irs import find_irs_files
    from pulse990.tasks.sources.nccs import find_nccs_files, find_tables_at
    from pulse990.tasks.sources.web import probe_url

    if collection := Collection.parse(name):
        find_files = find_nccs_files if collection.name == COLLECTION else find_irs_files
        return find_files(workspace, load_settings(workspace), collection)
    if remotes := find_tables_at(workspace, name):
        return remotes
    if remote := probe_url(workspace, name, collection_name):
        return [remote]
    raise InputError(f"There is no file at {redact_url(name)}.")


def refresh_remote(workspace: WorkspacePaths, source: Source, url: str) -> Remote:
    """Find `source` again, for a worker that downloads it into its own workspace."""
    try:
        remotes = find_remotes(workspace, url, source.collection)
    except InputError as error:
        raise SourceUnavailableError(str(error)) from None
    for remote in remotes:
        if remote.source.location == source.location:
            return remote
    raise SourceUnavailableError(f"{source.location} is no longer there. Run again.")
