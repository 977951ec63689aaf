"""compose.yaml's own commands and variables, run as plain processes on loopback."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from pulse990.flows.server.deployments import DEFINITIONS_PATH
from pulse990.flows.server.launcher import find_free_port
from tests.support import (
    build_environment,
    require_executable,
    start_process,
    wait_until,
    write_file,
    write_simulated_filings,
)

SECRETS = {"PULSE990_LOGIN": "ann:secret", "POSTGRES_PASSWORD": "secret"}


@contextmanager
def start_postgresql(port):
    user_prefix = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)

        def run_program(name, *arguments):
            command = [*user_prefix, require_executable(name), *arguments]
            subprocess.run(command, check=True, cwd=directory, stdout=subprocess.DEVNULL)

        run_program("initdb", "-U", "prefect", "-A", "trust", "data")
        run_program("pg_ctl", "-D", "data", "-o", f"-h 127.0.0.1 -p {port} -k {directory}", "start")
        try:
            run_program("createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "prefect", "prefect")
            yield
        finally:
            run_program("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@pytest.mark.slow
def test_worker_runs_deployment_from_server_on_postgresql(workspace, tmp_path):
    compose = [
        require_executable("docker-compose"),
        "-f",
        DEFINITIONS_PATH.with_name("compose.yaml"),
    ]
    text = subprocess.check_output(
        [*compose, "config", "--format", "json"], env=os.environ | SECRETS, text=True
    )
    services = json.loads(text)["services"]
    database_port, server_port, reports_port = find_free_port(), find_free_port(), find_free_port()
    replacements = {
        "database:5432": f"127.0.0.1:{database_port}",
        "server:4200": f"127.0.0.1:{server_port}",
    }
    replacements |= {"/tmp/prefect-ui": str(tmp_path / "ui")}
    arguments = {"0.0.0.0": "127.0.0.1", "4200": server_port, "4201": reports_port}

    def build_service_environment(name):
        variables_json = json.dumps(services[name]["environment"])
        for original, replacement in replacements.items():
            variables_json = variables_json.replace(original, replacement)
        local_variables = {
            "PREFECT_HOME": str(tmp_path / name),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        }
        return build_environment(own_server=True, **local_variables, **json.loads(variables_json))

    def start_service(name):
        first, *rest = services[name]["command"]
        command = [Path(sys.executable).with_name(first), *(arguments.get(a, a) for a in rest)]
        return start_process(command, tmp_path / f"{name}.log", build_service_environment(name))

    def get_json(path):
        with suppress(httpx.TransportError):
            response = api.get(path)
            return response.is_success and response.json()

    write_simulated_filings(workspace.root / "inbox", 200, range(2018, 2020))
    write_file(workspace.settings, "schedule: 30 4 1 1 *\nsources: [inbox]")
    api = httpx.Client(base_url=f"http://127.0.0.1:{server_port}/api", auth=("ann", "secret"))
    with ExitStack() as stack:
        stack.enter_context(start_postgresql(database_port))
        stack.enter_context(start_service("server"))
        wait_until(lambda: get_json("/health"))
        stack.enter_context(start_service("deployments"))
        stack.enter_context(start_service("worker"))
        wait_until(lambda: "Ctrl-C" in (tmp_path / "deployments.log").read_text())

        deploy = ["deploy", "--all", "--prefect-file", DEFINITIONS_PATH]
        subprocess.run(
            [Path(sys.executable).with_name("prefect"), "--no-prompt", *deploy],
            env=build_service_environment("worker"),
            cwd=tmp_path,
            check=True,
        )
        nightly = get_json("/deployments/name/nightly/nightly")
        assert [entry["schedule"]["cron"] for entry in nightly["schedules"]] == ["30 4 1 1 *"]
        run_id = api.post(f"/deployments/{nightly['id']}/create_flow_run", json={}).json()["id"]
        wait_until(lambda: get_json(f"/flow_runs/{run_id}")["end_time"], 240)
        assert get_json(f"/flow_runs/{run_id}")["state_name"] == "Completed"

        link = get_json("/artifacts/report-us/latest")["data"].partition("(")[2].rstrip(")")
        assert httpx.get(link).status_code == 401
        assert "watchlist" in httpx.get(link, auth=("ann", "secret")).text
