"""Distinguishes a cancelled run from a crashed one."""

from contextlib import suppress
from uuid import UUID

import httpx
from prefect.client.orchestration import get_client
from prefect.exceptions import PrefectException, TerminationSignal
from prefect.runtime import flow_run

from pulse990.tasks.execution.concurrent_calls import CallCancelled

CANCELLED_MESSAGE = "It was cancelled."


def is_cancellation(error: BaseException) -> bool:
    """Return whether `error` is caused by Ctrl-C, or by cancelling the flow run in Prefect."""
    if isinstance(error, TerminationSignal):
        return is_cancelled_in_prefect(flow_run.id)
    return isinstance(error, KeyboardInterrupt | CallCancelled)


def is_cancelled_in_prefect(flow_run_id: str | None) -> bool:
    if flow_run_id:
        with suppress(PrefectException, httpx.HTTPError), get_client(sync_client=True) as client:
            state = client.read_flow_run(UUID(flow_run_id)).state
            return bool(state and (state.is_cancelling() or state.is_cancelled()))
    return False
