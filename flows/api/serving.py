"""Runs the Prefect server, the report server and the deployments until interrupted."""

import asyncio
import ipaddress
import os
from collections.abc import Callable
from contextlib import ExitStack

from filelock import FileLock, Timeout

from pulse990.flows.runtime.addresses import REPORTS_PATH, Addresses
from pulse990.flows.server import launcher
from pulse990.schemas.errors import InputError
from pulse990.tasks.storage.settings import ensure_settings_file, load_settings
from pulse990.tasks.storage.workspace import WorkspacePaths

# Takes the server's URL, and whether PREFECT_API_URL names another server for the flows.
type ReadyCallback = Callable[[str, bool], None]


def serve_workspace(
    workspace: WorkspacePaths, host: str, port: int, pool: str | None, on_ready: ReadyCallback
) -> None:
    is_external = bool(launcher.get_external_api_url())
    password = launcher.get_password() if is_external else os.environ.get(launcher.PASSWORD_SETTING)
    if not _is_loopback(host) and not password:
        raise InputError(
            f"Anyone who can reach {host} could start runs and read reports. Set "
            f"{launcher.PASSWORD_SETTING} to `user:password` first."
        )
    load_settings(workspace)
    ensure_settings_file(workspace)
    with launcher.restore_process_state(), ExitStack() as stack:
        launcher.prepare_environment(workspace)
        try:
            stack.enter_context(FileLock(workspace.serve_lock, timeout=1))
        except Timeout:
            raise InputError(f"`pulse990 serve` is already running on {workspace.root}.") from None
        try:
            launcher.find_free_port(host, port)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port."
            ) from None
        # Until this server responds, other processes must not send runs to it.
        Addresses().save(workspace)
        url = launcher.format_http_url(host, port)
        if not is_external:
            launcher.use_own_server(workspace, f"{url}/api")
        stack.enter_context(launcher.reload_prefect_settings())
        if is_external:
            launcher.check_api_connection()
        server = launcher.Server(workspace, "reports" if is_external else "persistent", host, port)
        stack.callback(server.stop)
        from pulse990.flows.server.runner import run_deployments

        server.wait_until_ready()
        Addresses(
            api=None if is_external else f"{url}/api",
            needs_password=bool(password),
            reports=url + REPORTS_PATH,
        ).save(workspace)
        asyncio.run(run_deployments(workspace, server, pool, lambda: on_ready(url, is_external)))
        launcher.flush_prefect()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
