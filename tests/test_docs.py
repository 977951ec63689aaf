import re
import runpy
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from pulse990 import Workspace
from pulse990.flows.cli.main import pulse990
from pulse990.schemas.recipe import load_recipe
from pulse990.schemas.region import Region
from pulse990.schemas.settings import Settings
from pulse990.schemas.yaml_files import load_yaml
from tests.support import ingest_paths, read_export, write_file, write_simulated_filings

DOCS = Path(__file__).parent.parent / "docs"


def read_example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_dictionary_follows_the_declarations():
    writer = runpy.run_path(str(DOCS / "write_dictionary.py"))
    assert writer["PAGE"].read_text("utf-8") == writer["render_page"](), (
        "run docs/write_dictionary.py"
    )


@pytest.mark.slow
def test_api_example_runs(tmp_path, monkeypatch, prefect_server):
    monkeypatch.chdir(tmp_path)
    exec(read_example("api.md", "python"), namespace := {})
    assert namespace["result"].regions["us"].organization_count == len(namespace["scores"]) > 250
    assert set(namespace["published_panel"].ein) == set(namespace["scores"].ein)
    assert namespace["portfolio"].totals.grant_amount.sum() == 250_000
    assert namespace["scenario"].totals["new_deficit_count"] > 0
    assert namespace["applicant_scores"][["ein", "revenue"]].values.tolist() == [
        ["123456789", 350_000]
    ]


def test_api_page_names_every_command_and_method():
    page = (DOCS / "api.md").read_text("utf-8")
    methods = [name for name in dir(Workspace) if "_" in name[1:] and name[0] != "_"]
    assert [name for name in (*pulse990.commands, *methods) if f"`{name}`" not in page] == []


def test_lake_is_plain_parquet(workspace, tmp_path):
    ingest_paths(workspace, *write_simulated_filings(tmp_path / "filings", 20))
    row_count = len(read_export(workspace, "panel"))
    assert len(pd.read_parquet(workspace.root / "lake/filings")) == row_count
    pattern = workspace.root / "lake/panel/*/panel.parquet/*/*.parquet"
    assert duckdb.sql(f"select count(year) from '{pattern}'").fetchall() == [(row_count,)]


def test_the_yaml_examples_load(tmp_path):
    def save_example(page):
        return write_file(tmp_path / "mine.yaml", read_example(page, "yaml"))

    assert load_yaml(save_example("regions.md"), Region).zips == ["01247"]
    assert load_yaml(save_example("operating.md"), Settings).notify_changes
    assert load_recipe(save_example("method.md").stem, tmp_path).members == 8
