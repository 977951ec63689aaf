"""A real Dask scheduler and two worker processes, which share only the S3 server."""

import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client

from pulse990.flows.compare import compare
from pulse990.flows.forecast import forecast
from pulse990.flows.server.launcher import find_free_port
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import (
    EXECUTABLE,
    build_environment,
    read_export,
    start_process,
    wait_until,
    write_simulated_filings,
)

pytestmark = pytest.mark.slow

DASK = Path(sys.executable).with_name("dask")


def test_cluster_scores_equal_local_scores_when_a_worker_is_killed(
    workspace, tmp_path, s3, lake, prefect_server, monkeypatch
):
    *remote_paths, local_path = write_simulated_filings(
        tmp_path / "filings", 300, range(2016, 2020), "xml"
    )
    for path in remote_paths:
        s3.upload_file(str(path), "private", f"for-the-cluster/{path.name}")
    forecast(["us", "ny"], [str(tmp_path / "filings")])

    port, log_path = find_free_port(), tmp_path / "run.log"
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start_dask(name, *arguments):
            (directory := tmp_path / name).mkdir()
            env = build_environment(PULSE990_HOME=str(directory), TMPDIR=str(directory))
            command = [DASK, *arguments, "--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0"]
            return stack.enter_context(start_process(command, directory / "log", env))

        start_dask("scheduler", "scheduler", "--port", port)
        workers = {
            name: start_dask(name, "worker", address, "--no-nanny", "--nthreads=1", "--name", name)
            for name in ("first", "second")
        }
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2)
        arguments = [EXECUTABLE, "run", "us", "ny", "--dask", address, "--lake", lake]
        arguments += ["--source", "s3://private/for-the-cluster", "--source", local_path]
        run = stack.enter_context(start_process(arguments, log_path, build_environment()))
        wait_until(lambda: sum(map(len, client.processing().values())) >= 3 or run.poll())
        wait_until(lambda: list((tmp_path / "first").rglob("downloads")) or run.poll())
        workers["first"].kill()
        assert run.wait(400) == 0, log_path.read_text()
        assert list((tmp_path / "second").rglob("network.keras"))

        monkeypatch.setenv("PULSE990_DASK", address)
        monkeypatch.setenv("PULSE990_LAKE", str(shared := tmp_path / "shared"))
        shared_lake_run = compare("us", [str(tmp_path / "filings")], ["persistence"])
        assert (
            shared_lake_run.get_output_directory(
                WorkspacePaths(workspace.root, str(shared)), "leaderboards"
            )
        ).exists()

    cluster_workspace = WorkspacePaths(workspace.root, lake)
    assert read_export(cluster_workspace, "filings").filing_id.equals(
        read_export(workspace, "filings").filing_id
    )
    for region in ("us", "ny"):
        pd.testing.assert_frame_equal(
            *(read_export(paths, "scores", region) for paths in (cluster_workspace, workspace))
        )
