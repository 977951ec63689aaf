"""When the nightly flow retrains, and what it publishes when it keeps the model."""

import re
import shutil

import pandas as pd
import pytest

from pulse990 import Workspace
from pulse990.flows import training
from pulse990.flows.forecast import forecast, nightly
from pulse990.tasks.model import rescoring
from pulse990.tasks.report.history import load_changes
from pulse990.tasks.runs.record import get_published_directory, list_runs
from pulse990.tasks.storage.workspace import EVALUATION, WorkspacePaths
from tests.support import HEADER, read_export, run_cli, write_file, write_simulated_filings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def published_workspace(tmp_path_factory, prefect_server):
    workspace = WorkspacePaths(tmp_path_factory.mktemp("retraining"))
    write_simulated_filings(workspace.root / "inbox", 400, range(2017, 2020))
    rows = (f"900000001,{year},50000,40000,30000,2000" for year in range(2017, 2020))
    write_file(workspace.root / "inbox/extra.csv", "\n".join([HEADER, *rows]))
    write_file(workspace.settings, "sources: [inbox]\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PULSE990_HOME", str(workspace.root))
        nightly()
    return workspace


@pytest.fixture
def workspace(workspace, published_workspace):
    shutil.copytree(published_workspace.root, workspace.root)
    return workspace


class TrainingStartedError(Exception):
    pass


@pytest.fixture
def get_retraining_reason(workspace, monkeypatch):
    """Return a function that runs a flow up to its first training stage."""

    def stop(*_):
        raise TrainingStartedError

    def run_flow(flow=nightly, **parameters):
        with monkeypatch.context() as patch, pytest.raises(TrainingStartedError):
            patch.setattr(training, "rebalance", stop)
            flow(**parameters)
        return list_runs(workspace)[0].retraining_reason

    return run_flow


def add_deficits(workspace, count, name="new.csv", year=2020):
    """File a deep deficit for the `count` organizations at the lowest risk, and return the EINs."""
    eins = read_export(workspace, "scores").query("year == 2019").ein.tail(count).tolist()
    rows = (f"{ein},{year},50000,90000,3000,2900" for ein in eins)
    write_file(workspace.root / "inbox" / name, "\n".join([HEADER, *rows]))
    return eins


def test_kept_model_moves_only_the_scores_of_new_filings(workspace):
    before = read_export(workspace, "forecasts").set_index(["ein", "horizon"])
    trained_run, backtest = list_runs(workspace)[0], read_export(workspace, "backtest")
    write_file(workspace.settings, "sources: [inbox]\nkeep_runs: 1")
    eins = add_deficits(workspace, 2)
    assert "Scored with the published model: retraining is not due." in nightly().summary
    (change,) = load_changes(get_published_directory(workspace, "us"))
    assert {entry.ein for entry in change.own_filing} == set(eins) and not change.retraining

    eins += add_deficits(workspace, 1, "newer.csv")
    run = nightly()
    assert run.model_id == trained_run.model_id and "fits" not in run.stages
    after = read_export(workspace, "forecasts").set_index(["ein", "horizon"])
    pd.testing.assert_frame_equal(after.drop(eins), before.drop(eins), check_exact=True)
    assert (after.loc[eins].year == 2020).all()
    assert (after.loc[eins].p_distressed > before.loc[eins].p_distressed).all()
    assert read_export(workspace, "backtest").probability.sum() == backtest.probability.sum()
    track_record = read_export(workspace, "track_record")
    assert not track_record.duplicated(["ein", "year", "horizon", "outcome"]).any()
    logged = pd.read_parquet(workspace.forecast_log / "us")
    assert len(logged) == len(before) + len(after.loc[eins])
    assert nightly().summary[0].startswith("Nothing changed")


def test_night_replaces_the_panel_and_an_earlier_one_is_still_exported(workspace):
    earlier_run, expected = list_runs(workspace)[0], read_export(workspace, "panel")
    path = workspace.root / "inbox/extra.csv"
    path.write_text(path.read_text().replace("50000", "60000"))
    run = nightly()
    assert workspace.list_outputs("panel") == [run.get_output_directory(workspace, "panel")]
    assert not workspace.list_outputs("features")
    assert not read_export(workspace, "panel").equals(expected)
    pd.testing.assert_frame_equal(read_export(workspace, "panel", run=earlier_run.id), expected)


