"""The source nccs, and NCCS's tables at a URL or in a bucket, against local servers."""

import os
import re
from datetime import datetime
from itertools import count

import httpx
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from pulse990.flows.ingest import ingest
from pulse990.schemas.errors import InputError, SourceUnavailableError
from pulse990.schemas.nccs import TABLES
from pulse990.tasks.ingest import staging
from pulse990.tasks.ingest.commit import commit_batch
from pulse990.tasks.ingest.forget import forget_source
from pulse990.tasks.simulate.organizations import simulate_filings
from pulse990.tasks.sources import web
from pulse990.tasks.sources.discovery import find_remotes, refresh_remote
from pulse990.tasks.sources.downloads import prefetch_downloads
from pulse990.tasks.sources.local import find_outdated_sources, is_current
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.s3 import Bucket
from tests.irs_site import build_master_file, build_revocation_line, build_zip, serve_irs_site
from tests.nccs_site import (
    convert_simulated_filings,
    serve_directory,
    write_nccs_tables,
    write_settings,
)
from tests.support import build_return_xml, read_export, write_file

SUMMARY = f"{TABLES['01']}-2020.parquet"


@pytest.fixture(scope="module")
def filings():
    table = convert_simulated_filings(simulate_filings(300, [2020, 2021], 1))
    return table.filter(pc.field("tax_year") == 2020)


@pytest.fixture
def tables(tmp_path, filings):
    return write_nccs_tables(filings, tmp_path / "site/tables", group_size=100)


@pytest.fixture
def site(workspace, tables, monkeypatch):
    monkeypatch.setattr(web, "INITIAL_BACKOFF_SECONDS", 0.001)
    with serve_directory(tables.parent) as site:
        write_settings(workspace, site)
        yield site


def ingest_remote(workspace, name):
    catalog = Catalog.load(workspace)
    remotes = [r for r in find_remotes(workspace, name) if not is_current(r.source, catalog)]
    for source, download in prefetch_downloads(workspace, remotes, keep=True):
        download.result()
        commit_batch(workspace, staging.stage_source(workspace, source))


def sum_revenue(workspace):
    return read_export(workspace, "filings").revenue.sum()


def list_names(workspace, name):
    return [remote.source.name for remote in find_remotes(workspace, name)]


def write_archives(root, *names):
    for name in names:
        path = root / f"pub/epostcard/990/xml/{name[:4]}/{name[:4]}_TEOS_XML_{name[5:]}.zip"
        write_file(path, build_zip("1_public.xml", build_return_xml("999999999", 2022, revenue=0)))


def test_first_run_ingests_all_parts_and_the_next_transfers_no_body(
    workspace, site, tables, filings, prefect_server, caplog
):
    write_archives(tables.parent, "2026_08A", "2026_09A")
    write_file(tables.parent / "pub/irs-soi/eo1.csv", build_master_file(("000000001", "13501")))
    revocations = build_zip("r.txt", build_revocation_line("000000002"))
    write_file(tables.parent / "pub/epostcard/data-download-revocation.zip", revocations)
    ingest(["nccs"])
    assert re.search(r"To download: 10 files, \d\.\d MB", caplog.text)
    assert len(read_export(workspace, "filings")) == len(filings) + 1
    assert sum_revenue(workspace) == pc.sum(filings["revenue"]).as_py()
    panel = read_export(workspace, "panel").groupby("ein").last()
    assert panel.ruling_year["000000001"] == 1987 and panel.revoked["000000002"]
    site.transfers.clear()
    ingest(["nccs"])
    assert site.transfers == []
    assert len(forget_source(workspace, "nccs")) == 1


def test_only_the_estimated_columns_are_transferred(workspace, site, tmp_path):
    filings = convert_simulated_filings(simulate_filings(30_000, [2020], 1))
    directory = tmp_path / "site/large"
    write_nccs_tables(filings.filter(pc.field("tax_year") == 2020), directory)
    (remote,) = find_remotes(workspace, f"{site.url}/large")
    assert site.transfers == []
    estimate = remote.estimate_size()
    site.transfers.clear()
    remote.fetch(lambda size: None)
    assert site.body_bytes == estimate
    assert site.body_bytes < 0.6 * sum(path.stat().st_size for path in directory.iterdir())


@pytest.mark.parametrize("fault", ["busy", "drop", "slow", "no range"])
def test_download_survives_a_faulty_server(workspace, site, filings, fault, monkeypatch):
    monkeypatch.setattr(web._get_client(), "timeout", httpx.Timeout(0.2))
    requests = count()
    period = {"slow": 25, "no range": 1}.get(fault, 2)
    site.get_fault = lambda path: None if next(requests) % period else fault
    ingest_remote(workspace, "nccs")
    assert sum_revenue(workspace) == pc.sum(filings["revenue"]).as_py()


def test_interrupted_download_resumes_after_its_last_row_group(workspace, site, filings):
    (remote,) = find_remotes(workspace, "nccs")
    total_size, completed_sizes = remote.estimate_size(), []

    def stop_server_after_five_groups(size):
        completed_sizes.append(size)
        site.get_fault = lambda path: "busy" if len(completed_sizes) == 5 else None

    with pytest.raises(InputError, match="503"):
        remote.fetch(stop_server_after_five_groups)
    site.get_fault = lambda path: None
    assert find_remotes(workspace, "nccs")[0].estimate_size() == total_size - sum(completed_sizes)
    ingest_remote(workspace, "nccs")
    assert sum_revenue(workspace) == pc.sum(filings["revenue"]).as_py()


