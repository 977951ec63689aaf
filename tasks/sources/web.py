"""Probes and downloads files over HTTP, with timeouts, retries and resume."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import httpx
from tenacity import RetryCallState, retry, retry_if_exception_type, stop_after_attempt

from pulse990.schemas.errors import InputError, SourceUnavailableError
from pulse990.tasks.execution.progress import ProgressCallback
from pulse990.tasks.readers.archive import list_members
from pulse990.tasks.readers.file_types import SUFFIXES, SUPPORTED_FILE_TYPES, get_suffix
from pulse990.tasks.sources.local import Source
from pulse990.tasks.sources.names import redact_url
from pulse990.tasks.sources.remote import (
    MAX_DOWNLOAD_BYTES,
    RangeNotSupportedError,
    Remote,
    RemoteFile,
    get_download_path,
)
from pulse990.tasks.storage.workspace import WorkspacePaths

INITIAL_BACKOFF_SECONDS = 0.5
_MAX_ATTEMPTS = 5
_MAX_BACKOFF_SECONDS = 120
_VALIDATORS = ("ETag", "Last-Modified")
_HTML_START = re.compile(rb"\W*<(!doctype html|html|head|body)", re.IGNORECASE)


class TransientHttpError(Exception):
    """An error that a retry may not repeat."""

    def __init__(self, reason: str, retry_after: str = "") -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class _AccessDeniedError(SourceUnavailableError):
    """The server answers 401 or 403."""


def _compute_backoff(state: RetryCallState) -> float:
    retry_after = getattr(state.outcome and state.outcome.exception(), "retry_after", "")
    seconds = float(retry_after) if retry_after.isdecimal() else 0
    with suppress(TypeError, ValueError):
        seconds = (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    return min(
        max(seconds, INITIAL_BACKOFF_SECONDS * 2 ** (state.attempt_number - 1)),
        _MAX_BACKOFF_SECONDS,
    )


def _raise_retry_error(state: RetryCallState) -> None:
    error = state.outcome and state.outcome.exception()
    reason = error if isinstance(error, TransientHttpError) else f"{type(error).__name__}: {error}"
    raise SourceUnavailableError(f"Cannot fetch {redact_url(state.args[0])}: {reason}.")


_with_retries = retry(
    retry=retry_if_exception_type((TransientHttpError, httpx.RequestError)),
    stop=stop_after_attempt(_MAX_ATTEMPTS),
    wait=_compute_backoff,
    retry_error_callback=_raise_retry_error,
)


@cache
def _get_client() -> httpx.Client:
    # Uncompressed, so that lengths and ranges count the file's own bytes.
    headers = {"User-Agent": "pulse990", "Accept-Encoding": "identity"}
    return httpx.Client(headers=headers, timeout=httpx.Timeout(60, connect=15))


def _raise_if_transient(response: httpx.Response) -> None:
    if response.is_server_error or response.status_code in (408, 429):
        retry_after = response.headers.get("Retry-After", "")
        raise TransientHttpError(f"the server answers {response.status_code}", retry_after)


@_with_retries
def read_page(url: str) -> str:
    response = _get_client().get(url, follow_redirects=True)
    _raise_if_transient(response)
    return response.text if response.is_success else ""


@_with_retries
def _fetch_headers(url: str, is_irs: bool) -> httpx.Headers | None:
    """Return the headers of the file at `url`, or None if it is absent."""
    try:
        response = _get_client().head(url, follow_redirects=not is_irs)
    except httpx.InvalidURL as error:
        raise InputError(f"{redact_url(url)} is not a URL: {error}.") from None
    # The IRS answers a missing file with a redirect to a page. A file that moved keeps its name.
    redirect = response.next_request
    has_moved = bool(redirect and _parse_file_name(str(redirect.url)) == _parse_file_name(url))
    if has_moved or response.status_code in (403, 405, 501):
        with _get_client().stream("GET", url, follow_redirects=has_moved or not is_irs) as response:
            pass
    _raise_if_transient(response)
    if response.status_code in (401, 403):
        raise _AccessDeniedError(f"Cannot fetch {redact_url(url)}: the server refuses access.")
    is_html = "html" in response.headers.get("Content-Type", "")
    return response.headers if response.is_success and not is_html else None


def _get_validator(headers: httpx.Headers) -> str:
    return headers.get("Last-Modified") or headers.get("ETag", "")


def _get_length(headers: httpx.Headers) -> int | None:
    return int(length) if (length := headers.get("Content-Length", "")).isdecimal() else None


def _parse_file_name(url: str) -> str:
    return PurePosixPath(unquote(urlsplit(url).path).replace("\\", "/")).name


def probe_url(workspace: WorkspacePaths, url: str, collection: str | None = None) -> Remote | None:
    """Return the file at the URL, without fetching it; or None if it is absent."""
    location, name = redact_url(url), _parse_file_name(url)
    if get_suffix(name) not in SUFFIXES:
        raise InputError(
            f"Cannot read {location}: its name must be that of a {SUPPORTED_FILE_TYPES} file."
        )
    if (headers := _fetch_headers(url, is_irs=bool(collection))) is None:
        return None
    version, size = _get_validator(headers), _get_length(headers)
    version_token = f"{version} {size or ''}".strip()
    path = get_download_path(workspace, location, version_token, name)
    files = {location: str(path)} if get_suffix(name) == ".xml" else {}
    source = Source(
        location, version_token, path, files, is_explicit=not collection, collection=collection
    )
    return Remote(source, url, size, partial(_download, url, path, version))


def probe_file(url: str) -> RemoteFile | None:
    """Return the file at `url` for range requests, or None if it is absent."""
    try:
        headers = _fetch_headers(url, is_irs=False)
    except _AccessDeniedError:
        # A bucket that cannot be listed answers 403 for a missing key.
        return None
    if headers is None:
        return None
    modified = None
    with suppress(ValueError):
        modified = parsedate_to_datetime(headers.get("Last-Modified", ""))
    return RemoteFile(
        redact_url(url),
        "".join(headers.get(name, "") for name in _VALIDATORS),
        _get_length(headers),
        modified,
        lambda path, progress: _download(url, path, _get_validator(headers), progress),
        partial(_read_range, url, headers),
    )


def _read_range(url: str, probed: httpx.Headers, start: int, end: int) -> bytes:
    content = bytearray()
    while len(content) < end - start:
        _resume_range(url, probed, start, end, content)
    return bytes(content)


@_with_retries
def _resume_range(
    url: str, probed: httpx.Headers, start: int, end: int, content: bytearray
) -> None:
    """Extend `content`, which has the bytes from `start`. An attempt that progressed succeeds."""
    received_count = len(content)
    byte_range = f"{start + received_count}-{end - 1}"
    headers = {"Range": f"bytes={byte_range}"}
    with _get_client().stream("GET", url, headers=headers, follow_redirects=True) as response:
        _raise_if_transient(response)
        if response.status_code == 200:
            raise RangeNotSupportedError
        if response.status_code not in (206, 416):
            raise TransientHttpError(f"the server answers {response.status_code}")
        expected = {name: probed.get(name) for name in _VALIDATORS}
        expected["Content-Range"] = f"bytes {byte_range}/{_get_length(probed)}"
        if any(value and response.headers.get(n, value) != value for n, value in expected.items()):
            raise SourceUnavailableError(
                f"{redact_url(url)} was rewritten during its download. Run again."
            )
        try:
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > end - start or response.status_code != 206:
                    del content[received_count:]
                    raise TransientHttpError(f"the response is not the range {byte_range}")
        except httpx.TransportError:
            if len(content) == received_count:
                raise
    if len(content) == received_count:
        raise TransientHttpError("the response was truncated")


@dataclass
class _Transfer:
    partial_path: Path
    version: str
    progress: ProgressCallback
    previous_size: int = -1


def _download(url: str, path: Path, version: str, progress: ProgressCallback) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    transfer = _Transfer(path.with_name(f".{path.name}"), version, progress)
    while not _resume_download(url, transfer):
        pass
    transfer.partial_path.replace(path)


@_with_retries
def _resume_download(url: str, transfer: _Transfer) -> bool:
    """Return whether the file is complete. A resumed attempt that progressed is not a failure."""
    partial_path = transfer.partial_path
    start = partial_path.stat().st_size if transfer.version and partial_path.exists() else 0
    headers = {"Range": f"bytes={start}-", "If-Range": transfer.version} if start else {}
    with _get_client().stream("GET", url, headers=headers, follow_redirects=True) as response:
        _raise_if_transient(response)
        is_resumed = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if response.status_code != 200 and not is_resumed:
            partial_path.unlink(missing_ok=True)
            raise TransientHttpError(f"the server answers {response.status_code}")
        try:
            _write_body(url, response, transfer, "ab" if start and is_resumed else "wb")
        except httpx.TransportError:
            if is_resumed and partial_path.stat().st_size > start:
                return False
            raise
    has_framing = bool({"content-length", "transfer-encoding"} & response.headers.keys())
    if reason := _validate_download(transfer, has_framing):
        partial_path.unlink()
        raise TransientHttpError(reason)
    return True


def _write_body(url: str, response: httpx.Response, transfer: _Transfer, mode: str) -> None:
    with transfer.partial_path.open(mode) as file:
        for chunk in response.iter_bytes():
            file.write(chunk)
            transfer.progress(len(chunk))
            if file.tell() > MAX_DOWNLOAD_BYTES:
                file.truncate(0)
                raise InputError(
                    f"{redact_url(url)} is over the limit of {MAX_DOWNLOAD_BYTES >> 30} GB."
                )


def _validate_download(transfer: _Transfer, has_framing: bool) -> str | None:
    partial_path, size = transfer.partial_path, transfer.partial_path.stat().st_size
    with partial_path.open("rb") as file:
        if not size or _HTML_START.match(file.read(1024)):
            return "the server sent an HTML page or an empty body"
        file.seek(size - 1)
        ends_with_newline = file.read() == b"\n"
    if get_suffix(partial_path.name) == ".zip":
        try:
            list_members(partial_path)
        except InputError:
            return "the response is not a whole zip archive"
    # Without framing, a dropped connection resembles the end; the same size twice confirms it.
    elif not has_framing and not ends_with_newline and size != transfer.previous_size:
        transfer.previous_size = size
        return "the response was truncated"
    return None
