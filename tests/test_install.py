"""The package as users install it: in a new environment, without constraints or a checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from pulse990.flows.server.launcher import find_free_port
from tests.support import build_environment, start_process, wait_until, write_file

ROOT = Path(__file__).parent.parent
UV = str(Path(sys.executable).with_name("uv"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as `uv build` does by default."""
    output_directory = tmp_path_factory.mktemp("dist")
    subprocess.run([UV, "build", "--quiet", "--out-dir", output_directory, ROOT], check=True)
    (path,) = output_directory.glob("*.whl")
    return path


@pytest.fixture
def working_directory(tmp_path):
    """Holds a user's own modules, named like this repository's top-level directories."""
    for name in ("tasks.py", "flows/__init__.py", "schemas.py", "deployments.py"):
        write_file(tmp_path / "work" / name, f"raise SystemExit('imported the local {name}')")
    return tmp_path / "work"


def install_tool(requirement, directory):
    """Install as the README does, and return the executable and the variables to run it with."""
    variables = build_environment(
        own_server=True,
        UV_TOOL_DIR=str(directory / "tools"),
        UV_TOOL_BIN_DIR=str(directory / "bin"),
        PULSE990_HOME=str(directory / "home"),
    )
    for name in ("PYTHONPATH", "PYTHONSAFEPATH", "PYTHONDONTWRITEBYTECODE"):
        variables.pop(name, None)
    install = [UV, "tool", "install", "--quiet", "--python", sys.executable, str(requirement)]
    subprocess.run(install, env=variables, cwd=directory, check=True)
    return directory / "bin/pulse990", variables


def test_wheel_has_one_top_level_package(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/")[0] for name in names if ".dist-info/" not in name} == {"pulse990"}
    assert {
        "pulse990/py.typed",
        "pulse990/deployments/prefect.yaml",
        "pulse990/schemas/recipes/default.yaml",
        "pulse990/tasks/report/templates/report.html",
    } <= set(names)


@pytest.mark.slow
def test_git_url_install_runs_the_demo(tmp_path, working_directory):
    executable, variables = install_tool(f"git+{ROOT.as_uri()}", tmp_path)
    result = subprocess.run(
        [executable, "demo"], env=variables, cwd=working_directory, capture_output=True, text=True
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    assert list(tmp_path.glob("home/demo/results/regions/mohawk-valley/*/report.html"))


@pytest.mark.slow
def test_wheel_install_updates_and_runs_a_deployment_of_release_0_1(
    wheel, tmp_path, working_directory
):
    executable, variables = install_tool(wheel, tmp_path)
    simulate = ["simulate", tmp_path / "filings", "--organizations", "150", "--years", "2"]
    subprocess.run([executable, *simulate], env=variables, check=True)
    port, log = find_free_port(), working_directory / "serve.log"
    api = httpx.Client(base_url=f"http://127.0.0.1:{port}/api", timeout=30)

    with start_process([executable, "serve", "--port", port], log, variables):
        wait_until(lambda: "Ctrl-C stops" in log.read_text())
        path = f"/deployments/{api.get('/deployments/name/forecast/forecast').json()['id']}"
        api.patch(path, json={"entrypoint": "flows.forecast.forecast"}).raise_for_status()

    with start_process([executable, "serve", "--port", port], log, variables):
        wait_until(lambda: "Ctrl-C stops" in log.read_text())
        assert api.get(path).json()["entrypoint"].startswith("pulse990.")
        parameters = {"sources": [str(tmp_path / "filings")]}
        run_id = api.post(f"{path}/create_flow_run", json={"parameters": parameters}).json()["id"]
        wait_until(lambda: api.get(f"/flow_runs/{run_id}").json()["end_time"], 400)
        assert api.get(f"/flow_runs/{run_id}").json()["state_name"] == "Completed"
    assert list(tmp_path.glob("home/results/regions/us/*/report.html"))
