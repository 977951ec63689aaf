"""A prefix in an S3 bucket. Profiles, SSO and AWS_ENDPOINT_URL are handled by boto3."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError

from pulse990.schemas.errors import InputError, SourceUnavailableError
from pulse990.tasks.execution.progress import ProgressCallback
from pulse990.tasks.storage.outputs import write_atomically

_MAX_WORKERS = 16
_MAX_WRITE_ATTEMPTS = 5
_MAX_CONFLICT_ATTEMPTS = 6
_INITIAL_BACKOFF_SECONDS = 0.1


class WriteConflict(Exception):
    """A conditional write failed because another writer has changed the object."""


def get_error_code(error: Exception) -> str:
    return error.response["Error"].get("Code", "") if isinstance(error, ClientError) else ""


def get_status_code(error: ClientError) -> int:
    return error.response["ResponseMetadata"].get("HTTPStatusCode", 0)


def is_failed_precondition(error: Exception) -> bool:
    # If-Match on an object that has been deleted gives NoSuchKey.
    return get_error_code(error) in ("PreconditionFailed", "NoSuchKey")


def build_precondition(etag: str | None) -> dict[str, str]:
    """Return the arguments that make a write require this `etag`, or no object if it is None."""
    return {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}


def _get_conflict_backoff(response: Any, attempts: int, **_: Any) -> float | None:
    """Return the seconds before a 409 is retried: S3 asks for a retry, and botocore makes none."""
    if response and response[0].status_code == 409 and attempts < _MAX_CONFLICT_ATTEMPTS:
        return _INITIAL_BACKOFF_SECONDS * 2 ** (attempts - 1)
    return None


def _is_outcome_unknown(error: Exception) -> bool:
    return not isinstance(error, ClientError) or get_status_code(error) >= 500


def send_concurrently[Item](function: Callable[[Item], object], items: Iterable[Item]) -> None:
    with ThreadPoolExecutor(_MAX_WORKERS) as pool:
        list(pool.map(function, items))


class Bucket:
    def __init__(self, url: str, anonymous: bool = False) -> None:
        self.url = url
        self.name, _, self.prefix = url[len("s3://") :].partition("/")
        with self.translate_errors():
            session = boto3.Session()
            self.is_anonymous = anonymous or session.get_credentials() is None
            config = Config(
                signature_version=UNSIGNED if self.is_anonymous else None,
                max_pool_connections=2 * _MAX_WORKERS,
                connect_timeout=15,
                retries={"mode": "standard"},
            )
            self.client = session.client("s3", config=config)
        self.client.meta.events.register("needs-retry.s3", _get_conflict_backoff)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (ConnectionError, HTTPClientError) as error:
            problem = type(error).__name__
            raise SourceUnavailableError(
                f"Cannot reach {self.url}: no response from S3 ({problem})."
            ) from error
        except ClientError as error:
            # Only the code, because the message can quote a key.
            problem = f"Cannot use {self.url}: S3 answers {get_error_code(error)}."
            status_code = get_status_code(error)
            if status_code >= 500 or status_code in (409, 412, 429):
                raise SourceUnavailableError(
                    f"{problem} Retries failed too. Try again later."
                ) from error
            raise InputError(
                f"{problem} Check the bucket's name, and your credentials or AWS_PROFILE. Reading "
                "needs s3:ListBucket and s3:GetObject; writing a lake also needs s3:PutObject and "
                "s3:DeleteObject."
            ) from error
        except (BotoCoreError, Boto3Error, ValueError) as error:
            raise InputError(f"Cannot use {self.url}: {' '.join(str(error).split())}") from error

    def list_objects(self) -> Iterator[dict[str, Any]]:
        pages = self.client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self.name, Prefix=self.prefix):
            yield from page.get("Contents", [])

    def read_object(self, key: str) -> tuple[str | None, bytes]:
        """Return the object's ETag and content, or (None, b"") if there is no such `key`."""
        try:
            response = self.client.get_object(Bucket=self.name, Key=key)
        except self.client.exceptions.NoSuchKey:
            return None, b""
        return response["ETag"], response["Body"].read()

    def read_etag(self, key: str) -> str | None:
        try:
            return self.client.head_object(Bucket=self.name, Key=key)["ETag"]
        except ClientError as error:
            if get_status_code(error) != 404:
                raise
            return None

    def compare_and_swap(
        self, key: str, body: bytes, etag: str | None, is_own: Callable[[bytes], bool]
    ) -> str:
        """Store `body` if the object still has `etag`, and return the new ETag.

        A write whose response was lost may have been stored, and then its retry gets a 412. So a
        failure is checked against the stored content, in which `is_own` recognizes this writer's
        earlier writes. Raises WriteConflict only if the content is another writer's.
        """
        for attempt in range(1, _MAX_WRITE_ATTEMPTS + 1):
            try:
                return self.client.put_object(
                    Bucket=self.name, Key=key, Body=body, **build_precondition(etag)
                )["ETag"]
            except (ClientError, ConnectionError, HTTPClientError) as error:
                if not (is_failed_precondition(error) or _is_outcome_unknown(error)):
                    raise
                stored_etag, stored_body = self.read_object(key)
                if stored_etag and stored_body == body:
                    return stored_etag
                if stored_etag != etag and not (stored_etag and is_own(stored_body)):
                    raise WriteConflict(key) from None
                if attempt == _MAX_WRITE_ATTEMPTS:
                    raise
                etag = stored_etag
                time.sleep(_INITIAL_BACKOFF_SECONDS * attempt)
        raise AssertionError("unreachable")

    def download(
        self, key: str, size: int, target: Path, progress: ProgressCallback | None = None
    ) -> None:
        with write_atomically(target) as temporary_path:
            if size > 1 << 23:
                self.client.download_file(self.name, key, str(temporary_path), Callback=progress)
            else:
                # One request; the managed transfer takes two, and a pool of threads.
                temporary_path.write_bytes(
                    self.client.get_object(Bucket=self.name, Key=key)["Body"].read()
                )
                if progress:
                    progress(size)
