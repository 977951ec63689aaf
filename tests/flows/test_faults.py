"""Fault injection: the published results stay intact, and the next run recovers unaided."""

import copy
import json
import os
import shutil
import signal
import subprocess
import time

import pandas as pd
import psutil
import pytest

from pulse990.flows.forecast import forecast, nightly
from pulse990.flows.server.launcher import LOOPBACK, Server, find_free_port
from pulse990.tasks.runs.record import get_published_directory, list_runs
from pulse990.tasks.storage.access import pull_mirror
from pulse990.tasks.storage.workspace import REPORT, WorkspacePaths
from tests.crash_injector import run_until_new_write
from tests.support import (
    EXECUTABLE,
    HEADER,
    build_environment,
    read_export,
    run_cli,
    start_process,
    wait_until,
    write_file,
    write_simulated_filings,
)

pytestmark = pytest.mark.slow


class FaultScenario:
    """A published workspace, a new archive, and the scores before and after it is ingested."""

    def __init__(self, directory):
        *self.old_paths, self.new_path = write_simulated_filings(
            directory / "filings", 300, range(2016, 2020), "xml"
        )
        self.template = directory / "template"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PULSE990_HOME", str(directory / "reference"))
            workspace = WorkspacePaths.locate()
            forecast([], list(map(str, self.old_paths)))
            shutil.copytree(workspace.root, self.template, ignore=shutil.ignore_patterns("prefect"))
            self.scores_before = read_export(workspace, "scores")
            forecast([], [str(self.new_path)])
            self.scores_after = read_export(workspace, "scores")
        self.run_arguments = ["run", "--source", self.new_path]

    def assert_published_results_intact(self, workspace):
        scores = read_export(workspace, "scores")
        assert scores.equals(self.scores_before) or scores.equals(self.scores_after)
        assert (
            (get_published_directory(workspace, "us") / REPORT)
            .read_text()
            .rstrip()
            .endswith("</html>")
        )

    def assert_next_run_recovers(self, workspace, **options):
        self.assert_published_results_intact(workspace)
        result = run_cli(*self.run_arguments, **options)
        assert result.returncode == 0, result.stderr
        pd.testing.assert_frame_equal(read_export(workspace, "scores"), self.scores_after)
        assert not workspace.scratch.exists() and all(
            run.state != "running" for run in list_runs(workspace)
        )
        return result.stderr


@pytest.fixture(scope="module")
def shared_scenario(tmp_path_factory, prefect_server):
    return FaultScenario(tmp_path_factory.mktemp("scenario"))


@pytest.fixture
def scenario(shared_scenario, workspace):
    shutil.copytree(shared_scenario.template, workspace.root)
    return shared_scenario


def wait_for_final_training(process, log):
    wait_until(lambda: "Training default, the final" in log.read_text() or process.poll())
    assert process.poll() is None, log.read_text()


def kill_at_every_kind_of_write(workspace, scenario, crash_points_path, steps):
    """Repeat the scenario's command until it succeeds, and return the writes that it died at."""
    write_file(crash_points_path, "")
    exit_code, logs = None, []
    while exit_code != 0:
        exit_code, log = run_until_new_write(scenario.run_arguments, crash_points_path)
        assert exit_code in (0, -signal.SIGKILL), log
        logs.append(log)
        scenario.assert_published_results_intact(workspace)
    assert "Training" not in scenario.assert_next_run_recovers(workspace)
    step_indices = [index for log in logs for index, step in enumerate(steps) if step in log]
    assert set(step_indices) == set(range(len(steps)))
    assert step_indices == sorted(step_indices), "a finished stage ran again"
    return crash_points_path.read_text()


def test_recovery_from_sigkill_at_every_kind_of_write(workspace, scenario, tmp_path):
    steps = ["Reading", "Building the panel", "Deriving", "Choosing", "Training", "Evaluating"]
    crash_points = kill_at_every_kind_of_write(workspace, scenario, tmp_path / "points", steps)
    for stage in ("catalog", "panel", "features", "folds", "models", "evaluations", "published"):
        assert stage in crash_points


def test_recovery_of_an_incremental_night_from_sigkill(workspace, scenario, tmp_path, monkeypatch):
    model_id = list_runs(workspace)[0].model_id
    eins = scenario.scores_before.query("year == 2018").ein.head(3)
    rows = (f"{ein},2019,50000,90000,3000,2900" for ein in eins)
    path = write_file(tmp_path / "new.csv", "\n".join([HEADER, *rows]))
    write_file(workspace.settings, json.dumps({"sources": [str(path)]}))
    reference = WorkspacePaths(shutil.copytree(workspace.root, tmp_path / "reference"))
    with monkeypatch.context() as patch:
        patch.setenv("PULSE990_HOME", str(reference.root))
        nightly()
    night = copy.copy(scenario)
    night.run_arguments, night.scores_after = ["nightly"], read_export(reference, "scores")

    steps = ["Reading", "Updating the panel", "Scoring", "Writing the report"]
    crash_points = kill_at_every_kind_of_write(workspace, night, tmp_path / "points", steps)
    for stage in ("catalog", "panel", "models", "published", "forecast_log"):
        assert stage in crash_points
    assert list_runs(workspace)[0].model_id == model_id
    assert len(workspace.list_outputs("panel")) == 1
    assert read_export(workspace, "panel").equals(read_export(reference, "panel"))


