"""The named sources, against a local server."""

import json
import shutil
from types import SimpleNamespace

import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.sorting import FlowRunSort

from pulse990.flows.forecast import nightly
from pulse990.flows.ingest import ingest
from pulse990.schemas.errors import InputError
from pulse990.tasks.ingest.forget import forget_source
from pulse990.tasks.runs.record import get_published_directory
from pulse990.tasks.simulate.organizations import simulate_filings
from pulse990.tasks.sources import web
from pulse990.tasks.sources.discovery import find_remotes
from pulse990.tasks.storage.catalog import Catalog
from tests.irs_site import PAGE, build_master_file, build_revocation_line, build_zip, serve_irs_site
from tests.support import build_return_xml, read_export, run_cli, write_file

SOI, XML = "/pub/irs-soi", "/pub/epostcard/990/xml"
ARCHIVE = f"{XML}/2023/2023_TEOS_XML_01A.zip"
REVOCATIONS = "/pub/epostcard/data-download-revocation.zip"


@pytest.fixture
def site(workspace, prefect_server, monkeypatch):
    monkeypatch.setattr(web, "INITIAL_BACKOFF_SECONDS", 0.01)
    with serve_irs_site() as site:
        site.settings = f"irs_url: {site.url}\nirs_apps_url: {site.url}\n"
        write_file(workspace.settings, site.settings)
        site.files[ARCHIVE] = build_zip(
            "2023_TEOS_XML_01A/1_public.xml", build_return_xml(year=2022)
        ) + bytes(76)
        yield site


def build_extract(filings, form, separator):
    names = {
        "990": {"revenue": "totrevenue", "expenses": "totfuncexpns"},
        "990EZ": {"revenue": "totrevnue", "expenses": "totexpns"},
    }[form] | {"ein": "EIN", "assets": "totassetsend", "liabilities": "totliabend"}
    rows = filings[filings.form == form]
    table = rows[list(names)].rename(columns=names)
    table = table.assign(subseccd="03", taxpd=rows.period_end.dt.strftime("%Y%m"))
    return table.to_csv(index=False, sep=separator)


@pytest.mark.slow
def test_from_an_empty_home_to_a_report_and_then_no_download(workspace, site):
    filings = simulate_filings(300, range(2016, 2019), 1)
    for year, stems, suffix, separator in [
        (2016, ("17eofinextract990", "17eofinextractEZ"), "dat", " "),
        (2017, ("18eoextract990", "18eoextractez"), "csv", ","),
        (2018, ("22eoextract990", "22eoextract990EZ"), "csv", ","),
    ]:
        for form, stem in zip(("990", "990EZ"), stems, strict=True):
            content = build_extract(filings[filings.year == year], form, separator)
            site.files[f"{SOI}/{stem}.zip"] = build_zip(f"{stem}.{suffix}", content)
    eins = filings.query("year == 2018 and not final_return").ein.unique()
    for part in range(4):
        listed = [(ein, "13501" if part else "59801") for ein in eins[2 + part :: 4]]
        site.files[f"{SOI}/eo{part + 1}.csv"] = build_master_file(*listed)
    revocations = build_revocation_line(eins[0]) + build_revocation_line(
        eins[1], reinstated="15-MAY-2021"
    )
    site.files[REVOCATIONS] = build_zip("data-download-revocation.txt", f"\n\n{revocations}")
    site.files[ARCHIVE] = build_zip("1_public.xml", build_return_xml(year=2019))
    site.files[f"{XML}/2022/2022_TEOS_XML_01A.zip"] = b"older than the last extract"

    process = run_cli("run", "mohawk-valley", "--source", "irs", "--json")
    assert "To download: 12 files" in process.stderr
    assert json.loads(process.stdout)["organizations"] == len(eins) - len(eins[2::4]) + 1
    scores = read_export(workspace, "scores").set_index("ein")
    assert scores.status[eins[:2]].tolist() == ["revoked", "active"]
    assert scores.name[eins[0]] == 'THE "GONE FUND'
    assert set(read_export(workspace, "filings").form) == {"990", "990EZ"}

    site.downloads.clear()
    shutil.rmtree(workspace.downloads)
    assert run_cli("run", "mohawk-valley", "--source", "irs").returncode == 0
    assert site.downloads == []

    site.is_down, published = True, get_published_directory(workspace, "mohawk-valley")
    write_file(workspace.settings, f"{site.settings}sources: irs\nregions: mohawk-valley")
    assert "the server answers 503" in nightly().warnings[0]
    assert get_published_directory(workspace, "mohawk-valley") == published
    with pytest.raises(InputError, match="503"):
        ingest(["irs"])


