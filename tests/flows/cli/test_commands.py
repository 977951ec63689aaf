"""The command line, as its own process."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from pulse990.flows.cli.main import pulse990
from pulse990.flows.ingest import ingest
from pulse990.schemas.errors import InputError
from pulse990.tasks.runs.record import load_published_run_ids
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import HEADER, read_export, run_cli, write_file

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    write_file(directory / "tasks.py", "raise SystemExit('the wrong tasks')")
    result = run_cli("demo", own_server=True, cwd=directory, PULSE990_HOME=str(directory / "home"))
    return WorkspacePaths(directory / "home").demo, result


def test_the_demo_runs_quietly_in_a_home_of_its_own(demo):
    workspace, result = demo
    assert result.returncode == 0
    assert not re.search("tensorflow|warning", result.stderr, re.IGNORECASE)
    assert "Try next" in result.stdout and "AUC" not in result.stdout
    filings = read_export(workspace, "filings")
    assert filings.year.nunique() == 9 and filings.year.max() == filings.filed_at.max().year - 1
    assert filings.ein.str.startswith("00").all() and filings.amended.any()


def test_the_report_needs_no_network_and_shows_the_exported_figures(demo, browser):
    workspace, result = demo
    report = Path(re.search(r"Report: +(.*)", result.stdout)[1])
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(report.as_uri())
    scores = read_export(workspace, "scores")
    assert "Simulated data" in page.inner_text("header")
    watchlist = scores[scores.on_watchlist & ~scores.kind.str.startswith("501(c)")]
    assert page.inner_text("#high-count") == f"{len(watchlist):,}"
    first = watchlist.iloc[0]
    assert first["name"] in page.locator("#watchlist tbody tr").first.inner_text()
    assert (requests, errors) == ([report.as_uri()], [])


def test_guide_commands_run_on_the_demo(demo, tmp_path, monkeypatch):
    guide = (DOCS / "guide.md").read_text("utf-8")
    for name, content in re.findall(r"as `(\w+\.csv)`:\s+```csv\n(.*?)```", guide, re.DOTALL):
        write_file(tmp_path / name, content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PULSE990_HOME", str(demo[0].root))
    commands = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)).splitlines()
    results = [
        CliRunner().invoke(pulse990, line.split()[1:], catch_exceptions=False) for line in commands
    ]
    assert [result.exit_code for result in results] == [0] * 6
    review = pd.read_excel("review.xlsx", engine="openpyxl")
    assert review.Match.tolist() == ["scored"] * 3 + ["no EIN", "not in the lake"]
    assert "Amber Civic Fund" in review.Suggestions[3]
    assert all("(current)" in Path(name).read_text() for name in ("profile.html", "applicant.html"))


def test_json_gives_a_line_for_each_region_and_an_empty_region_fails(demo, prefect_server):
    workspace = demo[0]
    result = run_cli("run", "alaska", "NY", "us", "--json", "--home", workspace.root)
    new_york, united_states = map(json.loads, result.stdout.splitlines())
    assert (new_york["region"], united_states["region"]) == ("ny", "us")
    assert new_york["organizations"] == len(read_export(workspace, "scores", "ny"))
    assert Path(new_york["report"]).is_file() and new_york["split"] in ("time", "organization")
    assert result.returncode == 1 and "The region ak has no filings" in result.stderr
    assert load_published_run_ids(workspace).keys() == {"mohawk-valley", "ny", "us"}
    assert not workspace.get_region_directory("ak").exists()


def test_directory_with_no_readable_file_fails_every_time(workspace, tmp_path, prefect_server):
    for name in "ab":
        write_file(tmp_path / f"in/{name}.csv", f"ein,year,{name}1,{name}2\n123456789,2020,4,3\n")
    for _ in range(2):
        with pytest.raises(InputError, match=r"(?s)None of the 2 files in .*a\.csv.*b\.csv"):
            ingest([str(tmp_path / "in")])
    write_file(tmp_path / "in/c.csv", f"{HEADER}\n123456789,2020,4,3,2,1\n")
    assert len(ingest([str(tmp_path / "in")]).warnings) == 2


def test_ctrl_c_waits_for_an_import_to_finish(tmp_path):
    module = "import signal; signal.raise_signal(signal.SIGINT); print('imported')"
    write_file(tmp_path / "extension.py", module)
    code = """
import signal, sys, time
from pulse990.flows.runtime.interrupts import defer_interrupts_during_imports
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path.append(sys.argv[1])
try:
    with defer_interrupts_during_imports():
        import extension
        for _ in range(1000):
            time.sleep(0.01)
except KeyboardInterrupt:
    print('interrupted')
"""
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output.split() == ["imported", "interrupted"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --source nowhere.zip", "There is no file or directory at"),
        ("run mohawk-vally", "Did you mean mohawk-valley?"),
        ("run --model defualt", "Did you mean default?"),
        ("run --horizon -1", "horizon is -1"),
        ("run --source few.csv", "too few filings to learn from"),
        ("export scores out.csv", "No run is published"),
        ("export filings out.doc", "must end in .parquet, .csv, .xlsx"),
    ],
)
def test_invalid_input_prints_one_error_message(
    workspace, tmp_path, prefect_server, arguments, message
):
    write_file(tmp_path / "few.csv", f"{HEADER}\n123456789,2020,4,3,2,1\n")
    result = run_cli(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.count("Error:") == 1
    assert message in result.stderr


@pytest.mark.parametrize("format", ["xml", "table"])
def test_simulated_filings_ingest(workspace, tmp_path, prefect_server, format):
    run_cli("simulate", tmp_path / "out", "--organizations", 20, "--years", 2, "--format", format)
    assert run_cli("ingest", tmp_path / "out").returncode == 0
    assert read_export(workspace, "filings").ein.nunique() == 20
    assert read_export(workspace, "rejected").empty


def test_help_imports_no_heavy_library():
    code = "import sys, pulse990.flows.cli.main; pulse990.Workspace();"
    code += "print({'pandas', 'prefect', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
