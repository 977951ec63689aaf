import shutil
from pathlib import Path

import pytest

from pulse990 import Workspace
from pulse990.flows.forecast import forecast
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import build_return_xml, write_archive, write_file, write_simulated_filings

HOSTILE_NAME = '</script><script>alert(1)</script> "[x](//a.invalid)" =HYPERLINK(1)'
DISTRESSED_TOTALS = {"revenue": 50_000, "expenses": 90_000, "assets": 3000, "liabilities": 2900}
ZIPS = ["13501", "13440", "13350", "13357"]


@pytest.fixture(scope="session")
def published_paths(tmp_path_factory, prefect_server):
    directory = tmp_path_factory.mktemp("published")
    write_simulated_filings(directory / "filings", 500, range(2015, 2020), "xml", zips=ZIPS)
    xml = build_return_xml("009999999", 2019, name=f"{HOSTILE_NAME} ESC[2J", **DISTRESSED_TOTALS)
    write_archive(directory / "filings/more.zip", [xml.replace("ESC", "&#27;")])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PULSE990_HOME", str(directory / "home"))
        write_file(WorkspacePaths.locate().regions / "one.yaml", "eins: [009999999]")
        forecast(["us", "one"], [str(directory / "filings")])
        return WorkspacePaths.locate()


@pytest.fixture
def format_1(workspace):
    shutil.unpack_archive(Path(__file__).parents[2] / "stored/format-1.zip", workspace.root)
    return Workspace(workspace.root)


@pytest.fixture
def published(published_paths, monkeypatch):
    """A home with the published regions `us` and `one`. Tests must not change it."""
    monkeypatch.setenv("PULSE990_HOME", str(published_paths.root))
    return published_paths