def test_archives_are_found_by_link_and_by_pattern(workspace, site):
    names = {
        2017: ["download990xml_2017_1", "download990xml_2017_2", "2017_TEOS_XML_CT1"],
        2025: ["2025_TEOS_XML_11A", "2025_TEOS_XML_11B", "a_new_kind_of_name"],
        2024: ["2024_TEOS_XML_01A"],
    }
    for year, stems in names.items():
        for stem in stems:
            site.files[f"{XML}/{year}/{stem}.zip"] = build_zip(f"{stem}.xml", build_return_xml())
    site.files[PAGE] = (
        f'<a href="https://example.invalid{XML}/2025/a_new_kind_of_name.zip">'.encode()
    )
    ingest(["irs-efile:2017,2025"])
    assert set(read_export(workspace, "filings").filing_id) == {*names[2017], *names[2025]}
    with pytest.raises(InputError, match="no irs-efile filings for those years"):
        ingest(["irs-efile:2019"])
    assert len(forget_source(workspace, "irs-efile")) == 6


def test_download_retries_and_resumes(workspace, site):
    site.faults[ARCHIVE] = ["redirect", "busy", "drop", "drop"]
    ingest(["irs-efile:2023"])
    assert len(read_export(workspace, "filings")) == 1
    third = len(site.files[ARCHIVE]) // 3
    assert [start for _, start in site.downloads] == [0, third, 2 * third]
    assert site.request_times[-3] - site.request_times[-4] >= 1


def test_html_error_page_is_not_cached(workspace, site):
    site.faults[ARCHIVE] = ["redirect"] * 5
    with pytest.raises(InputError, match="sent an HTML page"):
        ingest(["irs-efile:2023"])
    assert not [path for path in workspace.downloads.rglob("*") if path.is_file()]


def test_changed_file_replaces_its_rows_and_its_download_is_deleted(workspace, site):
    write_file(workspace.settings, f"{site.settings}keep_downloads: false")
    ingest(["irs-efile:2023"])
    site.files[ARCHIVE] = build_zip("2_public.xml", build_return_xml(year=2022, revenue=7))
    ingest(["irs-efile:2023"])
    assert read_export(workspace, "filings").revenue.tolist() == [7]
    assert not list(workspace.downloads.iterdir())


def test_address_is_retained_after_removal_from_the_master_file(workspace, site, tmp_path):
    table = "ein,year,revenue,expenses,assets,liabilities\n111111111,2020,1,1,1,1"
    site.files[f"{SOI}/eo_ny.csv"] = build_master_file(
        ("222222222", "13501"), ("111111111", "13501")
    )
    site.faults[f"{SOI}/eo_ny.csv"] = ["drop"]
    ingest(["irs-bmf", str(write_file(tmp_path / "t.csv", table))])
    site.files[f"{SOI}/eo_ny.csv"] = build_master_file(("222222222", "13502"))
    ingest(["irs-bmf"])
    row = read_export(workspace, "panel").iloc[0]
    assert (row.county, row.ntee, row.ruling_year) == ("Oneida County", "B20", 1987)


def test_nothing_is_downloaded_without_free_disk_space(site, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(InputError, match="keep_downloads: false"):
        ingest(["irs-efile:2023"])
    assert site.downloads == []


def test_download_over_the_size_limit_is_aborted(site, monkeypatch):
    monkeypatch.setattr(web, "MAX_DOWNLOAD_BYTES", 100)
    site.files["/big.csv"] = bytes(1000)
    with pytest.raises(InputError, match="over the limit"):
        ingest([f"{site.url}/big.csv"])


def test_url_is_a_source_and_its_secrets_are_not_recorded(workspace, site):
    url = site.url.replace("//", "//user:hunter2@") + f"{ARCHIVE}?signature=hunter2"
    process = run_cli("ingest", url)
    with get_client(sync_client=True) as client:
        (flow_run,) = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
    assert ARCHIVE in flow_run.parameters["sources"][0]
    outputs = [process.stderr, flow_run.model_dump_json(), ingest([url]).model_dump_json()]
    assert "hunter2" not in "".join([*outputs, workspace.catalog.read_text()])
    # The same source both times, so the command did fetch the whole URL.
    assert len(Catalog.load(workspace).sources) == Catalog.load(workspace).total.filing_count == 1
    with pytest.raises(InputError, match="There is no file at"):
        ingest([f"{site.url}/missing.zip"])


@pytest.mark.parametrize(
    ("extracts", "archive_years"),
    [
        ("22990 22ez 23990 23ez", [2024]),
        ("22990 22ez 23990", [2023, 2024]),
        ("21990 21ez 22ez 23990 23ez", [2022, 2024]),
        ("22990 23990", [2022, 2023, 2024]),
    ],
)
def test_archives_replace_a_missing_extract_of_either_form(
    workspace, site, extracts, archive_years
):
    for name in extracts.split():
        site.files[f"{SOI}/{name[:2]}eoextract{name[2:]}.zip"] = b"extract"
    for year in range(2021, 2025):
        site.files[f"{XML}/{year}/{year}_TEOS_XML_01A.zip"] = b"archive"
    sources = [remote.source for remote in find_remotes(workspace, "irs")]
    assert [int(s.name[:4]) for s in sources if s.collection == "irs-efile"] == archive_years
