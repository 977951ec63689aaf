"""Builders of small inputs, and helpers that run the pipeline, the CLI and local servers."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import contextmanager
from datetime import date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest

from pulse990.tasks.export.tables import export_table
from pulse990.tasks.features.build import build_features
from pulse990.tasks.ingest.commit import commit_batch
from pulse990.tasks.ingest.staging import stage_source
from pulse990.tasks.model.forecasts import Predictions
from pulse990.tasks.model.peers import RATIOS
from pulse990.tasks.model.reasons import InputQuantiles
from pulse990.tasks.panel.current import get_current_panel
from pulse990.tasks.simulate.formats import render_return_xml, write_filings
from pulse990.tasks.simulate.organizations import simulate_filings
from pulse990.tasks.sources.local import find_sources
from pulse990.tasks.storage.outputs import create_temporary_directory
from pulse990.tasks.storage.partitions import read_partitioned_table
from pulse990.tasks.storage.workspace import get_table_path

EXECUTABLE = str(Path(sys.executable).with_name("pulse990"))
HEADER = "ein,year,revenue,expenses,assets,liabilities"


def build_return_xml(ein="001234567", year=2020, legacy=False, **fields):
    filing = {
        "ein": ein,
        "name": "Example Trust",
        "city": "Utica",
        "state": "NY",
        "zip": "13501",
        "form": "990",
        "period_begin": date(year, 1, 1),
        "period_end": date(year, 12, 31),
        "filed_at": datetime(year + 1, 5, 1),
        "revenue": 1000,
        "expenses": 900,
        "assets": 500,
        "liabilities": 100,
    }
    return render_return_xml(filing | fields, legacy)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_archive(path, members):
    if not isinstance(members, dict):
        members = {f"{path.stem}{index}_public.xml": text for index, text in enumerate(members)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


def write_simulated_filings(
    output_directory, organizations=300, years=range(2016, 2020), format="table", **options
):
    return write_filings(
        simulate_filings(organizations, years, 1, **options), output_directory, format
    )


def ingest_paths(workspace, *sources):
    for source in find_sources(workspace, map(str, sources)):
        commit_batch(workspace, stage_source(workspace, source))


def read_export(workspace, table, region=None, run=None):
    output_path = workspace.root.with_name(f"{workspace.root.name}-{table}.parquet")
    export_table(workspace, table, output_path, region, run)
    return pd.read_parquet(output_path)


def derive_all_features(workspace, horizon=1, extra=()):
    build_features(
        workspace,
        get_current_panel(workspace),
        horizon,
        extra,
        output_directory := create_temporary_directory(workspace),
    )
    return read_partitioned_table(get_table_path(output_directory, "features")).to_pandas()


def compute_reasons(model, baseline_rows, rows):
    predictions = Predictions.compute(model, InputQuantiles.fit(baseline_rows, model), rows)
    return predictions.add_reasons(pd.DataFrame(columns=RATIOS)).reasons


def require_executable(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on the PATH")
    return path


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {timeout_seconds=}."
        time.sleep(0.1)
    return result


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def start_http_server(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def start_process(arguments, log_path, env):
    """Run a program in the background, with its output in `log_path`."""
    with log_path.open("w") as output:
        process = subprocess.Popen(
            list(map(str, arguments)),
            stdout=output,
            stderr=output,
            env=env,
            cwd=log_path.parent,
            start_new_session=True,
            # A shell's background jobs ignore SIGINT, and children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(40)
        finally:
            process.kill()


def build_environment(own_server=False, **variables):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not (own_server and name.startswith("PREFECT_"))
    }
    return inherited | variables


def run_cli(*arguments, own_server=False, cwd=None, **variables):
    result = subprocess.run(
        [EXECUTABLE, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=build_environment(own_server, **variables),
        timeout=600,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result
