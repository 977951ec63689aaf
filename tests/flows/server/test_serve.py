"""`serve` as its own process, with a real browser and a real schedule."""

import re
import signal
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
from playwright.sync_api import expect
from prefect.utilities.names import generate_slug

from pulse990.flows.runtime.run_names import is_generated_name
from pulse990.flows.server.launcher import find_free_port
from pulse990.tasks.report.history import load_changes
from pulse990.tasks.runs.record import get_published_directory, list_runs
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import (
    EXECUTABLE,
    build_environment,
    run_cli,
    start_process,
    wait_until,
    write_file,
    write_simulated_filings,
)

pytestmark = pytest.mark.slow

UTICA_ZIPS = ["13501", "13502"]


@contextmanager
def start_serve(workspace, **variables):
    port, log = find_free_port(), workspace.root.with_name("serve.log")
    env = build_environment(own_server=True, **variables)
    with start_process([EXECUTABLE, "serve", "--port", port], log, env) as process:
        wait_until(lambda: "Ctrl-C stops" in log.read_text() or process.poll() is not None)
        assert f"http://127.0.0.1:{port}" in log.read_text(), log.read_text()
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30) as client:
            yield client, process
    assert "Traceback" not in log.read_text()


def list_flow_runs(api, *states):
    runs = api.post("/api/flow_runs/filter", json={"sort": "START_TIME_ASC"}).json()
    return [run for run in runs if run["state_name"] in states]


def test_region_added_after_startup_runs_from_the_ui(workspace, tmp_path, browser):
    write_simulated_filings(tmp_path / "filings", 200, range(2018, 2020), zips=UTICA_ZIPS)
    with start_serve(workspace) as (api, process):
        assert run_cli("ingest", tmp_path / "filings", own_server=True).returncode == 0
        assert [run["name"] for run in list_flow_runs(api, "Completed")] == ["filings"]
        write_file(workspace.regions / "utica.yaml", f"title: Utica\nzips: {UTICA_ZIPS}")

        page = browser.new_page()
        page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
        page.goto(str(api.base_url))
        page.get_by_role("link", name="Deployments").first.click()
        page.get_by_role("link", name="forecast").first.click()
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_role("menuitem", name="Custom run").click()
        page.get_by_role("button", name="Select Regions").click()
        page.get_by_placeholder("Search...").fill("New York")
        expect(page.get_by_role("option")).to_have_text(["New York (ny)"])
        page.get_by_placeholder("Search...").fill("")
        page.get_by_role("option", name="utica").click()
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Submit").click()
        page.get_by_role("button", name="View run").click()
        expect(page.locator("main")).to_contain_text("Completed", timeout=180_000)
        wait_until(lambda: len(list_flow_runs(api, "Completed")) == 2)
        assert list_flow_runs(api, "Completed")[1]["name"] == "utica"
        page.get_by_role("tab", name="Artifacts").click()
        page.reload()
        for key in ("validation-findings", "metrics", "report-utica"):
            expect(page.get_by_role("heading", name=key)).to_be_visible()
        page.get_by_role("link", name="watchlist-utica").click()
        page.goto(page.get_by_role("link", name="Open the report").get_attribute("href"))
        expect(page.locator("h1")).to_have_text("Utica")
        page.select_option("[name=list]", "all")
        assert page.url.endswith("#list=all")
        with page.expect_download() as download:
            page.click("#download")
        assert download.value.suggested_filename == "utica-all.csv"
        assert api.get(page.url.replace("report.html", "scores.parquet")).status_code == 404
        page.get_by_role("link", name="Two-page brief").click()
        expect(page).to_have_title("Utica: board brief")

        experiment = api.get("/api/deployments/name/experiment/experiment").json()["id"]
        invalid_body = {"parameters": {"horizon": -1}}
        assert api.post(
            f"/api/deployments/{experiment}/create_flow_run", json=invalid_body
        ).is_error
        assert api.get("/reports/%2e%2e/utica/report.html").status_code == 404

        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert children and not psutil.wait_procs(children, timeout=5)[1]

    with start_serve(workspace) as (api, _):
        for key in ("report-utica", "watchlist-utica"):
            link = re.search(
                r"\((http.*?)\)", api.get(f"/api/artifacts/{key}/latest").json()["data"]
            )
            assert link[1].startswith(str(api.base_url)) and api.get(link[1]).status_code == 200