@pytest.mark.parametrize("spare_kilobytes", [0, 60, 1500])
def test_recovery_from_a_full_disk(workspace, scenario, tmp_path, spare_kilobytes):
    if subprocess.run("unshare -rm mount -t tmpfs small /mnt", shell=True).returncode:
        pytest.skip("this machine cannot mount a small disk")
    script = """
        cp -a "$PULSE990_HOME" saved && mount -t tmpfs small "$PULSE990_HOME"
        cp -a saved/. "$PULSE990_HOME"
        used=$(du -sk "$PULSE990_HOME" | cut -f1)
        mount -o remount,size=$((used + SPARE))k "$PULSE990_HOME"
        "$@"; status=$?
        cp -a "$PULSE990_HOME" left && exit $status
    """
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", EXECUTABLE, *scenario.run_arguments],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=build_environment(SPARE=str(spare_kilobytes)),
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert "the disk is full" in result.stderr.splitlines()[-1]
    shutil.rmtree(workspace.root)
    (tmp_path / "left").rename(workspace.root)
    scenario.assert_next_run_recovers(workspace)


def test_ctrl_c_stops_promptly_and_leaves_no_process(workspace, scenario, tmp_path):
    log = tmp_path / "run.log"
    with start_process(
        [EXECUTABLE, *scenario.run_arguments], log, build_environment(own_server=True)
    ) as run:
        wait_for_final_training(run, log)
        children = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(20) != 0
    assert children and not psutil.wait_procs(children, timeout=5)[1]
    assert "Traceback" not in log.read_text()
    scenario.assert_next_run_recovers(workspace)


def test_recovery_from_a_prefect_server_outage(workspace, scenario, tmp_path, monkeypatch):
    log, port = tmp_path / "run.log", find_free_port()
    with monkeypatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(workspace.prefect))
        patch.setenv("PREFECT_API_URL", f"http://{LOOPBACK}:{port}/api")
        workspace.prefect.mkdir()
        server = Server(workspace, "temporary", LOOPBACK, port)
        server.wait_until_ready()
        # By default each call to Prefect would wait a minute for it to come back.
        with start_process(
            [EXECUTABLE, *scenario.run_arguments],
            log,
            build_environment(PREFECT_CLIENT_MAX_RETRIES="0"),
        ) as run:
            wait_for_final_training(run, log)
            server._process.kill()
            assert run.wait(120) == 1
    assert "lost touch with the Prefect server" in log.read_text()
    assert "Traceback" not in log.read_text()
    scenario.assert_next_run_recovers(workspace)


def test_recovery_from_an_s3_outage(
    workspace, shared_scenario, tmp_path, s3_server, lake, monkeypatch
):
    monkeypatch.setenv("PULSE990_LAKE", lake)
    forecast([], list(map(str, shared_scenario.old_paths)))
    log, reader = tmp_path / "run.log", WorkspacePaths(tmp_path / "reader", lake)
    with start_process(
        [EXECUTABLE, *shared_scenario.run_arguments], log, build_environment(AWS_MAX_ATTEMPTS="1")
    ) as run:
        wait_for_final_training(run, log)
        s3_server.kill()
        assert run.wait(120) == 1
    assert f"Cannot reach {lake}" in log.read_text() and "Traceback" not in log.read_text()
    s3_server.start()
    pull_mirror(reader)
    assert read_export(reader, "scores").equals(shared_scenario.scores_before)
    assert "Training" not in shared_scenario.assert_next_run_recovers(WorkspacePaths.locate())
    pull_mirror(reader)
    assert read_export(reader, "scores").equals(shared_scenario.scores_after)


def test_export_and_lookup_during_a_run(workspace, scenario, tmp_path):
    log = tmp_path / "run.log"
    write_file(workspace.settings, "keep_runs: 1")
    with start_process([EXECUTABLE, *scenario.run_arguments], log, build_environment()) as run:
        wait_for_final_training(run, log)
        run.send_signal(signal.SIGSTOP)
        ein = scenario.scores_before.query("year == 2018").ein.iloc[0]
        assert "Forecast for fiscal 2019" in run_cli("lookup", ein).stdout
        assert read_export(workspace, "filings").year.max() == 2019
        run.send_signal(signal.SIGCONT)
        while run.poll() is None:
            scenario.assert_published_results_intact(workspace)
            time.sleep(0.2)
    assert read_export(workspace, "scores").equals(scenario.scores_after)
