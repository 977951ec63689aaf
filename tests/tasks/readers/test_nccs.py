"""NCCS's e-file tables in a local directory."""

import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pulse990.schemas.errors import InputError
from pulse990.schemas.nccs import OPTIONAL_PARTS, TABLES, list_part_columns
from pulse990.tasks.ingest import staging
from pulse990.tasks.ingest.forget import forget_source
from pulse990.tasks.readers.returns import read_archive
from pulse990.tasks.sources.local import find_outdated_sources, get_nccs_credit
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.checksums import compute_crc
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.nccs_site import write_nccs_tables
from tests.support import (
    build_return_xml,
    ingest_paths,
    read_export,
    write_file,
    write_simulated_filings,
)

FULL_ID, EZ_ID = "202211319349300001", "202211319349200002"
HEADER, SUMMARY, REVENUE, BALANCE_SHEET = (TABLES[part] for part in ("00", "01", "08", "10"))
# Literal headings, which are independent of the declared ones.
LITERAL_TABLES = {
    HEADER: "OBJECTID,ORG_EIN,RETURN_TYPE,TAX_YEAR,F9_00_TAX_PERIOD_BEGIN_DATE,"
    "F9_00_TAX_PERIOD_END_DATE,F9_00_RETURN_FINAL_X,F9_00_ORG_EXEMPT_TYPE,F9_00_ORG_ADDR_ZIP\n"
    f"OID-{FULL_ID},1234567,990,2020,2020-07-01,2021-06-30,,501c3,13501\n"
    f"OID-{EZ_ID},7654321,990EZ,2020,2020-01-01,2020-12-31,X,501c6,13501",
    SUMMARY: "OBJECTID,F9_01_REV_TOT_CY,F9_01_EXP_TOT_CY,F9_01_NAFB_ASSET_TOT_EOY,"
    "F9_01_NAFB_LIAB_TOT_EOY,F9_01_REV_CONTR_TOT_CY,F9_01_REV_CONTR_TOT_CY_V2,F9_01_REV_OTH_CY\n"
    f"OID-{EZ_ID},50,40,,,,30,\nOID-{FULL_ID},1000,900,500,100,600,,7",
    REVENUE: "OBJECTID,F9_08_REV_CONTR_GOVT_GRANT,F9_08_REV_CONTR_MEMBSHIP_DUE,"
    f"F9_08_REV_MISC_TOT_TOT\nOID-{FULL_ID},,8,2\nOID-{EZ_ID},,15,5",
    BALANCE_SHEET: "OBJECTID,F9_10_ASSET_TOT_EOY,F9_10_LIAB_TOT_EOY,F9_10_ASSET_CASH_EOY,"
    "F9_10_ASSET_CASH_SAVING_EOY,F9_10_ASSET_LAND_BLDG_EOY,F9_10_ASSET_LAND_BLDG_NET_EOY\n"
    f"OID-{FULL_ID},500,100,80,,,300\nOID-{EZ_ID},25,,,21,4,",
}


def write_tables(directory, **replacements):
    for name, content in LITERAL_TABLES.items():
        for old, new in replacements.items():
            content = content.replace(old, new)
        write_file(directory / f"{name}-2020.CSV", content)
    return directory


def select_values(workspace, names):
    return read_export(workspace, "panel")[names.split()].fillna(-1).values.tolist()


def assert_same_panel_as_xml(tmp_path, archives, **options):
    filings = pa.concat_tables(
        tables["filings"] for path in archives for tables in read_archive(path, "a")
    )
    from_xml, from_tables = WorkspacePaths(tmp_path / "xml"), WorkspacePaths(tmp_path / "tables")
    ingest_paths(from_xml, *archives)
    ingest_paths(from_tables, write_nccs_tables(filings, tmp_path / "in", **options))
    expected = read_export(from_xml, "panel")
    pd.testing.assert_frame_equal(read_export(from_tables, "panel"), expected)
    return from_tables, expected


def test_parts_are_joined_with_each_forms_columns(workspace, tmp_path):
    ingest_paths(workspace, write_tables(tmp_path / "in"))
    assert read_export(workspace, "filings").filing_id.tolist() == [FULL_ID, EZ_ID]
    assert select_values(workspace, "year subsection final_return assets liabilities") == [
        [2021, 3, False, 500, 100],
        [2020, 6, True, 25, 0],
    ]
    assert select_values(workspace, "contributions dues other_revenue cash property") == [
        [600, -1, 7, 80, 300],
        [30, 15, 5, 21, 4],
    ]
    assert "NCCS" in get_nccs_credit(Catalog.load(workspace))


def test_blank_line_is_zero_and_a_missing_table_or_column_is_named(workspace, tmp_path, caplog):
    ingest_paths(workspace, write_tables(tmp_path / "in"))
    assert select_values(workspace, "government_grants depreciation savings")[0] == [0, -1, -1]
    reasons = " ".join(read_export(workspace, "rejected").reason)
    assert Catalog.load(workspace).total.describe() == "2 filings"
    for text in (reasons, caplog.text):
        assert "the table F9-P09-T00-EXPENSES is missing" in text
        assert "F9_10_ASSET_SAVING_EOY" in text


@pytest.mark.parametrize("table", [HEADER, SUMMARY, BALANCE_SHEET])
def test_missing_table_of_totals_is_named(workspace, tmp_path, table):
    (write_tables(tmp_path / "in") / f"{table}-2020.CSV").unlink()
    with pytest.raises(InputError, match=table):
        ingest_paths(workspace, tmp_path / f"in/{REVENUE}-2020.CSV")
    assert not Catalog.load(workspace).batches


