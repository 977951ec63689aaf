"""`run_flow` in a program that uses Prefect itself, and with secrets in a source's URL."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from pulse990.flows.server.local_run import run_flow
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.locks import is_locked
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import HEADER, QuietHandler, build_environment, start_http_server, write_file

TABLE = f"{HEADER}\n123456789,2020,9,8,4,1"

PROGRAM = """
import asyncio, json, os, sys
from pathlib import Path

if sys.argv[1] == "True":
    import prefect.main

from pulse990.flows.server.local_run import run_flow
from pulse990.tasks.storage.workspace import WorkspacePaths

def ingest_into(name):
    return run_flow("ingest", WorkspacePaths(Path(name).resolve()), {"sources": ["t.csv"]}).state

async def ingest_as_in_a_notebook(name):
    return ingest_into(name)

environment = dict(os.environ)
states = [ingest_into("first"), asyncio.run(ingest_as_in_a_notebook("second"))]
from prefect.settings import get_current_settings
settings = get_current_settings()
print(json.dumps([states, dict(os.environ) == environment, settings.api.url, str(settings.home)]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_prefect_imported", [False, True])
def test_runs_on_two_workspaces_leave_the_process_unchanged(tmp_path, is_prefect_imported):
    write_file(tmp_path / "t.csv", TABLE)
    prefect_home = str(tmp_path / "own-prefect")
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM, str(is_prefect_imported)],
        env=build_environment(own_server=True, PREFECT_HOME=prefect_home),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    assert json.loads(result.stdout) == [["completed"] * 2, True, None, prefect_home]
    for name in ("first", "second"):
        assert Catalog.load(WorkspacePaths(tmp_path / name)).total.filing_count == 1
        assert (tmp_path / name / "prefect/prefect.db").exists()
    assert not Path(prefect_home, "prefect.db").exists()


def test_the_workspace_and_url_secrets_reach_the_flow_but_not_prefect(tmp_path, prefect_server):
    class Handler(QuietHandler):
        def do_GET(self):
            is_authorized = self.path.endswith("?token=hunter2")
            self.send_response(200 if is_authorized else 403)
            self.send_header("Content-Length", str(len(TABLE)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(TABLE.encode())

        do_HEAD = do_GET

    workspace, environment = WorkspacePaths(tmp_path), dict(os.environ)
    with start_http_server(Handler) as url:
        run = run_flow("ingest", workspace, {"sources": [f"{url}/t.csv?token=hunter2"]})
    assert Catalog.load(workspace).total.filing_count == 1
    assert dict(os.environ) == environment
    assert not is_locked(workspace.live_runs / run.flow_run_id)
    flow_run = httpx.get(f"{prefect_server}/flow_runs/{run.flow_run_id}")
    assert flow_run.json()["parameters"].keys() == {"sources", "columns"}
    assert "hunter2" not in flow_run.text + run.model_dump_json() + workspace.catalog.read_text()
