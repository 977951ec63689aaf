"""Atomic writes of files and output directories, and the fingerprint function."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.checksums import find_corrupt_file, write_checksums
from pulse990.tasks.storage.locks import acquire_write_lock
from pulse990.tasks.storage.workspace import WorkspacePaths


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with (
        write_atomically(target) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        file.write(text)
        # Without this, a power cut can leave the new name on an empty file.
        file.flush()
        os.fsync(file.fileno())


def write_json(target: Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=1, allow_nan=False))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged. Restore it from a backup.") from None


def share_file(source: Path, target: Path) -> None:
    """Give an output an immutable file of another, without a second copy where links exist."""
    try:
        target.hardlink_to(source)
    except OSError:
        source.copy(target)


def create_temporary_directory(workspace: WorkspacePaths) -> Path:
    directory = workspace.scratch / uuid.uuid4().hex
    directory.mkdir(parents=True)
    return directory


def build_if_missing(
    workspace: WorkspacePaths, target: Path, build: Callable[[Path], None]
) -> Path:
    """Return the directory `target`. If it is missing or corrupt, `build` fills it first."""
    if not find_corrupt_file(target):
        return target
    with acquire_write_lock(workspace):
        if not (corrupt_path := find_corrupt_file(target)):
            return target
        directory = create_temporary_directory(workspace)
        try:
            if target.exists():
                log.warning("%s is damaged. Building it again.", corrupt_path)
                target.rename(create_temporary_directory(workspace) / target.name)
            build(directory)
            write_checksums(directory)
            target.parent.mkdir(parents=True, exist_ok=True)
            # Two workers on a shared lake may both have built it.
            if not target.exists():
                directory.rename(target)
        finally:
            shutil.rmtree(directory, ignore_errors=True)
    return target


def compute_fingerprint(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()[:16]
