"""Runs a task's calls: in this process, or on a Dask cluster's workers."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from typing import Any

from pulse990.flows.runtime.run_context import RunContext
from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.concurrent_calls import map_concurrently
from pulse990.tasks.execution.decorator import StageTask
from pulse990.tasks.execution.parallel import count_workers
from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.access import push_mirror
from pulse990.tasks.storage.workspace import WorkspacePaths

# One call runs Python while the other is in a library. A third would add a fit's gigabyte.
_MAX_THREADS = 2


def map_task[R](
    context: RunContext,
    task: StageTask[..., R],
    calls: Sequence[tuple],
    is_concurrent: bool = False,
) -> Generator[R | Exception]:
    """Yield the result or the exception of `task(context.workspace, *call)` for each call.

    With `is_concurrent`, local calls overlap, and closing the generator cancels them.
    """
    workspace, address = context.workspace, context.get_cluster_address()
    remote_calls = {
        index: call
        for index, call in enumerate(calls)
        if address and not task.is_built(workspace, *call)
    }
    with ExitStack() as stack:
        futures = {}
        if address and remote_calls:
            futures = _submit_to_dask(stack, workspace, task, remote_calls, address)

        def get_result(index: int) -> R | Exception:
            try:
                # A worker returns None for a source that only this machine can read.
                future = futures.pop(index, None)
                result = future.result().write_files(workspace) if future else None
                return result or task(workspace, *calls[index])
            except Exception as error:
                return error

        thread_count = min(_MAX_THREADS, count_workers()) if is_concurrent and not address else 1
        yield from map_concurrently(get_result, range(len(calls)), thread_count)


def map_task_or_raise[R](
    context: RunContext,
    task: StageTask[..., R],
    calls: Sequence[tuple],
    is_concurrent: bool = False,
) -> Generator[R]:
    with closing(map_task(context, task, calls, is_concurrent)) as results:
        for result in results:
            if isinstance(result, Exception):
                raise result
            yield result


def _submit_to_dask(
    stack: ExitStack,
    workspace: WorkspacePaths,
    task: StageTask,
    calls: dict[int, tuple],
    address: str,
) -> dict[int, Any]:
    try:
        from distributed import Client
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError("A Dask cluster needs the dask extra: make install EXTRAS=dask.") from None
    from pulse990.flows.runtime.remote_tasks import create_remote_task, run_remote_task

    push_mirror(workspace)
    try:
        with Client(address, timeout=15, set_as_default=False) as client:
            if not client.nthreads():
                log.warning("The Dask cluster has no worker yet. Waiting for one.")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask cluster at {address}: {error}") from None
    runner = stack.enter_context(DaskTaskRunner(address=address))
    return {
        index: runner.submit(
            run_remote_task, {"remote_task": create_remote_task(workspace, task, call)}
        )
        for index, call in calls.items()
    }