@pytest.mark.parametrize(
    ("replacements", "cause"),
    [
        ({"F9_01_REV_TOT_CY": "F9_01_REVENUE"}, "SUMMARY has no column F9_01_REV_TOT_CY"),
        ({"F9_08_REV_CONTR_GOVT_GRANT": "F9_08_GOVT"}, "now lack government_grants"),
        ({f"OID-{FULL_ID}": "2.02211E+17"}, "rounded by a spreadsheet"),
    ],
)
def test_degraded_version_is_rejected_and_the_rows_stay(workspace, tmp_path, replacements, cause):
    ingest_paths(workspace, write_tables(tmp_path / "in"))
    with pytest.raises(InputError, match=cause):
        ingest_paths(workspace, write_tables(tmp_path / "in", **replacements))
    assert select_values(workspace, "revenue government_grants")[0] == [1000, 0]


def test_return_without_a_row_of_totals_is_rejected(workspace, tmp_path):
    ingest_paths(workspace, write_tables(tmp_path / "in", **{f"{EZ_ID},50": "1,50"}))
    assert select_values(workspace, "revenue") == [[1000]]
    reasons = " ".join(read_export(workspace, "rejected").reason)
    assert f"has no row in {SUMMARY}" in reasons and f"skipped 1 row of {SUMMARY}" in reasons


def test_renamed_files_are_recognized_and_one_stands_for_all(workspace, tmp_path, monkeypatch):
    for index, content in enumerate(LITERAL_TABLES.values()):
        path = write_file(tmp_path / f"in/{index}.csv", content.replace(",", ";").encode("utf-16"))
    monkeypatch.setattr(staging, "compute_reader_fingerprint", lambda: "earlier")
    ingest_paths(workspace, path)
    assert select_values(workspace, "year") == [[2021], [2020]]
    (outdated,) = find_outdated_sources(workspace, Catalog.load(workspace))
    assert len(outdated.parts) == len(LITERAL_TABLES)
    forget_source(workspace, str(path))
    assert get_nccs_credit(Catalog.load(workspace)) is None


def test_xml_of_the_same_return_is_the_same_filing(workspace, tmp_path):
    xml = build_return_xml(year=2021, depreciation=9, employees=3, is_501c3=True, cash=80)
    xml = xml.replace("2021-01-01", "2020-07-01").replace("2021-12-31", "2021-06-30")
    lines = "".join(f"<{tag}>1</{tag}>" for tag in ("FormationYr", "TotalVolunteersCnt"))
    path = write_file(
        tmp_path / f"{FULL_ID}_public.xml", xml.replace("</IRS990>", f"{lines}</IRS990>")
    )
    ingest_paths(workspace, path, write_tables(tmp_path / "in"))
    assert select_values(workspace, "year depreciation") == [[2021, 9], [2020, -1]]
    assert read_export(workspace, "filings").filing_id.tolist() == [FULL_ID, EZ_ID]


def test_line_declared_after_a_batch_was_read_is_unknown(workspace, tmp_path):
    ingest_paths(workspace, write_file(tmp_path / "a.xml", build_return_xml()))
    catalog = Catalog.load(workspace)
    ((name, batch),) = catalog.batches.items()
    path = workspace.get_batch_path("filings", name)
    pq.write_table(pq.read_table(path).drop_columns(["payables", "unknown_lines"]), path)
    batch.crcs["filings"] = compute_crc(path)
    catalog.commit(workspace)
    assert select_values(workspace, "payables cash") == [[-1, 0]]


@pytest.mark.parametrize("options", [{}, {"suffix": ".CSV", "is_old_release": True}])
def test_simulated_tables_give_the_panel_of_their_xml(tmp_path, options):
    archives = write_simulated_filings(tmp_path / "archives", 40, [2019, 2020], "xml")
    assert_same_panel_as_xml(tmp_path, archives, **options)


@pytest.mark.slow
def test_real_archive_gives_the_same_panel_as_tables(tmp_path, real_data):
    archive = real_data / "efile/2023_TEOS_XML_12A.zip"
    workspace, expected = assert_same_panel_as_xml(tmp_path, [archive])
    ingest_paths(workspace, archive)
    pd.testing.assert_frame_equal(read_export(workspace, "panel"), expected)


def test_real_tables_are_read_whole(workspace, tmp_path, real_data):
    directory = shutil.copytree(real_data / "nccs-efile", tmp_path / "in")
    for part in TABLES.keys() - OPTIONAL_PARTS:
        headings = set(pd.read_csv(directory / f"{TABLES[part]}.CSV"))
        absent = [column for column in list_part_columns(part) if headings.isdisjoint(column)]
        assert absent in ([], [("F9_00_ORG_EXEMPT_TYPE",)])
    ingest_paths(workspace, directory)
    assert read_export(workspace, "rejected").empty
    filings = read_export(workspace, "filings")
    assert filings.form.value_counts().to_dict() == {"990": 40, "990EZ": 10}
    header = pd.read_csv(directory / f"{HEADER}.CSV")
    assert sorted(filings.year) == sorted(header.F9_00_TAX_PERIOD_END_DATE.str[:4].astype(int))
    lines = ["contributions", "program_revenue", "investment_income", "other_revenue", "dues"]
    lines += ["sale_income", "event_income", "inventory_income"]
    assert ((filings.revenue - filings[lines].sum(axis=1)).abs() <= 2).all()
    assert not read_export(workspace, "panel").query("not reconstructed").balance_mismatch.any()