def test_quiet_night_keeps_the_features_of_the_published_model(workspace):
    (features,) = workspace.list_outputs("features")
    write_file(workspace.settings, "sources: [inbox]\nkeep_runs: 1")
    nightly()
    assert workspace.list_outputs("features") == [features]


def test_stages_are_measured_in_the_record_and_status(workspace):
    stages = {stage.stage: stage for stage in list_runs(workspace)[0].measurements}
    assert list(stages) == [
        "ingest",
        "panel",
        "features",
        "rebalance",
        "train",
        "evaluate",
        "report",
    ]
    assert all(stage.seconds > 0 and stage.peak_memory_bytes > 1e7 for stage in stages.values())
    for stage, table in (("ingest", "filings"), ("panel", "panel"), ("report", "scores")):
        assert stages[stage].row_count == len(read_export(workspace, table))
    assert re.search(
        rf"panel +[\d.]+ +[\d.]+ GB +{stages['panel'].row_count:,}", run_cli("status").stdout
    )


def test_updated_forecasts_equal_a_rescoring_of_every_organization(workspace, monkeypatch):
    add_deficits(workspace, 5)
    copy = WorkspacePaths(workspace.root.with_name("copy"))
    shutil.copytree(workspace.root, copy.root)
    nightly()
    monkeypatch.setenv("PULSE990_HOME", str(copy.root))
    monkeypatch.setattr(rescoring, "find_increment", lambda *_: None)
    nightly()
    for table in ("scores", "forecasts"):
        actual, expected = (read_export(w, table).set_index("ein") for w in (workspace, copy))
        pd.testing.assert_frame_equal(
            actual.sort_index(kind="stable"), expected.sort_index(kind="stable"), rtol=1e-4
        )


def test_backtest_of_a_kept_model_omits_an_ein_that_a_correction_removed(workspace):
    path = workspace.root / "inbox/extra.csv"
    assert "900000001" in set(read_export(workspace, "backtest").ein)
    path.write_text(path.read_text().replace("900000001", "900000002"))
    assert nightly().kept_model
    assert "900000002" in set(read_export(workspace, "scores").ein)
    assert not {"900000001", "900000002"} & set(read_export(workspace, "backtest").ein)


def test_growth_retrains_and_the_new_model_is_then_kept(workspace):
    trained_run = list_runs(workspace)[0]
    add_deficits(workspace, 45)
    run = nightly()
    assert any("Retrained, because the rows with a known outcome" in line for line in run.summary)
    assert run.model_id != trained_run.model_id
    add_deficits(workspace, 1, "newer.csv")
    assert nightly().model_id == run.model_id


def test_drift_retrains_unless_disabled(workspace, get_retraining_reason):
    add_deficits(workspace, 30)
    assert "drift in deficit" in get_retraining_reason()
    write_file(workspace.settings, "sources: [inbox]\nretrain_on_drift: false")
    assert nightly().kept_model


def test_request_and_run_train_on_a_single_new_filing(workspace, get_retraining_reason):
    add_deficits(workspace, 1)
    assert get_retraining_reason(retrain=True) == "it was requested"
    assert get_retraining_reason(forecast) is None


def test_changed_settings_retrain(workspace, get_retraining_reason):
    write_file(workspace.settings, "sources: [inbox]\nseed: 1")
    assert get_retraining_reason() == "the model's settings or code changed"


def test_forgotten_source_retrains(workspace, get_retraining_reason):
    nightly()
    (path := workspace.root / "inbox/extra.csv").unlink()
    Workspace(workspace.root).forget_source(path)
    assert get_retraining_reason() == "a source left the lake"


def test_damaged_backtest_retrains(workspace, get_retraining_reason):
    directory = list_runs(workspace)[0].get_output_directory(workspace, "evaluations")
    (directory / EVALUATION).write_bytes(b"")
    assert "damaged or missing" in get_retraining_reason()