@pytest.fixture(scope="module")
def served_workspace(tmp_path_factory):
    workspace = WorkspacePaths(tmp_path_factory.mktemp("served") / "home")
    with start_serve(workspace, PULSE990_HOME=str(workspace.root)) as (api, _):
        yield workspace, api


def read_deployment(api, name):
    return api.get(f"/api/deployments/name/{name}/{name}").json()


def submit_run(api, deployment_name, **body):
    deployment_id = read_deployment(api, deployment_name)["id"]
    return api.post(f"/api/deployments/{deployment_id}/create_flow_run", json=body)


def wait_for_state(api, run_id, state_name):
    wait_until(lambda: api.get(f"/api/flow_runs/{run_id}").json()["state_name"] == state_name)


def read_log(api, run_id):
    lines = api.post("/api/logs/filter", json={"logs": {"flow_run_id": {"any_": [run_id]}}}).json()
    return "\n".join(line["message"] for line in lines)


def wait_for_exit(workspace, run_id):
    """`serve` removes a run's lock file once its process has ended and sent its last logs."""
    wait_until(lambda: not (workspace.live_runs / run_id).exists())


def test_concurrent_submissions_all_succeed(served_workspace):
    _, api = served_workspace
    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2099-01-01T00:00:00Z"}}
    with ThreadPoolExecutor(8) as pool:
        responses = pool.map(lambda _: submit_run(api, "forecast", state=state), range(40))
        assert Counter(response.status_code for response in responses) == {201: 40}


def test_registering_again_keeps_the_users_changes(served_workspace):
    workspace, api = served_workspace
    before = {name: read_deployment(api, name) for name in ("nightly", "forecast")}
    for deployment in before.values():
        schedules = [{"schedule": {"cron": "0 5 1 1 *"}, "active": True}]
        api.post(f"/api/deployments/{deployment['id']}/schedules", json=schedules)
    nightly_url = f"/api/deployments/{before['nightly']['id']}"
    schedule_id = before["nightly"]["schedules"][0]["id"]
    api.patch(f"{nightly_url}/schedules/{schedule_id}", json={"active": False})
    changes = {"tags": ["ours"], "parameters": {"regions": ["ny"]}, "paused": True}
    api.patch(f"/api/deployments/{before['forecast']['id']}", json=changes).raise_for_status()

    write_file(workspace.settings, "schedule: '0 4 1 1 *'")
    assert (
        run_cli("regions", "add", "north", "--state", "VT", "--home", workspace.root).returncode
        == 0
    )
    wait_until(lambda: "north" in str(read_deployment(api, "compare")["parameter_openapi_schema"]))
    nightly, forecast = read_deployment(api, "nightly"), read_deployment(api, "forecast")
    assert {s["schedule"]["cron"]: s["active"] for s in nightly["schedules"]} == {
        "0 4 1 1 *": False,
        "0 5 1 1 *": True,
    }
    assert len(forecast["schedules"]) == 1
    assert {name: forecast[name] for name in changes} == changes


def test_run_with_a_typo_keeps_its_name_and_logs_only_the_cause(served_workspace):
    workspace, api = served_workspace
    run_id = submit_run(
        api, "ingest", name="board-meeting", parameters={"sources": ["typo"]}
    ).json()["id"]
    wait_for_state(api, run_id, "Failed")
    wait_for_exit(workspace, run_id)
    log = read_log(api, run_id)
    assert re.search("There is no file or .* at 'typo'", log)
    assert "unexpected" not in log and "Traceback" not in log
    assert api.get(f"/api/flow_runs/{run_id}").json()["name"] == "board-meeting"


