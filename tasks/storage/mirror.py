"""Synchronizes a local directory with an S3 prefix.

Tables, models and reports are immutable. The mutable files (the catalog, the run records and
published.json) are embedded in one manifest, which is written last, by a conditional write. So a
reader sees all of a push, or none of it.
"""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from botocore.exceptions import ClientError
from pydantic import BaseModel

from pulse990.schemas.errors import InputError
from pulse990.schemas.stored_keys import map_stored_keys
from pulse990.tasks.storage.lease import Lease, hold_lease
from pulse990.tasks.storage.outputs import compute_fingerprint, write_text
from pulse990.tasks.storage.s3 import (
    Bucket,
    WriteConflict,
    build_precondition,
    get_error_code,
    is_failed_precondition,
    send_concurrently,
)
from pulse990.tasks.storage.workspace import WorkspacePaths

_MANIFEST = "manifest.json"
_LEASE = "lease.json"


class Manifest(BaseModel):
    # For each file, its size and a version token that changes with each upload.
    files: dict[str, tuple[int, str]] = {}
    texts: dict[str, str] = {}
    # The token of the lease under which it was written.
    lease_token: str = ""


class _SyncState(BaseModel):
    """The manifest that this mirror last pulled or pushed."""

    model_config = map_stored_keys(etag="tag", mtimes="modified")

    identity: str
    etag: str | None = None
    manifest: Manifest = Manifest()
    mtimes: dict[str, int] = {}


