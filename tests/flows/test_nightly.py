"""What the nightly flow rebuilds, publishes, notifies and prunes."""

import json
import shutil
import signal
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import httpx
import numpy as np
import pandas as pd
import pytest
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter

from pulse990.flows.forecast import experiment, nightly
from pulse990.flows.request import Request
from pulse990.flows.runtime.night_summary import describe_change
from pulse990.schemas.errors import InputError
from pulse990.tasks.report.changes import compare_scores, update_change_history
from pulse990.tasks.report.history import Change, ScoreChange, load_changes, save_changes
from pulse990.tasks.runs.pruning import prune_runs
from pulse990.tasks.runs.record import (
    Run,
    get_published_directory,
    list_runs,
    load_published_run_ids,
    publish_run,
)
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import (
    EXECUTABLE,
    HEADER,
    QuietHandler,
    build_environment,
    read_export,
    run_cli,
    start_http_server,
    start_process,
    wait_until,
    write_file,
    write_simulated_filings,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def published_workspace(tmp_path_factory, prefect_server):
    directory = tmp_path_factory.mktemp("night")
    workspace = WorkspacePaths(directory / "home")
    write_simulated_filings(directory / "inbox", 400, range(2017, 2020))
    write_file(
        workspace.settings,
        f"sources: {directory / 'inbox'}\nnotification_block: custom-webhook/alerts\n",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PULSE990_HOME", str(workspace.root))
        nightly()
    return workspace


@pytest.fixture
def workspace(workspace, published_workspace):
    shutil.copytree(published_workspace.root, workspace.root)
    (workspace.root / "inbox").mkdir()
    write_settings(workspace, "sources: [inbox]")
    return workspace


def write_settings(workspace, text):
    write_file(workspace.settings, f"notification_block: custom-webhook/alerts\n{text}")


def read_artifacts(run):
    with get_client(sync_client=True) as client:
        return client.read_artifacts(flow_run_filter=FlowRunFilter(id={"any_": [run.flow_run_id]}))


@pytest.fixture(autouse=True)
def messages(prefect_server):
    received = []

    class Webhook(QuietHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with start_http_server(Webhook) as url:
        content = {"subject": "{{subject}}", "body": "{{body}}"}
        block = CustomWebhookNotificationBlock(name="alerts", url=url, json_data=content)
        block.save("alerts", overwrite=True)
        yield received


def test_no_op_run_imports_no_model_library_and_keeps_its_report(workspace):
    before = get_published_directory(workspace, "us")
    code = (
        "import sys; from pulse990.flows.forecast import nightly; nightly();"
        "print({'keras', 'tensorflow', 'great_expectations', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert get_published_directory(workspace, "us") == before
    newest = list_runs(workspace)[0]
    assert len(newest.checksums) == 7 and newest.training.seed == 0 and newest.versions["keras"]
    assert newest.id in run_cli("status").stdout


def test_no_op_run_logs_prints_and_attaches_one_summary(workspace, prefect_server):
    result = run_cli("nightly")
    assert (result.stdout + result.stderr).count("Nothing changed") == 1
    run = list_runs(workspace)[0]
    assert [
        artifact.key for artifact in read_artifacts(run) if "Nothing changed" in artifact.data
    ] == ["nightly-summary"]
    query = {"logs": {"flow_run_id": {"any_": [run.flow_run_id]}}}
    wait_until(
        lambda: (
            httpx.post(f"{prefect_server}/logs/filter", json=query).text.count("Nothing changed")
            == 1
        ),
        20,
    )


def test_summary_lists_watchlist_changes_and_marks_truncation():
    def build_score_change(name, what):
        return ScoreChange(ein="000000001", name=name, what=what, before=0.1, after=0.3)

    change = Change(
        day=date(2020, 1, 1),
        new_filings=3,
        own_filing=[
            build_score_change("A", "joined the watchlist"),
            build_score_change("B", "risk rose"),
        ],
        own_filing_count=9,
        retraining=[build_score_change("C", "left the watchlist")],
        retraining_count=9,
        drift=[],
    )
    assert list(describe_change(change)) == [
        "new or amended filings from 3 organizations.",
        "1 joined the watchlist on their own filings: A (EIN 000000001).",
        "at least 1 left the watchlist without a new filing: C (EIN 000000001).",
    ]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"seed": 3, "model": "default", "horizon": 1, "rebalance": "none"}, True),
        ({"seed": 0}, False),
        ({"horizon": 2}, False),
        ({"model": "tanh"}, False),
        ({"rebalance": "both"}, False),
    ],
)
def test_only_the_configured_training_is_published_by_default(workspace, overrides, expected):
    write_settings(workspace, "seed: 3")
    assert Request.check(workspace, [], [], overrides).publish == expected
    assert Request.check(workspace, [], [], overrides, publish=True).publish