def test_cancelled_run_is_not_a_crash(served_workspace):
    workspace, api = served_workspace
    # It accepts the connection and never responds.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        source = f"http://127.0.0.1:{listener.getsockname()[1]}/filings.csv"
        run_id = submit_run(api, "ingest", parameters={"sources": [source]}).json()["id"]
        with listener.accept()[0]:
            api.post(f"/api/flow_runs/{run_id}/set_state", json={"state": {"type": "CANCELLING"}})
            wait_for_state(api, run_id, "Cancelled")
    wait_for_exit(workspace, run_id)
    assert list_runs(workspace)[0].state == "cancelled"
    log = read_log(api, run_id)
    assert "cancelled" in log and "crash" not in log.lower()


def test_generated_run_names_are_distinguished_from_typed_ones():
    assert all(is_generated_name(generate_slug(2)) for _ in range(500))
    assert all(map(is_generated_name, ["Tasty-Paella", "Small-Köfte"]))
    assert not any(map(is_generated_name, ["board-meeting", "Small-test", "Q3 review", "ny"]))


def test_a_schedule_fires_twice_and_survives_a_restart(workspace, tmp_path):
    *earlier_paths, newest = write_simulated_filings(
        tmp_path / "all", 200, range(2018, 2021), "xml"
    )
    for path in earlier_paths:
        write_file(workspace.root / "inbox" / path.name, path.read_bytes())
    write_file(workspace.settings, "schedule: '* * * * *'\nsources: [inbox]")
    with start_serve(workspace, PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS="2") as (api, _):
        wait_until(lambda: list_flow_runs(api, "Completed"), 240)
        newest.rename(workspace.root / "inbox" / newest.name)
        wait_until(lambda: len(list_flow_runs(api, "Completed")) == 2, 240)
        second = {"flow_run_id": {"any_": [list_flow_runs(api, "Completed")[1]["id"]]}}
        write_file(workspace.settings, "schedule: '0 3 1 1 *'\nsources: [inbox]")
        tasks = api.post("/api/task_runs/filter", json={"task_runs": second}).json()
        assert [t["name"] for t in tasks if "ingest" in t["name"]] == [f"ingest {newest.name}"]
        logs = api.post("/api/logs/filter", json={"logs": second}).json()
        assert f"Reading {newest.name}" in [line["message"] for line in logs]
        report_directory = get_published_directory(workspace, "us")
        assert load_changes(report_directory)[0].new_filings > 150
        assert re.search(
            "New or amended filings from 1", (report_directory / "report.html").read_text()
        )

    run_count = len(list_runs(workspace))
    with start_serve(workspace) as (api, _):
        nightly = api.get("/api/deployments/name/nightly/nightly").json()
        (schedule,) = nightly["schedules"]
        assert schedule["active"] and not nightly["paused"]
        assert schedule["schedule"]["cron"] == "0 3 1 1 *"
        # Three overdue runs simulate those that were missed while the server was down.
        due = {"scheduled_time": (datetime.now(UTC) - timedelta(seconds=1)).isoformat()}
        missed = {"state": {"type": "SCHEDULED", "state_details": due}, "tags": ["auto-scheduled"]}
        for _ in range(3):
            api.post(f"/api/deployments/{nightly['id']}/create_flow_run", json=missed)
        wait_until(lambda: len(list_flow_runs(api, "Skipped")) == 2)
        assert len(list_runs(workspace)) == run_count + 1


@pytest.mark.parametrize(
    ("host", "message"),
    [("0.0.0.0", "PREFECT_SERVER_API_AUTH_STRING"), ("127.0.0.1", "Choose another --port")],
)
def test_serve_rejects_a_public_host_without_password_or_a_busy_port(workspace, host, message):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_cli(
            "serve", "--host", host, "--port", listener.getsockname()[1], own_server=True
        )
    assert result.returncode == 1 and message in result.stderr
