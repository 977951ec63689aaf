"""What surrounds every flow: the write session, the run record and failure notifications."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from uuid import UUID

from prefect.exceptions import Abort
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run

from pulse990.flows.runtime.artifacts import show_measurements
from pulse990.flows.runtime.crashes import (
    CRASH_MESSAGE,
    acquire_liveness_lock,
    mark_cancelled,
    mark_crashed_runs,
)
from pulse990.flows.runtime.engine_logs import install_log_filter
from pulse990.flows.runtime.interrupts import defer_interrupts_during_imports
from pulse990.flows.runtime.notifications import notify
from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.cancellation import (
    CANCELLED_MESSAGE,
    is_cancellation,
    is_cancelled_in_prefect,
)
from pulse990.tasks.execution.garbage_collection import raise_gc_thresholds
from pulse990.tasks.execution.progress import log
from pulse990.tasks.runs.pruning import prune_runs
from pulse990.tasks.runs.record import Run, list_runs
from pulse990.tasks.sources.names import redact_url
from pulse990.tasks.storage.access import open_write_session
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.settings import load_settings
from pulse990.tasks.storage.workspace import WorkspacePaths

install_log_filter()


class _Interrupted(Abort, KeyboardInterrupt):
    """Ctrl-C, after the run's state is set. Prefect leaves the state of an aborted run alone."""


@contextmanager
def enter_flow_context(workspace: WorkspacePaths) -> Iterator[None]:
    """Hold the liveness lock and a write session, and send progress logs to the Prefect API."""
    acquire_liveness_lock(workspace, str(flow_run.id))
    handler = APILogHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with (
            raise_gc_thresholds(),
            defer_interrupts_during_imports(),
            open_write_session(workspace),
        ):
            yield
    except KeyboardInterrupt:
        mark_cancelled(UUID(flow_run.id))
        raise _Interrupted from None
    finally:
        log.removeHandler(handler)


@contextmanager
def record_run(workspace: WorkspacePaths) -> Iterator[Run]:
    """Save the run's record on every exit path. Call it within `enter_flow_context`."""
    try:
        # First, because a lake of a newer format must be neither written to nor pruned.
        Catalog.load(workspace)
    except InputError as error:
        notify(workspace, "pulse990: a run could not start", str(error))
        raise
    mark_crashed_runs(workspace)
    for earlier_run in list_runs(workspace):
        if earlier_run.state == "running":
            earlier_run.state, earlier_run.error = "crashed", CRASH_MESSAGE
            if is_cancelled_in_prefect(earlier_run.flow_run_id):
                earlier_run.state, earlier_run.error = "cancelled", CANCELLED_MESSAGE
            earlier_run.save(workspace)
    parameters = dict(flow_run.parameters)
    if "sources" in parameters:
        parameters["sources"] = [redact_url(name) for name in parameters["sources"]]
    run = Run.create(str(flow_run.flow_name), parameters)
    run.flow_run_id = flow_run.id
    run.save(workspace)
    try:
        yield run
        show_measurements(run.measurements)
        run.state = "completed"
    except Exception as error:
        run.state = "failed"
        run.error = str(error) if isinstance(error, InputError) else repr(error)
        notify(workspace, f"pulse990: the {run.flow} run failed", run.error)
        raise
    except BaseException as error:
        run.state, run.error = "crashed", "It was terminated."
        if is_cancellation(error):
            run.state, run.error = "cancelled", CANCELLED_MESSAGE
        raise
    finally:
        run.finished = datetime.now(UTC)
        run.save(workspace)
        # Invalid settings skip the pruning.
        with suppress(InputError):
            prune_runs(workspace, load_settings(workspace).keep_runs)
