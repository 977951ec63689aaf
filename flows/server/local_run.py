"""Runs a flow in the calling process, as the Python API and the command line do."""

import contextvars
from collections.abc import Mapping
from typing import Any, Literal

from pulse990.flows.runtime.run_context import RunContext, get_default_dask_address
from pulse990.flows.server.launcher import connect_to_prefect
from pulse990.tasks.runs.record import Run
from pulse990.tasks.sources.names import redact_url
from pulse990.tasks.sources.selection import resolve_source_path
from pulse990.tasks.storage.workspace import WorkspacePaths

type FlowName = Literal["ingest", "forecast", "experiment", "nightly", "compare"]


def run_flow(
    flow_name: FlowName,
    workspace: WorkspacePaths,
    parameters: Mapping[str, Any] | None = None,
    dask_address: str | None = None,
) -> Run:
    """Run a flow to its end, and return its record.

    In `parameters["sources"]`, relative paths start at the working directory, and the passwords
    and queries of URLs are withheld from Prefect. `dask_address` defaults to PULSE990_DASK.
    """
    parameters = dict(parameters or {})
    sources = parameters.get("sources", [])
    if sources:
        parameters["sources"] = [resolve_source_path(redact_url(name)) for name in sources]
    context = RunContext(
        workspace,
        dask_address or get_default_dask_address(),
        {redact_url(name): name for name in sources},
    )

    def call_flow() -> Run:
        with connect_to_prefect(workspace, will_train=flow_name != "ingest"):
            from pulse990.flows.compare import compare
            from pulse990.flows.forecast import experiment, forecast, nightly
            from pulse990.flows.ingest import ingest
            from pulse990.flows.runtime.crashes import release_liveness_locks

            flows = {flow.name: flow for flow in (ingest, forecast, experiment, nightly, compare)}
            try:
                return flows[flow_name].bind(context)(**parameters)
            finally:
                release_liveness_locks()

    # An empty context, because a caller's own flow run would supply its Prefect client.
    return contextvars.Context().run(call_flow)
