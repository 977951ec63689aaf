"""An updated panel and features table equal a rebuild, after any sequence of changes."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulse990.tasks.features.build import derive_latest_features
from pulse990.tasks.features.task import derive_features
from pulse990.tasks.ingest.commit import commit_batch
from pulse990.tasks.ingest.forget import forget_source
from pulse990.tasks.ingest.staging import stage_source
from pulse990.tasks.panel import build, increments, shards
from pulse990.tasks.panel.current import plan_current_panel
from pulse990.tasks.sources.local import find_sources
from pulse990.tasks.storage.partitions import list_shards, read_partitioned_table, read_shard
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path
from pulse990.tasks.validate.checks import evaluate_checks
from tests.support import HEADER, build_return_xml, write_archive, write_file

BASE_ROWS = [(index, year, 1000 + index) for index in range(10, 70, 2) for year in (2018, 2019)]


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "FILINGS_PER_SHARD", 20)
    monkeypatch.setattr(increments, "count_workers", lambda: 2)


def format_ein(index):
    return f"{index:02}0000001"


def write_source(path, rows):
    if path.suffix == ".zip":
        returns = [
            build_return_xml(format_ein(index), year, revenue=n, prior_revenue=n, prior_expenses=7)
            for index, year, n in rows
        ]
        return write_archive(path, returns)
    if path.stem == "directory":
        lines = (f"{format_ein(index)},Name {n},WA,99201,B{year % 100}" for index, year, n in rows)
        return write_file(path, "\n".join(["EIN,NAME,STATE,ZIP,NTEE_CD", *lines]))
    lines = (f"{format_ein(index)},{year},{n},900,500,100" for index, year, n in rows)
    return write_file(path, "\n".join([HEADER, *lines]))


def ingest_rows(workspace, path, rows):
    (source,) = find_sources(workspace, [str(write_source(path, rows))])
    commit_batch(workspace, stage_source(workspace, source), evaluate_checks)


def build_tables(workspace):
    panel = plan_current_panel(workspace).execute()
    features = derive_features.create_plan(workspace, panel, 1, []).execute()
    organizations = pd.read_parquet(get_table_path(panel.directory, "organizations"))
    panel_path = get_table_path(panel.directory, "panel")
    for shard in list_shards(panel_path):
        expected_eins = organizations.ein[organizations.part == shard].tolist()
        assert read_shard(panel_path, shard)["ein"].unique().to_pylist() == expected_eins
    table = read_partitioned_table(get_table_path(features.directory, "features"))
    assert_scored_rows_are_stored_rows(panel.directory, table.to_pandas())
    return read_partitioned_table(panel_path), table, organizations.drop(columns="part")


def assert_scored_rows_are_stored_rows(panel_directory, features):
    """A night derives the latest rows of some organizations, without the features table."""
    latest = features[features.is_latest]
    changed = increments.Increment(panel_directory, latest.ein[::3].to_numpy(int), 1 / 3)
    for increment, expected in ((None, latest), (changed, latest[::3])):
        rows = derive_latest_features(panel_directory, 1, [], increment)
        expected = expected[rows.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(rows, expected, check_exact=True, check_dtype=False)


def assert_update_equals_rebuild(workspace):
    *tables, organizations = build_tables(workspace)
    copy = WorkspacePaths(Path(tempfile.mkdtemp(dir=workspace.root.parent)))
    shutil.copytree(workspace.lake, copy.lake, ignore=shutil.ignore_patterns("panel", "features"))
    *expected_tables, expected_organizations = build_tables(copy)
    for table, expected in zip(tables, expected_tables, strict=True):
        assert table.schema == expected.schema
        pd.testing.assert_frame_equal(table.to_pandas(), expected.to_pandas(), check_exact=True)
    pd.testing.assert_frame_equal(organizations, expected_organizations, check_exact=True)


ROWS = st.lists(
    st.tuples(st.integers(5, 75), st.integers(2017, 2021), st.sampled_from([800, 1200])),
    min_size=1,
    max_size=4,
    unique_by=lambda row: row[:2],
)
# Writing a source again corrects it, and None forgets it.
CHANGES = st.tuples(
    st.sampled_from(["a.csv", "base.csv", "returns.zip", "directory.csv"]), ROWS | st.none()
)


@pytest.mark.slow
@settings(max_examples=6)
@given(st.lists(CHANGES, min_size=3, max_size=4))
def test_update_equals_rebuild(changes):
    with tempfile.TemporaryDirectory() as directory:
        workspace, ingested_paths = WorkspacePaths(Path(directory, "home")), set()
        ingest_rows(workspace, Path(directory, "base.csv"), BASE_ROWS)
        build_tables(workspace)
        for name, rows in changes:
            path = Path(directory, name)
            if name == "base.csv":
                # Deletes some rows, and corrects or adds others.
                indices = {index - index % 2 for index, _, _ in rows or ()}
                kept_rows = [row for row in BASE_ROWS if row[0] not in indices]
                ingest_rows(workspace, path, kept_rows + [r for r in rows or () if r[0] in indices])
            elif rows:
                ingest_rows(workspace, path, rows)
                ingested_paths.add(path)
            elif path in ingested_paths:
                forget_source(workspace, str(path))
                ingested_paths.remove(path)
            assert_update_equals_rebuild(workspace)


@pytest.fixture
def derived_eins(workspace, tmp_path, monkeypatch):
    """The EINs whose panel rows are derived after a first build."""
    ingest_rows(workspace, tmp_path / "base.csv", BASE_ROWS)
    build_tables(workspace)
    eins, derive_panel = set(), build.derive_panel

    def record_eins(filings, directory):
        eins.update(filings["ein"].to_pylist())
        return derive_panel(filings, directory)

    monkeypatch.setattr(build, "derive_panel", record_eins)
    return eins


def test_only_changed_organizations_are_derived(workspace, tmp_path, derived_eins):
    ingest_rows(workspace, tmp_path / "new.zip", [(10, 2020, 5), (99, 2020, 5), (1, 2020, 5)])
    build_tables(workspace)
    assert derived_eins == {format_ein(index) for index in (1, 10, 99)}

    derived_eins.clear()
    ingest_rows(workspace, tmp_path / "base.csv", [*BASE_ROWS[:-1], (68, 2019, 1)])
    build_tables(workspace)
    # The corrected file now comes after the archive, which could decide a tie for 10.
    assert derived_eins == {format_ein(10), format_ein(68)}

    derived_eins.clear()
    forget_source(workspace, str(tmp_path / "new.zip"))
    build_tables(workspace)
    assert derived_eins == {format_ein(10)}
    assert_update_equals_rebuild(workspace)


@pytest.mark.parametrize("pattern", ["panel/*/panel.parquet/*/*", "replaced/filings/*"])
def test_damaged_base_causes_a_rebuild(workspace, tmp_path, derived_eins, pattern):
    ingest_rows(workspace, tmp_path / "base.csv", [*BASE_ROWS[:-1], (68, 2019, 1)])
    next(workspace.lake.glob(pattern)).write_bytes(b"damaged")
    build_tables(workspace)
    assert len(derived_eins) == 30