def test_tables_are_ingested_while_the_irs_is_down(workspace, site, filings):
    with serve_irs_site() as irs_site:
        irs_site.is_down = True
        urls = f"irs_url: {irs_site.url}\nirs_apps_url: {irs_site.url}\nnccs_url: {site.url}/tables"
        write_file(workspace.settings, urls)
        with pytest.raises(SourceUnavailableError, match="503"):
            ingest_remote(workspace, "nccs")
    assert sum_revenue(workspace) == pc.sum(filings["revenue"]).as_py()


def rewrite_summary(tables, edit):
    pq.write_table(edit(pq.read_table(tables / SUMMARY)), tables / SUMMARY)


def set_revenue_to_one(table):
    index = table.schema.get_field_index("F9_01_REV_TOT_CY")
    return table.set_column(index, "F9_01_REV_TOT_CY", [["1"] * len(table)])


def test_rewritten_table_alone_is_downloaded_again(workspace, site, tables, filings):
    ingest_remote(workspace, "nccs")
    rewrite_summary(tables, set_revenue_to_one)
    site.transfers.clear()
    ingest_remote(workspace, "nccs")
    assert {path for path, _ in site.transfers} == {f"/tables/{SUMMARY}"}
    assert sum_revenue(workspace) == len(filings)
    assert len(list(workspace.downloads.rglob("*.parquet"))) == len(TABLES)


def test_table_rewritten_during_its_download_is_never_mixed(workspace, site, tables, filings):
    (remote,) = find_remotes(workspace, "nccs")
    remote.estimate_size()
    rewrite_summary(tables, set_revenue_to_one)
    with pytest.raises(InputError, match=f"{SUMMARY} was rewritten during its download"):
        remote.fetch(lambda size: None)
    ingest_remote(workspace, "nccs")
    assert sum_revenue(workspace) == len(filings)


@pytest.mark.parametrize("column", ["F9_01_REV_TOT_CY", "F9_01_EXP_SAL_ETC_CY"])
def test_renamed_column_is_named_and_the_rows_stay(workspace, site, tables, column):
    ingest_remote(workspace, "nccs")
    before = read_export(workspace, "filings")
    rewrite_summary(tables, lambda table: table.rename_columns({column: "F9_01_NEW"}))
    with pytest.raises(InputError, match=f"has no column {column}"):
        ingest_remote(workspace, "nccs")
    assert read_export(workspace, "filings").equals(before)


@pytest.mark.parametrize("part", ["00", "01"])
def test_table_missing_on_the_server_is_named(workspace, site, tables, part):
    os.link(tables / f"{TABLES['00']}-2020.parquet", tables / f"{TABLES['00']}-2021.parquet")
    (tables / f"{TABLES[part]}-2020.parquet").unlink()
    with pytest.raises(InputError, match=f"the table {TABLES[part]} is missing"):
        ingest_remote(workspace, "nccs:2020")


def test_years_select_tables_and_later_archives(workspace, site, tables):
    for year in range(2010, 2020):
        for name in TABLES.values():
            os.link(tables / f"{name}-2020.parquet", tables / f"{name}-{year}.parquet")
    write_archives(tables.parent, "2026_03A", "2026_08A", "2026_08B", "2026_09A")
    archives = ["2026_TEOS_XML_08B.zip", "2026_TEOS_XML_09A.zip"]
    headers = {year: f"{TABLES['00']}-{year}.parquet" for year in range(2010, 2021)}
    assert list_names(workspace, "nccs") == [*map(headers.get, range(2013, 2021)), *archives]
    assert list_names(workspace, "nccs:2010,2012") == [headers[2010], headers[2012]]
    for name in ("nccs:2009-2010", "nccs:2023"):
        with pytest.raises(InputError, match=r"no tables for --years 20(09|23)\..*newest is 2020"):
            find_remotes(workspace, name)
    built_at = datetime(2026, 4, 15).timestamp()
    os.utime(tables / SUMMARY, (built_at, built_at))
    assert list_names(workspace, "nccs:2020")[1] == "2026_TEOS_XML_03A.zip"


def test_url_of_one_csv_table_reads_its_year(workspace, site, tmp_path, filings, monkeypatch):
    write_nccs_tables(filings, tmp_path / "site/csv", ".CSV")
    monkeypatch.setattr(staging, "compute_reader_fingerprint", lambda: "earlier")
    ingest_remote(workspace, url := f"{site.url}/csv/{TABLES['10']}-2020.CSV")
    assert sum_revenue(workspace) == pc.sum(filings["revenue"]).as_py()
    (remote,) = find_remotes(workspace, url)
    assert refresh_remote(workspace, remote.source, remote.url).source == remote.source
    (outdated,) = find_outdated_sources(workspace, Catalog.load(workspace))
    assert outdated.parts == remote.source.parts


@pytest.mark.slow
def test_s3_prefix_or_key_is_joined(workspace, lake, tables, filings):
    bucket = Bucket(url := lake)
    for path in tables.iterdir():
        bucket.client.upload_file(str(path), bucket.name, f"{bucket.prefix}/{path.name}")
    workspace.root.mkdir()
    ingest_remote(workspace, url)
    assert sum_revenue(workspace) == pc.sum(filings["revenue"]).as_py()
    (remote,) = find_remotes(workspace, f"{url}/{SUMMARY}")
    assert is_current(remote.source, Catalog.load(workspace))
