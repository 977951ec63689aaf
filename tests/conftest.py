import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from pulse990.flows.server.launcher import (
    LOOPBACK,
    Server,
    find_free_port,
    flush_prefect,
    prepare_environment,
)
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import require_executable

# The test processes already fill the cores, so a library's own threads would only contend.
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
os.environ |= dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1")

pytest_plugins = ["tests.s3_server"]

# Prefect reads its settings on import, so the shared server's address is fixed before any test.
for name in [name for name in os.environ if name.startswith(("PREFECT_", "PULSE990_", "AWS_"))]:
    if name != "PULSE990_TEST_DATA":
        del os.environ[name]
SERVER_WORKSPACE, SERVER_PORT = (
    WorkspacePaths(Path(tempfile.mkdtemp(prefix="pulse990-"))),
    find_free_port(),
)
prepare_environment(SERVER_WORKSPACE)
os.environ |= {
    "PREFECT_HOME": str(SERVER_WORKSPACE.prefect),
    "PREFECT_API_URL": f"http://{LOOPBACK}:{SERVER_PORT}/api",
    "AWS_EC2_METADATA_DISABLED": "true",
    "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy"), LOOPBACK])),
}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    shutil.rmtree(SERVER_WORKSPACE.root, ignore_errors=True)


@pytest.fixture(scope="session")
def prefect_server():
    server = Server(SERVER_WORKSPACE, "persistent", LOOPBACK, SERVER_PORT)
    server.wait_until_ready()
    yield os.environ["PREFECT_API_URL"]
    flush_prefect()
    server.stop()


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("PULSE990_HOME", str(tmp_path / "home"))
    return WorkspacePaths.locate()


@pytest.fixture(scope="session")
def real_data():
    if not (directory := os.environ.get("PULSE990_TEST_DATA")):
        pytest.skip("PULSE990_TEST_DATA does not name the directory of real filings")
    return Path(directory)


@pytest.fixture
def browser():
    """Function-scoped: while Playwright's event loop runs, Prefect's calls become async."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_executable("chromium"))
