"""Starts and stops a workspace's Prefect server, and connects this process to a server."""

import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Literal

from pulse990.flows.runtime.addresses import Addresses
from pulse990.flows.runtime.interrupts import defer_interrupts_during_imports
from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.garbage_collection import raise_gc_thresholds
from pulse990.tasks.storage.locks import acquire_write_lock, is_locked
from pulse990.tasks.storage.workspace import WorkspacePaths

if TYPE_CHECKING:
    from prefect.context import SettingsContext

LOOPBACK = "127.0.0.1"
PASSWORD_SETTING = "PREFECT_SERVER_API_AUTH_STRING"
# `os.environ` is shared, so the threads of one process run their flows one at a time.
_ENVIRONMENT_LOCK = threading.RLock()

Mode = Literal["temporary", "persistent", "reports"]


def get_external_api_url() -> str | None:
    return os.environ.get("PREFECT_API_URL") or None


def get_password() -> str | None:
    return os.environ.get(PASSWORD_SETTING) or os.environ.get("PREFECT_API_AUTH_STRING")


def prepare_environment(workspace: WorkspacePaths) -> None:
    """Set Prefect's variables, and those from which child processes get `workspace`."""
    os.environ |= {
        "PULSE990_HOME": str(workspace.root),
        "PULSE990_LAKE": workspace.lake_location or "",
        # A module in the working directory must not shadow a library in child processes.
        "PYTHONSAFEPATH": "1",
        "DO_NOT_TRACK": "1",
        "GX_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    # Prefect's logs are in the UI, so the terminal shows only pulse990's.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    workspace.prefect.mkdir(parents=True, exist_ok=True)


def use_own_server(workspace: WorkspacePaths, api_url: str) -> None:
    os.environ |= {"PREFECT_HOME": str(workspace.prefect), "PREFECT_API_URL": api_url}
    # A key left over from Prefect Cloud would be sent in place of the password.
    os.environ.pop("PREFECT_API_KEY", None)
    if password := get_password():
        os.environ["PREFECT_API_AUTH_STRING"] = password
    os.environ["no_proxy"] = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK])
    )


class Server:
    """A process that runs `flows.server.app`. It exits when this one does, even if killed."""

    def __init__(self, workspace: WorkspacePaths, mode: Mode, host: str, port: int) -> None:
        self._log_path = workspace.server_log
        with self._log_path.open(
            "a" if mode == "temporary" and is_locked(workspace.serve_lock) else "w"
        ) as log_file:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "pulse990.flows.server.app", mode, host, str(port)],
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                cwd=workspace.prefect,
                # SIGINT must not reach the server, so that runs can report their final state.
                start_new_session=True,
            )
        self._address = (get_client_host(host), port)

    def wait_until_ready(self) -> None:
        while True:
            self.check_running()
            try:
                socket.create_connection(self._address, timeout=1).close()
                return
            except OSError:
                time.sleep(0.02)

    def check_running(self) -> None:
        if self._process.poll() is not None:
            raise InputError(f"The Prefect server stopped. Its log is {self._log_path}.")

    def stop(self) -> None:
        try:
            self._process.communicate(timeout=15)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def get_client_host(host: str) -> str:
    """Return the host name at which this machine reaches a server that listens on `host`."""
    return {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)


def format_http_url(host: str, port: int) -> str:
    name = get_client_host(host)
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


def find_free_port(host: str = LOOPBACK, port: int = 0) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as probe:
        return probe.getsockname()[1]


@contextmanager
def connect_to_prefect(workspace: WorkspacePaths, will_train: bool = False) -> Iterator[None]:
    """Use the user's server, else the one that `serve` runs, else a temporary one.

    Calls may be nested for one workspace, and then share the outermost call's server.
    """
    with _ENVIRONMENT_LOCK, restore_process_state(), ExitStack() as stack:
        is_first_start = not workspace.server_log.exists()
        prepare_environment(workspace)
        server, is_external = None, bool(get_external_api_url())
        if not is_external:
            if api_url := _find_persistent_api_url(workspace):
                use_own_server(workspace, api_url)
            else:
                stack.enter_context(acquire_write_lock(workspace))
                port = find_free_port()
                use_own_server(workspace, f"{format_http_url(LOOPBACK, port)}/api")
                server = Server(workspace, "temporary", LOOPBACK, port)
                stack.callback(server.stop)
        stack.enter_context(reload_prefect_settings())
        # Before the wait, so that this slow import overlaps with the server's start-up.
        import prefect.main  # noqa: F401

        if server:
            _preload_libraries(is_first_start and will_train)
            server.wait_until_ready()
        elif is_external:
            check_api_connection()
        stack.callback(flush_prefect)
        yield


def _preload_libraries(includes_keras: bool) -> None:
    """Use the seconds in which a server starts on another core; the first time, twice as many."""
    if os.process_cpu_count() == 1:
        return
    with raise_gc_thresholds(), defer_interrupts_during_imports():
        import pulse990.tasks.validate.suite

        if includes_keras:
            import pulse990.tasks.train.build  # noqa: F401


@contextmanager
def restore_process_state() -> Iterator[None]:
    """Undo the block's changes to `os.environ`, and what a first import of Prefect took from it."""
    environment, root_handlers = dict(os.environ), list(logging.root.handlers)
    was_imported = "prefect" in sys.modules
    try:
        yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ |= environment
        if not was_imported and "prefect" in sys.modules:
            import prefect.context

            prefect.context.GLOBAL_SETTINGS_CONTEXT = _read_prefect_settings()
            logging.root.handlers = root_handlers


def reload_prefect_settings() -> AbstractContextManager:
    """Make Prefect see the current `os.environ` within the block, if it is already imported."""
    return _read_prefect_settings() if "prefect" in sys.modules else nullcontext()


def _read_prefect_settings() -> SettingsContext:
    from prefect.context import SettingsContext, get_settings_context
    from prefect.settings import Settings

    return SettingsContext(profile=get_settings_context().profile, settings=Settings())


def _find_persistent_api_url(workspace: WorkspacePaths) -> str | None:
    addresses = Addresses.load(workspace)
    if is_locked(workspace.serve_lock) and (get_password() or not addresses.needs_password):
        return addresses.api
    return None


def check_api_connection() -> None:
    import httpx
    from prefect.client.orchestration import get_client
    from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    try:
        with (
            temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
            get_client(sync_client=True) as client,
        ):
            client.read_flows(limit=1)
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        problem = f"answers {status}" if status else "does not answer"
        raise InputError(
            f"The Prefect server that PREFECT_API_URL names {problem}. Check it and its password "
            "or key, or unset PREFECT_API_URL to use the home's own server."
        ) from None


def flush_prefect() -> None:
    """Send the logs and task states that are still queued, before the server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    # In a thread: under a running event loop, as in a notebook, `drain_all` does not block.
    with ThreadPoolExecutor(1) as executor:
        for worker in (APILogWorker, EventsWorker):
            executor.submit(worker.drain_all, timeout=10).result()