class Mirror:
    def __init__(self, workspace: WorkspacePaths) -> None:
        assert workspace.lake_location
        self._workspace, self.bucket = workspace, Bucket(workspace.lake_location)
        self._lease: Lease | None = None

    @property
    def identity(self) -> str:
        # Includes the machine and path, because a copy of a workspace is another writer.
        return compute_fingerprint(
            self._load_state().identity, uuid.getnode(), self._workspace.store
        )

    def _get_key(self, name: str) -> str:
        return str(PurePosixPath(self.bucket.prefix, name))

    @contextmanager
    def acquire_lease(self) -> Iterator[None]:
        with hold_lease(self.bucket, self._get_key(_LEASE), self.identity) as self._lease:
            yield

    def pull(self, max_attempts: int = 3) -> None:
        """Update from S3. If the manifest is unchanged, local changes that are not pushed stay."""
        with self.bucket.translate_errors():
            try:
                self._pull()
            except ClientError as error:
                # A writer elsewhere may have pruned a file since its manifest was read.
                if get_error_code(error) not in ("NoSuchKey", "404") or max_attempts == 1:
                    raise
                self.pull(max_attempts - 1)

    def _pull(self) -> None:
        state = self._load_state()
        etag, content = self.bucket.read_object(self._get_key(_MANIFEST))
        manifest = Manifest.model_validate_json(content) if etag else Manifest()
        if etag == state.etag:
            return
        paths = {name: self._get_path(name) for name in (*manifest.files, *manifest.texts)}
        send_concurrently(
            lambda name: self.bucket.download(
                self._get_key(name), manifest.files[name][0], paths[name]
            ),
            (
                name
                for name, version in manifest.files.items()
                if version != state.manifest.files.get(name) or not paths[name].exists()
            ),
        )
        for name in sorted(
            manifest.texts, key=lambda name: paths[name] == self._workspace.published
        ):
            write_text(paths[name], manifest.texts[name])
        self._remove_all_except(set(paths.values()))
        self._save_state(state, etag, manifest)

    def push(self) -> None:
        """Upload what is new, and commit it. Call it within `acquire_lease`."""
        lease, state, files = self._lease, self._load_state(), self._list_files()
        assert lease
        texts = {n: path.read_text("utf-8") for n, path in files.items() if self._is_mutable(path)}
        manifest, changed_names = Manifest(texts=texts, lease_token=lease.token), []
        for name in sorted(files.keys() - texts.keys()):
            stat = files[name].stat()
            if state.mtimes.get(name) == stat.st_mtime_ns:
                manifest.files[name] = state.manifest.files[name]
            else:
                manifest.files[name] = (stat.st_size, uuid.uuid4().hex[:8])
                changed_names.append(name)
        if (manifest.files, manifest.texts) == (state.manifest.files, state.manifest.texts):
            return
        lease.renew()
        with self.bucket.translate_errors():
            send_concurrently(
                lambda name: self._upload(lease, files[name], self._get_key(name)), changed_names
            )
            self._save_state(state, self._commit(lease, manifest, state.etag), manifest)
            send_concurrently(
                lambda name: self._delete(lease, self._get_key(name)),
                state.manifest.files.keys() - manifest.files.keys(),
            )

    def _upload(self, lease: Lease, path: Path, key: str) -> None:
        """Upload conditionally, so that a delayed request cannot replace a newer object."""
        client, etag = self.bucket.client, None
        while True:
            lease.verify()
            try:
                with path.open("rb") as file:
                    client.put_object(
                        Bucket=self.bucket.name, Key=key, Body=file, **build_precondition(etag)
                    )
                return
            except ClientError as error:
                if not is_failed_precondition(error):
                    raise
                previous_etag, etag = etag, self.bucket.read_etag(key)
                if etag == previous_etag:
                    raise
            # After reading the ETag: if the lease is still ours, no later writer stored the object.
            lease.renew()

    def _delete(self, lease: Lease, key: str) -> None:
        lease.verify()
        self.bucket.client.delete_object(Bucket=self.bucket.name, Key=key)

    def _commit(self, lease: Lease, manifest: Manifest, etag: str | None) -> str:
        lease.verify()
        try:
            return self.bucket.compare_and_swap(
                self._get_key(_MANIFEST),
                manifest.model_dump_json().encode(),
                etag,
                lambda stored: Manifest.model_validate_json(stored).lease_token == lease.token,
            )
        except WriteConflict:
            raise InputError(
                f"Conditional write of {self.bucket.url}/{_MANIFEST} failed: its ETag is no "
                f"longer {etag}. This run's last changes were not committed; run it again."
            ) from None

    def _is_mutable(self, path: Path) -> bool:
        return (
            path in (self._workspace.catalog, self._workspace.published)
            or path.parent == self._workspace.runs
        )

    def _get_path(self, name: str) -> Path:
        path = (self._workspace.store / name).resolve()
        if not any(map(path.is_relative_to, (self._workspace.lake, self._workspace.results))):
            raise InputError(
                f"The manifest in {self.bucket.url} names a file outside the lake: {name!r}."
            )
        return path

    def _list_files(self) -> dict[str, Path]:
        return {
            path.relative_to(self._workspace.store).as_posix(): path
            for directory in (self._workspace.lake, self._workspace.results)
            for path in directory.rglob("[!.]*")
            if path.is_file()
        }

    def _remove_all_except(self, kept_paths: set[Path]) -> None:
        # Directories too, so that no empty output directory remains.
        kept_with_parents = kept_paths | {parent for path in kept_paths for parent in path.parents}
        for directory in (self._workspace.lake, self._workspace.results):
            for path in sorted(directory.rglob("*")):
                if path not in kept_with_parents and path.exists():
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _load_state(self) -> _SyncState:
        if not (path := self._workspace.mirror_state).exists():
            write_text(path, _SyncState(identity=uuid.uuid4().hex).model_dump_json())
        return _SyncState.model_validate_json(path.read_bytes())

    def _save_state(self, state: _SyncState, etag: str | None, manifest: Manifest) -> None:
        mtimes = {name: self._get_path(name).stat().st_mtime_ns for name in manifest.files}
        new_state = _SyncState(identity=state.identity, etag=etag, manifest=manifest, mtimes=mtimes)
        write_text(self._workspace.mirror_state, new_state.model_dump_json())
