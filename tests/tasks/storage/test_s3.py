"""Sources and lakes on a real S3 server."""

import json
from threading import Thread

import duckdb
import pandas as pd
import pytest

from pulse990.flows.forecast import forecast
from pulse990.flows.ingest import ingest
from pulse990.schemas.errors import InputError
from pulse990.tasks.runs.record import load_published_run_ids
from pulse990.tasks.storage import lease
from pulse990.tasks.storage.access import open_write_session, pull_mirror, push_mirror
from pulse990.tasks.storage.mirror import Mirror
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.s3_server import CREDENTIALS
from tests.support import (
    HEADER,
    build_return_xml,
    read_export,
    run_cli,
    write_file,
    write_simulated_filings,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("key", ["", "unknown-key"])
def test_a_public_prefix_with_more_than_a_page_of_keys(
    workspace, s3, prefect_server, monkeypatch, key
):
    count = 3 if key else 1005
    for index in range(count):
        body = build_return_xml(f"{100000000 + index}")
        s3.put_object(Bucket="public", Key=f"in{key}/{index}_public.xml", Body=body)
    table = f"{HEADER}\n222222222,2020,1,1,1,1"
    s3.put_object(Bucket="public", Key=f"in{key}/deep/t.csv", Body=table)
    s3.put_object(Bucket="public", Key=f"in{key}-old/t.csv", Body=table + "0")
    for name in CREDENTIALS:
        monkeypatch.setenv(name, key)
    ingest([f"s3://public/in{key}"])
    filings = read_export(workspace, "filings")
    assert len(filings) == count + 1 and filings.filing_id[0] == "0"
    assert filings.source[0] == f"s3://public/in{key}/0_public.xml"
    with pytest.raises(InputError, match="Cannot use s3://private/x: S3 answers"):
        ingest(["s3://private/x"])


def test_a_lake_on_s3_gives_the_same_scores_to_any_home(
    workspace, tmp_path, lake, prefect_server, monkeypatch
):
    write_simulated_filings(tmp_path / "filings", 200, range(2018, 2020))
    forecast([], [str(tmp_path / "filings")])
    expected = read_export(workspace, "scores")
    monkeypatch.setenv("PULSE990_LAKE", lake)
    forecast([], [str(tmp_path / "filings")])
    monkeypatch.delenv("PULSE990_LAKE")
    output_path = tmp_path / "out.parquet"
    run_cli("--lake", lake, "export", "scores", output_path, "--home", tmp_path / "elsewhere")
    pd.testing.assert_frame_equal(pd.read_parquet(output_path), expected)

    (panel,) = workspace.lake.glob("panel/*/panel.parquet")
    query = f"select count(distinct ein), max(year) from '{panel}/*/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(len(expected), 2019)]
    assert len(pd.read_parquet(workspace.lake / "filings")) == len(
        read_export(workspace, "filings")
    )


def test_interrupted_push_publishes_nothing(tmp_path, lake, monkeypatch):
    writer, reader = (WorkspacePaths(tmp_path / name, lake) for name in ("writer", "reader"))
    with open_write_session(writer):
        write_file(writer.published, '{"us": "first"}')
    with (
        monkeypatch.context() as patch,
        pytest.raises(ZeroDivisionError),
        open_write_session(writer),
    ):
        write_file(writer.reports / "us/second/report.html", "new")
        write_file(writer.published, '{"us": "second"}')
        patch.setattr(Mirror, "_commit", lambda *_: 1 / 0)
    pull_mirror(reader)
    assert load_published_run_ids(reader) == {"us": "first"} and not reader.reports.exists()


def test_writers_on_two_machines_are_serialized(tmp_path, lake):
    def increment_count(workspace):
        for _ in range(2):
            with open_write_session(workspace):
                count = load_published_run_ids(workspace).get("count", 0)
                write_file(workspace.published, json.dumps({"count": count + 1}))

    workspaces = [WorkspacePaths(tmp_path / name, lake) for name in "ab"]
    threads = [Thread(target=increment_count, args=[workspace]) for workspace in workspaces]
    for step in (Thread.start, Thread.join):
        for thread in threads:
            step(thread)
    pull_mirror(workspaces[0])
    assert load_published_run_ids(workspaces[0]) == {"count": 4}


def test_writer_with_an_expired_lease_cannot_overwrite_the_next(tmp_path, lake, monkeypatch):
    slow, other = (WorkspacePaths(tmp_path / name, lake) for name in ("slow", "other"))
    with pytest.raises(InputError, match="Another run took over"), open_write_session(slow):
        with monkeypatch.context() as patch:
            patch.setattr(lease, "LEASE_TTL_SECONDS", 1)
            with open_write_session(other):
                write_file(other.published, '{"us": "other"}')
        write_file(slow.published, '{"us": "slow"}')
        push_mirror(slow)
    pull_mirror(slow)
    assert load_published_run_ids(slow) == {"us": "other"}
