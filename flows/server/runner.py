"""Runs the deployments for `serve`, and registers them again when their options change."""

import asyncio
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.runner import Runner
from prefect.workers.process import ProcessWorker

from pulse990.flows.runtime.addresses import get_reports_url
from pulse990.flows.runtime.crashes import mark_crashed_runs
from pulse990.flows.server.deployments import DeploymentOptions, build_deployments
from pulse990.flows.server.launcher import Server
from pulse990.flows.server.registration import register_deployment
from pulse990.flows.server.report_links import update_report_links
from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.settings import load_settings
from pulse990.tasks.storage.workspace import WorkspacePaths

# Short, so that a new region appears in the run form at once.
_REFRESH_INTERVAL_SECONDS = 0.2
_REFRESHES_PER_CRASH_CHECK = 25
_POLL_INTERVAL_SECONDS = 2


async def run_deployments(
    workspace: WorkspacePaths, server: Server, pool_name: str | None, on_ready: Callable[[], None]
) -> None:
    """Run until interrupted. With a `pool_name`, that pool's workers run the flows."""
    stop_event, loop = asyncio.Event(), asyncio.get_running_loop()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(stop_event.set))
    if pool_name:
        await _ensure_pool(pool_name)
    runner = Runner("pulse990", _POLL_INTERVAL_SECONDS, prefetch_seconds=0, pause_on_shutdown=False)
    registry = _DeploymentRegistry(workspace, runner, pool_name)
    await registry.refresh()
    polling_task = None if pool_name else asyncio.create_task(_poll_for_runs(runner))
    on_ready()
    try:
        for iteration in count():
            if stop_event.is_set():
                break
            server.check_running()
            # An external server may be unavailable; the next iteration retries.
            with suppress(httpx.HTTPError):
                await registry.refresh()
                if iteration % _REFRESHES_PER_CRASH_CHECK == 0:
                    await asyncio.to_thread(mark_crashed_runs, workspace)
            await asyncio.sleep(_REFRESH_INTERVAL_SECONDS)
    finally:
        if polling_task:
            if runner.started:
                await runner.astop()
            else:
                polling_task.cancel()
            await asyncio.wait([polling_task])


async def _poll_for_runs(runner: Runner) -> None:
    # A runner that starts replaces the SIGTERM handler, and would stop only itself.
    handler = signal.getsignal(signal.SIGTERM)
    while not runner.stopping:
        asyncio.get_running_loop().call_soon(signal.signal, signal.SIGTERM, handler)
        try:
            await runner.start()
        except Exception as error:
            log.warning("Lost the connection to Prefect (%s). Retrying.", type(error).__name__)
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)


async def _ensure_pool(name: str) -> None:
    template = ProcessWorker.get_default_base_job_template()
    async with get_client() as client:
        with suppress(ObjectAlreadyExists):
            await client.create_work_pool(
                WorkPoolCreate(name=name, type="process", base_job_template=template)
            )


class _DeploymentRegistry:
    def __init__(self, workspace: WorkspacePaths, runner: Runner, pool_name: str | None) -> None:
        self._workspace, self._runner, self._pool_name = workspace, runner, pool_name
        self._settings = load_settings(workspace)
        self._registered: DeploymentOptions | None = None
        self._reports_url: str | None = None
        self._settings_modified_at = time.time()

    async def refresh(self) -> None:
        with suppress(FileNotFoundError):
            modified_at = self._workspace.settings.stat().st_mtime
            if modified_at != self._settings_modified_at:
                self._settings_modified_at = modified_at
                self._read_settings()
        options = DeploymentOptions.load(self._workspace, self._settings)
        if options != self._registered:
            for deployment in build_deployments(options, self._pool_name):
                await register_deployment(self._runner, deployment)
            if (url := get_reports_url(self._workspace, self._settings)) != self._reports_url:
                await update_report_links(self._workspace, url)
                self._reports_url = url
            self._registered = options

    def _read_settings(self) -> None:
        try:
            self._settings = load_settings(self._workspace)
        except InputError as error:
            log.warning("%s The schedule is unchanged.", error)
