"""The server process: Prefect's API and UI, and the workspace's reports."""

import base64
import gc
import os
import re
import secrets
import sys
import threading
from functools import partial

import uvicorn
from filelock import FileLock
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from pulse990.flows.runtime.addresses import REPORTS_PATH
from pulse990.flows.server.launcher import format_http_url, get_password
from pulse990.tasks.execution.garbage_collection import raise_gc_thresholds
from pulse990.tasks.storage.workspace import BRIEF, REPORT, WorkspacePaths


def send_report(workspace: WorkspacePaths, request: Request) -> Response:
    """Serve a report or brief, and no other file of `workspace`, under Prefect's password."""
    if password := get_password():
        expected = b"Basic " + base64.b64encode(password.encode())
        if not secrets.compare_digest(request.headers.get("Authorization", "").encode(), expected):
            return Response(status_code=401, headers={"WWW-Authenticate": 'Basic realm="pulse990"'})
    region, output = request.path_params["region"], request.path_params["output"]
    path = workspace.get_region_directory(region) / output / request.path_params["page"]
    is_page = re.fullmatch(r"[\w-]+", region + output) and path.name in (REPORT, BRIEF)
    if not is_page or not path.is_file():
        return PlainTextResponse("There is no such report. Those of old runs are pruned.", 404)
    # Sandboxed, because the UI keeps its password under this same origin.
    return FileResponse(
        path,
        headers={"Content-Security-Policy": "sandbox allow-scripts allow-popups allow-downloads"},
    )


def build_app(workspace: WorkspacePaths, mode: str) -> ASGIApp:
    reports = Route(
        f"{REPORTS_PATH}/{{region}}/{{output}}/{{page}}", partial(send_report, workspace)
    )
    if mode == "reports":
        return Starlette(routes=[reports])
    from prefect.server.api.server import create_app

    from pulse990.flows.server.sqlite_transactions import (
        configure_database,
        use_immediate_transactions,
    )

    configure_database()
    app = create_app(ephemeral=mode == "temporary", final=True)
    app.router.routes.insert(0, reports)
    return use_immediate_transactions(app)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, startup_lock: FileLock) -> None:
        super().__init__(config)
        self._startup_lock = startup_lock

    async def startup(self, sockets: list | None = None) -> None:
        # Two servers must not migrate one database at once.
        with self._startup_lock, raise_gc_thresholds():
            await super().startup(sockets)


def main(mode: str, host: str, port: str) -> None:
    workspace = WorkspacePaths.locate()
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "WARNING"
    # Relative, so that the UI works under whatever name the browser reached it by.
    os.environ.setdefault("PREFECT_UI_API_URL", "/api")
    # By default Prefect writes these into its own package, which may be read-only.
    os.environ.setdefault("PREFECT_UI_STATIC_DIRECTORY", str(workspace.ui_files))
    # By default any web page that the user opens could call the API on loopback.
    os.environ.setdefault("PREFECT_SERVER_CORS_ALLOWED_ORIGINS", format_http_url(host, int(port)))
    # By default a 503 leaves nothing in the log.
    os.environ.setdefault("PREFECT_SERVER_LOG_RETRYABLE_ERRORS", "true")
    if mode == "temporary":
        # Only the UI's Blocks page needs their types.
        os.environ.setdefault("PREFECT_API_BLOCKS_REGISTER_ON_START", "false")
        # Otherwise Prefect's services copy the UI's files, which this server never sends.
        os.environ.setdefault("PREFECT_SERVER_UI_ENABLED", "false")
    with raise_gc_thresholds():
        app = build_app(workspace, mode)
        gc.freeze()
    config = uvicorn.Config(
        app,
        host,
        int(port),
        log_level="warning",
        timeout_graceful_shutdown=2,
    )
    server = _Server(config, FileLock(workspace.server_startup_lock))

    def stop_with_parent() -> None:
        # The pipe closes when the parent process stops the server, or dies.
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run()
    gc.freeze()


if __name__ == "__main__":
    main(*sys.argv[1:])
