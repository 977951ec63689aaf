"""A source over time: changed, moved, read by a newer reader, forgotten and purged."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner

from pulse990.flows.cli.main import pulse990
from pulse990.schemas.errors import InputError
from pulse990.tasks.ingest import staging
from pulse990.tasks.ingest.commit import commit_batch
from pulse990.tasks.ingest.forget import forget_source
from pulse990.tasks.ingest.repair import find_sources_to_repair
from pulse990.tasks.ingest.staging import stage_source
from pulse990.tasks.runs.record import Run, list_runs
from pulse990.tasks.sources.local import Source, find_outdated_sources, find_sources
from pulse990.tasks.sources.remote import get_download_path
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import HEADER, build_return_xml, ingest_paths, read_export, write_file


def write_table(path, expenses_by_year, name="Example Trust"):
    rows = [f"001234567,{year},9,{amount},3,2,{name}" for year, amount in expenses_by_year.items()]
    return write_file(path, "\n".join([f"{HEADER},name", *rows, ""]))


def read_expenses(workspace):
    return read_export(workspace, "panel").set_index("year").expenses.to_dict()


def reread_outdated(workspace):
    outdated = list(find_outdated_sources(workspace, Catalog.load(workspace)))
    for source in outdated:
        commit_batch(workspace, stage_source(workspace, source))
    return len(outdated)


def run_forget(*arguments):
    return CliRunner().invoke(pulse990, ["forget", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def ingest_with_old_reader(monkeypatch):
    """Store `source` as a reader would that took its file for `misread_path`."""

    def ingest_misread(workspace, source, misread_path):
        read = staging._read_source
        with monkeypatch.context() as patch:
            patch.setattr(staging, "compute_reader_fingerprint", lambda: "earlier")
            patch.setattr(
                staging,
                "_read_source",
                lambda w, s, *rest: read(w, replace(s, path=misread_path), *rest),
            )
            commit_batch(workspace, stage_source(workspace, source))

    return ingest_misread


def test_changed_file_replaces_only_the_years_that_it_still_holds(workspace, tmp_path, caplog):
    ingest_paths(workspace, path := write_table(tmp_path / "t.csv", {2020: 1, 2021: 1, 2022: 1}))
    ingest_paths(workspace, write_table(tmp_path / "correction.csv", {2020: 5}))
    ingest_paths(workspace, write_table(path, {2022: 2}))
    assert "no longer holds 2020, 2021" in caplog.text
    assert read_expenses(workspace) == {2020: 5, 2021: 1, 2022: 2}
    ingest_paths(workspace, write_table(path, {}))
    assert read_expenses(workspace) == {2020: 5, 2021: 1, 2022: 2}
    ingest_paths(workspace, write_table(path, {2021: 3}))
    assert read_expenses(workspace) == {2020: 5, 2021: 3, 2022: 2}
    assert len(read_export(workspace, "filings")) == Catalog.load(workspace).total.filing_count == 4
    forget_source(workspace, str(path))
    assert read_expenses(workspace) == {2020: 5}


def test_touching_renaming_or_repairing_a_file_keeps_its_position(workspace, tmp_path):
    ingest_paths(workspace, typo := write_table(tmp_path / "typo.csv", {2020: 9}))
    ingest_paths(workspace, write_table(tmp_path / "fixed.csv", {2020: 1}))
    typo.touch()
    ingest_paths(workspace, typo)
    ingest_paths(workspace, renamed := typo.rename(tmp_path / "renamed.csv"))
    catalog = Catalog.load(workspace)
    workspace.get_batch_path("filings", catalog.sources[str(renamed)].batch).unlink()
    for source in find_sources_to_repair(workspace, catalog, {}):
        commit_batch(workspace, stage_source(workspace, source))
    assert read_expenses(workspace) == {2020: 1}
    assert len(Catalog.load(workspace).sources) == len(read_export(workspace, "filings")) == 2


def test_moved_workspace_keeps_its_source_records(workspace, tmp_path):
    write_table(workspace.root / "inbox/t.csv", {2020: 9})
    write_file(workspace.root / "inbox/r.xml", build_return_xml(year=2021))
    ingest_paths(workspace, "inbox")
    moved = WorkspacePaths(workspace.root.rename(tmp_path / "moved"))
    write_table(moved.root / "inbox/t.csv", {2020: 1})
    write_file(moved.root / "inbox/r.xml", build_return_xml(year=2021, expenses=2))
    ingest_paths(moved, "inbox")
    assert read_export(moved, "filings").expenses.tolist() == [1, 2]
    forget_source(moved, "inbox")
    assert not Catalog.load(moved).batches


def test_new_reader_drops_misread_years_and_keeps_the_order(
    workspace, tmp_path, ingest_with_old_reader
):
    ingest_paths(workspace, path := write_table(tmp_path / "t.csv", {2015: 7}))
    (source,) = find_sources(workspace, [str(write_table(path, {2020: 9, 2021: 8}))])
    ingest_with_old_reader(workspace, source, write_table(tmp_path / "old.csv", {2019: 9, 2020: 8}))
    ingest_paths(workspace, write_table(tmp_path / "correction.csv", {2021: 1}))
    assert reread_outdated(workspace) == 1
    assert read_expenses(workspace) == {2015: 7, 2020: 9, 2021: 1}
    assert reread_outdated(workspace) == 0


def test_file_that_changes_with_the_reader_keeps_no_misdated_copy(
    workspace, tmp_path, ingest_with_old_reader
):
    (source,) = find_sources(workspace, [str(write_table(tmp_path / "t.csv", {2016: 7, 2020: 9}))])
    ingest_with_old_reader(workspace, source, write_table(tmp_path / "old.csv", {2015: 7, 2019: 9}))
    ingest_paths(workspace, write_table(source.path, {2020: 9, 2021: 8}))
    assert read_expenses(workspace) == {2015: 7, 2020: 9, 2021: 8}


@pytest.mark.parametrize(("is_kept", "expected"), [(True, {2020: 9}), (False, {2019: 9})])
def test_download_is_read_again_if_kept(
    workspace, tmp_path, ingest_with_old_reader, is_kept, expected
):
    url = "http://127.0.0.1/t.csv"
    path = write_table(get_download_path(workspace, url, "etag", "t.csv"), {2020: 9})
    misread_path = write_table(tmp_path / "old.csv", {2019: 9})
    ingest_with_old_reader(workspace, Source(url, "etag", path), misread_path)
    if not is_kept:
        shutil.rmtree(workspace.downloads)
    reread_outdated(workspace)
    assert read_expenses(workspace) == expected


def test_rows_are_removed_when_a_new_reader_rejects_the_same_file(
    workspace, tmp_path, ingest_with_old_reader
):
    (source,) = find_sources(workspace, [str(write_file(tmp_path / "t.csv", "not,a,table\n1,2,3"))])
    ingest_with_old_reader(workspace, source, write_table(tmp_path / "old.csv", {2019: 9}))
    with pytest.raises(InputError, match=r"t\.csv"):
        ingest_paths(workspace, source.path)
    assert read_export(workspace, "filings").empty


def test_catalog_of_version_0_1_is_ordered_as_it_is_listed(workspace, tmp_path):
    ingest_paths(
        workspace,
        *(write_table(tmp_path / f"{amount}.csv", {2020: amount}) for amount in (9, 5, 1)),
    )
    stored = json.loads(workspace.catalog.read_text())
    for record in stored["sources"].values():
        del record["sequence"], record["batch_checksum"]
    write_file(workspace.catalog, json.dumps(stored))
    (tmp_path / "9.csv").touch()
    ingest_paths(workspace, tmp_path / "9.csv")
    assert read_expenses(workspace) == {2020: 1}


@pytest.mark.parametrize("name", ["private.csv", "private.xml"])
def test_purge_deletes_what_forget_names(workspace, tmp_path, name):
    def record_run():
        run = Run.create("ingest", {})
        run.checksums = dict.fromkeys(Catalog.load(workspace).sources, "")
        run.save(workspace)
        return run

    for amount in (1, 2):
        ingest_paths(workspace, write_table(tmp_path / "public/t.csv", {2019: amount}))
    earlier_run = record_run()
    path = tmp_path / "private" / name
    for year in (2020, 2021):
        if path.suffix == ".xml":
            ingest_paths(
                workspace, write_file(path, build_return_xml(year=year, name="Confidential"))
            )
        else:
            ingest_paths(workspace, write_table(path, {year: 1}, "Confidential"))
    read_expenses(workspace)
    record_run()
    workspace.prefect.mkdir()
    with closing(sqlite3.connect(workspace.prefect / "prefect.db")) as connection:
        connection.execute("CREATE TABLE artifact AS SELECT 'Confidential' AS data")

    def find_confidential_files():
        paths = (path for path in workspace.root.rglob("*") if path.is_file())
        return [path for path in paths if b"Confidential" in path.read_bytes()]

    output = run_forget(path).output
    assert all(word in output for word in ("replaced", "panels", "1 run", "prefect.db", "--purge"))
    assert find_confidential_files()
    run_forget(path, "--purge")
    assert not find_confidential_files()
    assert list_runs(workspace) == [earlier_run]
    assert len(list(workspace.lake.glob("replaced/filings/*"))) == 1
    assert read_expenses(workspace) == {2019: 2}
    with pytest.raises(InputError, match="holds nothing"):
        run_forget(tmp_path / "mistyped.csv", "--purge")
