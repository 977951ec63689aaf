"""Stored data stays readable after corruption, a change of fields, and an upgrade."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from pulse990.flows.forecast import forecast
from pulse990.schemas.errors import InputError
from pulse990.tasks.ingest.forget import forget_source
from pulse990.tasks.model.model import Model
from pulse990.tasks.runs.published_model import get_model_directory
from pulse990.tasks.runs.record import get_latest_published_run
from pulse990.tasks.score.scoring import score_file
from pulse990.tasks.storage.workspace import NETWORK
from tests.support import (
    HEADER,
    build_environment,
    build_return_xml,
    read_export,
    run_cli,
    write_file,
    write_simulated_filings,
)

ROOT = Path(__file__).parents[3]


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.fixture
def stored_workspace(workspace, prefect_server):
    """A workspace of storage format 1, without its sources. Never regenerate the archive."""
    shutil.unpack_archive(ROOT / "tests/stored/format-1.zip", workspace.root)
    return workspace


@pytest.fixture
def applicant_path(tmp_path):
    return write_file(
        tmp_path / "applicant.csv", f"{HEADER}\n000000007,2024,90000,95000,40000,1000"
    )


def test_workspace_of_format_1_is_fully_readable(stored_workspace, applicant_path):
    for table in ("filings", "rejected", "scores", "backtest"):
        expected = pd.read_parquet(stored_workspace.root / f"expected/{table}.parquet")
        pd.testing.assert_frame_equal(
            read_export(stored_workspace, table)[expected.columns], expected
        )
    assert "completed" in run_cli("status").stdout
    assert "Forecast for fiscal 2024" in run_cli("lookup", "000000007").stdout
    assert score_file(stored_workspace, applicant_path, {}).scores.forecast_year.item() == 2025
    assert forecast(["us", "upstate"]).published


def test_workspace_of_format_2_is_fully_readable(workspace, applicant_path):
    shutil.unpack_archive(ROOT / "tests/stored/format-2.zip", workspace.root)
    expected_paths = list(workspace.root.glob("expected/*.parquet"))
    assert len(expected_paths) == 7
    for path in expected_paths:
        expected = pd.read_parquet(path)
        pd.testing.assert_frame_equal(read_export(workspace, path.stem)[expected.columns], expected)
    assert score_file(workspace, applicant_path, {}).scores.forecast_year.item() == 2025


def test_a_model_of_format_1_gives_its_stored_scores(stored_workspace):
    run = get_latest_published_run(stored_workspace)
    rows = pd.read_parquet(
        run.get_output_directory(stored_workspace, "features") / "features.parquet"
    ).query("is_latest")
    rows = rows.rename(columns={"months_of_cash": "months_of_liquid_assets"}).set_index("ein")
    actual = Model.load(get_model_directory(stored_workspace, run)).predict_proba(rows)
    assert actual.pop("p_stopped_filing").isna().all()
    expected = pd.read_parquet(stored_workspace.root / "expected/scores.parquet").set_index("ein")
    pd.testing.assert_frame_equal(actual, expected.loc[actual.index, actual.columns], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", f"{HEADER}\n123456789,2024,9,8,4,1"),
        ("r.xml", build_return_xml("123456789", 2024)),
    ],
    ids=["table", "return"],
)
def test_organization_absent_from_the_lake_is_scored(stored_workspace, tmp_path, name, content):
    scores = score_file(stored_workspace, write_file(tmp_path / name, content), {}).scores
    assert scores.forecast_year.tolist() == [2025] and 0 < scores.p_deficit.item() < 1


def test_lookup_and_score_work_on_a_restored_backup(stored_workspace, applicant_path):
    expected = score_file(stored_workspace, applicant_path, {}).scores
    for path in stored_workspace.lake.iterdir():
        if path.name not in ("catalog.json", "filings", "rejected", "skipped", "directory"):
            shutil.rmtree(path)
    assert "Forecast for fiscal 2024" in run_cli("lookup", "000000007").stdout
    pd.testing.assert_frame_equal(score_file(stored_workspace, applicant_path, {}).scores, expected)


def test_forgotten_rows_leave_lookup_and_the_caution_stays(stored_workspace, applicant_path):
    for source in json.loads(stored_workspace.catalog.read_text())["sources"]:
        forget_source(stored_workspace, source)
    assert "No Form 990 or 990-EZ in the lake matches" in run_cli("lookup", "000000007").stderr
    assert "learnt from simulated filings" in run_cli("score", applicant_path).stdout


def test_score_flags_a_mismatched_name_and_unused_lines(stored_workspace, tmp_path):
    table = f"{HEADER},name,interest,cash\n000000007,2024,9,8,4,1,Quartz Rowing Club,1,2"
    score = score_file(stored_workspace, write_file(tmp_path / "t.csv", table), {}).scores.iloc[0]
    assert score.tags.startswith("check the EIN: its history in the lake is that of Simulated")
    assert score.unused_lines == "interest"


def test_newer_format_is_rejected_and_not_modified(stored_workspace, applicant_path):
    newer = json.dumps(json.loads(stored_workspace.catalog.read_text()) | {"format": 3})
    write_file(stored_workspace.catalog, newer)
    files = sorted(stored_workspace.results.rglob("*"))
    for arguments in (["run"], ["ingest", applicant_path], ["lookup", "000000007"]):
        assert "has format 3, and this pulse990 reads up to 2" in run_cli(*arguments).stderr
    with pytest.raises(InputError, match="has format 3"):
        forecast()
    assert (
        stored_workspace.catalog.read_text() == newer
        and sorted(stored_workspace.results.rglob("*")) == files
    )


def test_corrupt_batch_with_a_missing_source_is_reported(stored_workspace):
    flip_bit(
        batch := max(stored_workspace.lake.glob("filings/*"), key=lambda path: path.stat().st_size)
    )
    for read in (forecast, lambda: read_export(stored_workspace, "filings")):
        with pytest.raises(InputError, match=f"{batch.name} is damaged or missing. It held "):
            read()
    assert len(read_export(stored_workspace, "scores"))


def test_corrupt_outputs_are_detected_and_rebuilt(
    workspace, tmp_path, applicant_path, prefect_server
):
    write_simulated_filings(tmp_path / "filings", 120, range(2018, 2020), "xml")
    write_file(workspace.settings, "model: tanh")
    run = forecast([], [str(tmp_path / "filings")])
    tables = {table: read_export(workspace, table) for table in ("filings", "panel", "scores")}
    flip_bit(run.get_output_directory(workspace, "models") / NETWORK)
    with pytest.raises(InputError, match=f"{NETWORK} is damaged"):
        score_file(workspace, applicant_path, {})
    flip_bit(run.get_region_directory(workspace, "us") / "scores.parquet")
    with pytest.raises(InputError, match=r"scores\.parquet is damaged"):
        read_export(workspace, "scores")
    flip_bit(next(workspace.lake.glob("filings/*")))
    next(run.get_output_directory(workspace, "panel").glob("panel.parquet/*/*")).unlink()
    forecast()
    for table, before in tables.items():
        pd.testing.assert_frame_equal(read_export(workspace, table), before)
    assert len(score_file(workspace, applicant_path, {}).scores) == 1


def test_loading_a_model_runs_no_code_from_its_file(stored_workspace, tmp_path):
    from pulse990.tasks.train.backend import keras
    from pulse990.tasks.train.export import load_keras_network

    model_directory, marker_path = (
        get_model_directory(stored_workspace, get_latest_published_run(stored_workspace)),
        str(tmp_path / "ran"),
    )
    layer = keras.layers.Lambda(
        lambda x, marker_path=marker_path: (Path(marker_path).touch(), x)[1], output_shape=(1,)
    )
    keras.Sequential([keras.Input([1]), layer]).save(model_directory / NETWORK)
    Path(marker_path).unlink(missing_ok=True)
    with pytest.raises(InputError, match="it contains code"):
        load_keras_network(model_directory / NETWORK)
    assert not Path(marker_path).exists()


@pytest.mark.slow
def test_new_field_rereads_available_sources_and_keeps_other_filings(stored_workspace, tmp_path):
    available_path = write_file(
        tmp_path / "t.csv", f"{HEADER},dues paid\n123456789,2023,4,3,2,1,77"
    )
    run_cli("ingest", available_path)
    before = read_export(stored_workspace, "filings")
    shutil.copytree(ROOT / "src", tmp_path / "edited")
    fields = tmp_path / "edited/pulse990/schemas/fields.py"
    added = '_EXPENSES = (_line("dues_paid", description="Dues paid."),'
    write_file(fields, fields.read_text().replace("_EXPENSES = (", added))
    for arguments in (
        ["run"],
        ["export", "panel", "out.csv"],
        ["export", "filings", "out.parquet"],
    ):
        subprocess.run(
            [sys.executable, "-c", "from pulse990.flows.cli.main import main; main()", *arguments],
            cwd=tmp_path,
            env=build_environment(PYTHONPATH=str(tmp_path / "edited")),
            check=True,
        )
    after = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(after[before.columns], before)
    assert after.dues_paid.dropna().tolist() == [77]
    assert pd.read_csv(tmp_path / "out.csv").dues_paid.dropna().tolist() == [77]
