"""The archives, tables and returns under an `s3://` prefix."""

from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import ProgressCallback
from pulse990.tasks.readers.file_types import SUFFIXES, SUPPORTED_FILE_TYPES, get_suffix, is_hidden
from pulse990.tasks.readers.nccs_files import group_tables, parse_part
from pulse990.tasks.sources.local import Source
from pulse990.tasks.sources.nccs_tables import create_tables_remote
from pulse990.tasks.sources.remote import Remote, RemoteFile, get_download_path
from pulse990.tasks.storage.outputs import compute_fingerprint
from pulse990.tasks.storage.s3 import Bucket, get_error_code, send_concurrently
from pulse990.tasks.storage.workspace import WorkspacePaths

_AUTH_ERROR_CODES = ("AccessDenied", "InvalidAccessKeyId", "ExpiredToken", "SignatureDoesNotMatch")


def find_objects(workspace: WorkspacePaths, url: str) -> list[Remote]:
    bucket, objects = _list_objects(url)
    exact = [entry for entry in objects if entry["Key"] == bucket.prefix and entry["Size"]]
    # `2023` selects the directory `2023/` and not `2023-old`, unless that directory is absent.
    in_directory = [entry for entry in objects if entry["Key"].startswith(f"{bucket.prefix}/")]
    objects = [
        entry
        for entry in exact or in_directory or objects
        if get_suffix(entry["Key"]) in SUFFIXES and not is_hidden(PurePosixPath(entry["Key"]).name)
    ]
    if not objects:
        raise InputError(f"{url} holds no {SUPPORTED_FILE_TYPES} file.")
    table_remotes, joined_keys = _find_nccs_tables(workspace, bucket, objects, bool(exact))
    objects = [entry for entry in objects if entry["Key"] not in joined_keys]
    xml_entries = [entry for entry in objects if get_suffix(entry["Key"]) == ".xml"]
    files = (entry for entry in objects if get_suffix(entry["Key"]) != ".xml")
    remotes = [_create_file_remote(workspace, bucket, entry, bool(exact)) for entry in files]
    if xml_entries:
        remotes.append(_create_xml_remote(workspace, bucket, xml_entries))
    return table_remotes + remotes


def _find_nccs_tables(
    workspace: WorkspacePaths, bucket: Bucket, objects: list[dict[str, Any]], is_one_key: bool
) -> tuple[list[Remote], set[str]]:
    """Return a source for each year of NCCS's tables, and the keys that those replace."""
    selected_keys = {entry["Key"] for entry in objects}
    if is_one_key and parse_part(bucket.prefix):
        directory = bucket.prefix.removesuffix(PurePosixPath(bucket.prefix).name)
        bucket, objects = _list_objects(f"s3://{bucket.name}/{directory}F9-P")
    entries = {entry["Key"]: entry for entry in objects}
    groups, joined_keys = group_tables(entries, parse_part)
    remotes = []
    for keys in groups:
        if not selected_keys.isdisjoint(keys):
            files = [_create_remote_file(bucket, entries[key]) for key in keys]
            remotes.append(
                create_tables_remote(workspace, files[0].location, files[0].location, files)
            )
    return remotes, joined_keys if remotes else set()


def _create_remote_file(bucket: Bucket, entry: dict[str, Any]) -> RemoteFile:
    def download(path: Path, progress: ProgressCallback) -> None:
        _download_objects(bucket, {path: entry}, progress)

    def read_range(start: int, end: int) -> bytes:
        with bucket.translate_errors():
            return bucket.client.get_object(
                Bucket=bucket.name,
                Key=entry["Key"],
                Range=f"bytes={start}-{end - 1}",
                IfMatch=entry["ETag"],
            )["Body"].read()

    location = f"s3://{bucket.name}/{entry['Key']}"
    return RemoteFile(location, entry["ETag"], entry["Size"], None, download, read_range)


def _list_objects(url: str, anonymous: bool = False) -> tuple[Bucket, list[dict[str, Any]]]:
    bucket = Bucket(url, anonymous)
    try:
        with bucket.translate_errors():
            return bucket, list(bucket.list_objects())
    except InputError as error:
        # A public bucket can reject the user's credentials and still allow anonymous access.
        cause = error.__cause__
        if bucket.is_anonymous or not isinstance(cause, Exception):
            raise
        if get_error_code(cause) not in _AUTH_ERROR_CODES:
            raise
        try:
            return _list_objects(url, anonymous=True)
        except InputError:
            raise error from None


def _create_file_remote(
    workspace: WorkspacePaths, bucket: Bucket, entry: dict[str, Any], is_explicit: bool
) -> Remote:
    location = f"s3://{bucket.name}/{entry['Key']}"
    # A key may hold any character, so it is not used as the file name.
    path = get_download_path(workspace, location, entry["ETag"], f"object{get_suffix(location)}")
    source = Source(location, entry["ETag"], path, is_explicit=is_explicit)
    return Remote(
        source, location, entry["Size"], partial(_download_objects, bucket, {path: entry})
    )


def _create_xml_remote(
    workspace: WorkspacePaths, bucket: Bucket, objects: list[dict[str, Any]]
) -> Remote:
    location = bucket.url.rstrip("/")
    directory = get_download_path(workspace, location, "", "returns")
    by_path = {
        directory / compute_fingerprint(entry["Key"], entry["ETag"]): entry for entry in objects
    }
    files = {f"s3://{bucket.name}/{entry['Key']}": str(path) for path, entry in by_path.items()}
    source = Source(
        location, compute_fingerprint(sorted(path.name for path in by_path)), directory, files
    )
    missing = {path: entry for path, entry in by_path.items() if not path.exists()}
    size = sum(entry["Size"] for entry in missing.values())
    return Remote(source, bucket.url, size, partial(_download_objects, bucket, missing))


def _download_objects(
    bucket: Bucket, objects: dict[Path, dict[str, Any]], progress: ProgressCallback
) -> None:
    def download(path: Path) -> None:
        bucket.download(objects[path]["Key"], objects[path]["Size"], path, progress)

    with bucket.translate_errors():
        send_concurrently(download, objects)