def test_experiment_publishes_only_when_asked_and_labels_its_artifacts(workspace):
    published, nightly_run = load_published_run_ids(workspace), list_runs(workspace)[0]
    run = experiment()
    assert load_published_run_ids(workspace) == published and not run.published
    artifacts = [artifact for artifact in read_artifacts(run) if artifact.key != "stages"]
    assert len(artifacts) == 6 == len(read_artifacts(run)) - 1
    assert not {artifact.key for artifact in artifacts} & {
        artifact.key for artifact in read_artifacts(nightly_run)
    }
    assert all("experiment with model default" in artifact.description for artifact in artifacts)
    run = experiment(publish=True)
    assert load_published_run_ids(workspace) == {"us": run.id}


def test_ctrl_c_is_recorded_as_a_cancellation(workspace, messages, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pulse990.tasks.panel.task.plan_current_panel", interrupt)
        nightly()
    run = list_runs(workspace)[0]
    assert run.state == "cancelled" and not messages
    with get_client(sync_client=True) as client:
        assert client.read_flow_run(run.flow_run_id).state.is_cancelled()
        run_filter = FlowRunFilter(id={"any_": [run.flow_run_id]})
        wait_until(
            lambda: (
                [t.state_name for t in client.read_task_runs(flow_run_filter=run_filter)]
                == ["Cancelled"]
            ),
            30,
        )


def test_rejected_file_fails_one_run_and_warns_on_the_next(workspace, messages, caplog):
    published = load_published_run_ids(workspace)
    write_file(workspace.root / "inbox/bad.csv", HEADER + "\n123456789,2020,,1,1,1" * 20)
    with pytest.raises(InputError, match=r"bad\.csv is broken"):
        nightly()
    assert load_published_run_ids(workspace) == published and not list_runs(workspace)[0].stages
    assert "bad.csv is broken" in messages[0]["body"]
    assert nightly().state == "completed"
    assert "Left out until it changes" in caplog.text and len(messages) == 1


def test_one_region_failing_fails_the_flow_but_not_the_others(workspace):
    write_file(workspace.regions / "typo.yaml", "counties: {NY: [Onieda]}")
    write_file(workspace.regions / "ours.yaml", "eins: [000000001, 999999999]")
    write_settings(workspace, "regions: [typo, ours]")
    with pytest.raises(InputError, match="Did you mean Oneida"):
        nightly()
    assert read_export(workspace, "scores", "ours").ein.tolist() == ["000000001"]
    report = (get_published_directory(workspace, "ours") / "report.html").read_text()
    assert "99-9999999: no Form 990" in report


def test_a_model_worse_than_persistence_is_not_published(workspace, monkeypatch):
    from pulse990.tasks.model.calibration import Calibration

    published = load_published_run_ids(workspace)
    monkeypatch.setattr(Calibration, "transform", lambda _, logits: np.full(len(logits), 0.9))
    write_settings(workspace, "seed: 1")
    with pytest.raises(InputError, match="worse than persistence's"):
        nightly()
    assert load_published_run_ids(workspace) == published


def test_only_an_organizations_own_filing_notifies(workspace, messages):
    lowest_risk_ein = read_export(workspace, "scores").query("status == 'active'").ein.iloc[-1]
    write_file(
        workspace.root / "inbox/new.csv", f"{HEADER}\n{lowest_risk_ein},2020,50000,90000,3000,2900"
    )
    # Another seed retrains, and so moves other organizations' scores too.
    write_settings(workspace, "sources: [inbox]\nnotify_changes: true\nseed: 1")
    summary = "\n".join(nightly().summary)
    assert "Read new.csv: 1 new filing." in summary and "filings from 1 organization" in summary
    (change,) = load_changes(get_published_directory(workspace, "us"))
    assert [entry.ein for entry in change.own_filing] == [lowest_risk_ein]
    assert change.own_filing[0].after > change.own_filing[0].before
    assert change.new_filings == 1 and change.retraining
    assert len(messages) == 1 and messages[0]["body"].count("EIN") == 1
    nightly()
    assert len(messages) == 1


def test_changes_are_kept_for_90_days_and_drift_is_detected(workspace):
    directory, day = get_published_directory(workspace, "us"), date(2020, 1, 1)
    scores, figures = (
        pd.read_parquet(directory / f"{name}.parquet") for name in ("scores", "figures")
    )
    before = scores.merge(figures)
    drifted = compare_scores(before, before.assign(leverage=before.leverage + 0.3), day)
    assert [entry.input for entry in drifted.drift] == ["Leverage"]
    save_changes(directory, [drifted])
    lengths = [
        len(update_change_history(directory, scores, figures, day + timedelta(n))) for n in (90, 91)
    ]
    assert lengths == [1, 0]


def test_pruning_keeps_the_published_run_and_each_months_last_report(tmp_path):
    workspace = WorkspacePaths(tmp_path)
    for name, published in {
        "1-05": 1,
        "1-20": 1,
        "1-25": 0,
        "2-01": 1,
        "2-02": 0,
        "2-03": 0,
    }.items():
        started = datetime(2020, *map(int, name.split("-")), tzinfo=UTC)
        run = Run(
            id=name, flow="f", started=started, regions={"us": name}, stages={"models": [name]}
        )
        run.get_region_directory(workspace, "us").mkdir(parents=True)
        (workspace.get_stage_directory("models") / name).mkdir(parents=True)
        publish_run(workspace, run) if published else run.save(workspace)
    prune_runs(workspace, keep_count=1)
    assert {path.name for path in workspace.get_region_directory("us").iterdir()} == {
        "1-20",
        "2-01",
        "2-03",
    }
    assert {path.name for path in workspace.get_stage_directory("models").iterdir()} == {
        "2-01",
        "2-03",
    }


def test_runs_are_serialized_and_a_killed_one_is_marked_crashed(workspace, tmp_path, messages):
    first_log, second_log = tmp_path / "first.log", tmp_path / "second.log"
    with start_process(
        [EXECUTABLE, "run", "--seed", 5], first_log, build_environment()
    ) as killed_process:
        wait_until(lambda: list_runs(workspace)[0].state == "running")
        lock_path = max(workspace.live_runs.iterdir(), key=lambda path: path.stat().st_mtime)
        killed_process.send_signal(signal.SIGSTOP)
        with start_process(
            [EXECUTABLE, "nightly"], second_log, build_environment()
        ) as waiting_process:
            wait_until(lambda: "Waiting for another run" in second_log.read_text())
            killed_process.kill()
            assert waiting_process.wait(120) == 0
    assert [run.state for run in list_runs(workspace)[:2]] == ["completed", "crashed"]
    with get_client(sync_client=True) as client:
        assert client.read_flow_run(lock_path.name).state.is_crashed()
    assert [message["subject"] for message in messages] == ["pulse990: a run crashed"]
