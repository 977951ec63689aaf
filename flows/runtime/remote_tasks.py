"""Runs a task on a Dask worker, which may share nothing with the flow run but the lake.

The worker reads an S3 lake through its own mirror, and returns the files that it builds. So the
flow run stays the lake's only writer, and a killed worker leaves no partial output.
"""

import importlib
import inspect
import shutil
import tempfile
import threading
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from prefect import Task

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.decorator import define_task
from pulse990.tasks.ingest.staging import StagedBatch
from pulse990.tasks.storage.access import pull_mirror
from pulse990.tasks.storage.outputs import build_if_missing
from pulse990.tasks.storage.stages import OutputRef, compute_installation_fingerprint
from pulse990.tasks.storage.workspace import WorkspacePaths

# A worker's threads share one mirror.
_MIRROR_LOCK = threading.Lock()

type TaskResult = OutputRef | StagedBatch | None


@dataclass(frozen=True)
class RemoteTask:
    name: str
    module_name: str
    function_name: str
    arguments: tuple
    workspace: WorkspacePaths
    installation_fingerprint: str


@dataclass(frozen=True)
class RemoteResult:
    """A task's result, with the flow run's paths, and the files of its directory by name."""

    result: TaskResult
    files: dict[str, bytes]

    def write_files(self, workspace: WorkspacePaths) -> TaskResult:
        def build(output_directory: Path) -> None:
            for name, content in self.files.items():
                (output_directory / name).write_bytes(content)

        if self.files and self.result and self.result.directory:
            build_if_missing(workspace, self.result.directory, build)
        return self.result


def create_remote_task(workspace: WorkspacePaths, task: Task, arguments: tuple) -> RemoteTask:
    arguments_by_name = inspect.signature(task.fn).bind(workspace, *arguments).arguments
    return RemoteTask(
        str(task.task_run_name).format(**arguments_by_name),
        task.fn.__module__,
        task.fn.__name__,
        arguments,
        workspace,
        compute_installation_fingerprint(),
    )


@define_task("{remote_task.name}")
def run_remote_task(remote_task: RemoteTask) -> RemoteResult:
    # Dask pickles this function by value, so it must refer to nothing but an importable function.
    return _run_on_worker(remote_task)


def _run_on_worker(remote_task: RemoteTask) -> RemoteResult:
    if remote_task.installation_fingerprint != compute_installation_fingerprint():
        raise InputError(
            "A Dask worker has another version of pulse990, or of one of its libraries. Install "
            "the same versions on every machine."
        )
    run_workspace = remote_task.workspace
    lake_location = run_workspace.lake_location or str(run_workspace.store)
    workspace = WorkspacePaths(_get_worker_directory(), lake_location, is_worker=True)
    if not workspace.is_on_s3 and not run_workspace.lock.exists():
        raise InputError(
            f"A Dask worker cannot see {run_workspace.store}. Put the lake on S3 or in a shared "
            "directory, with --lake."
        )
    task = getattr(importlib.import_module(remote_task.module_name), remote_task.function_name)
    with _MIRROR_LOCK:
        pull_mirror(workspace)
        result = task.fn(workspace, *_rebase_paths(remote_task.arguments, run_workspace, workspace))
        directory = result.directory if result and workspace.is_on_s3 else None
        files = {path.name: path.read_bytes() for path in directory.iterdir()} if directory else {}
        if directory and isinstance(result, StagedBatch):
            shutil.rmtree(directory)
    return RemoteResult(_rebase_paths(result, workspace, run_workspace), files)


@cache
def _get_worker_directory() -> Path:
    from distributed import get_worker

    return Path(tempfile.mkdtemp(dir=get_worker().local_directory)).resolve()


def _rebase_paths(value: Any, old: WorkspacePaths, new: WorkspacePaths) -> Any:
    """Return `value` with the workspace `old`, and each path in its store, moved to `new`."""
    if isinstance(value, WorkspacePaths):
        return new
    if isinstance(value, Path) and value.is_relative_to(old.store):
        return new.store / value.relative_to(old.store)
    if isinstance(value, list | tuple):
        return type(value)(_rebase_paths(item, old, new) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in fields(value))
        return replace(value, **{n: _rebase_paths(getattr(value, n), old, new) for n in names})
    return value
