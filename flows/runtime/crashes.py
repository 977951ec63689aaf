"""Detects flow runs whose process died, which a self-hosted Prefect would show as running."""

import time
from contextlib import suppress
from uuid import UUID

import httpx
from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.exceptions import PrefectException
from prefect.states import Cancelled, Crashed

from pulse990.flows.runtime.notifications import notify
from pulse990.tasks.execution.cancellation import CANCELLED_MESSAGE
from pulse990.tasks.storage.locks import is_locked
from pulse990.tasks.storage.workspace import WorkspacePaths

CRASH_MESSAGE = "Its process ended before the run did."

# A lock file exists briefly before it is locked.
_LOCK_GRACE_SECONDS = 1
# Held past the flow function's return, because Prefect sets the final state after that.
_liveness_locks: list[FileLock] = []


def acquire_liveness_lock(workspace: WorkspacePaths, flow_run_id: str) -> None:
    workspace.live_runs.mkdir(parents=True, exist_ok=True)
    _liveness_locks.append(FileLock(workspace.live_runs / flow_run_id, thread_local=False))
    _liveness_locks[-1].acquire()


def release_liveness_locks() -> None:
    while _liveness_locks:
        _liveness_locks.pop().release()


def mark_crashed_runs(workspace: WorkspacePaths) -> None:
    """Report each run whose process died to Prefect and to the notification block."""
    for lock_path in workspace.live_runs.glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - lock_path.stat().st_mtime > _LOCK_GRACE_SECONDS and not is_locked(
                lock_path
            ):
                _set_final_state(workspace, UUID(lock_path.name))
                lock_path.unlink()


def mark_cancelled(flow_run_id: UUID) -> None:
    with suppress(PrefectException, httpx.HTTPError), get_client(sync_client=True) as client:
        client.set_flow_run_state(flow_run_id, Cancelled(message=CANCELLED_MESSAGE), force=True)


def _set_final_state(workspace: WorkspacePaths, flow_run_id: UUID) -> None:
    with get_client(sync_client=True) as client, suppress(PrefectException):
        run = client.read_flow_run(flow_run_id)
        assert run.state
        if run.state.is_cancelling():
            mark_cancelled(run.id)
            return
        if not run.state.is_final():
            client.set_flow_run_state(run.id, Crashed(message=CRASH_MESSAGE), force=True)
        if not run.state.is_final() or run.state.is_crashed():
            notify(workspace, "pulse990: a run crashed", f"{run.name}: {CRASH_MESSAGE}")
