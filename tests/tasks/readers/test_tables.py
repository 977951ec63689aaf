import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulse990.flows.ingest import ingest as ingest_flow
from pulse990.schemas.errors import InputError
from pulse990.tasks.readers import sheets, threads
from pulse990.tasks.readers.table import read_table
from pulse990.tasks.storage.catalog import Catalog
from tests.support import HEADER, ingest_paths, read_export, write_archive, write_file

COLUMNS = ["ein", "year", "revenue", "expenses", "assets", "liabilities"]
CLEAN = f"{HEADER},name\n012345678,2021,-500,1234,2000000,0,Café Trust\n"
SAME_TABLE = {
    "clean": CLEAN,
    "as people type it": (
        "Grantees\n\n EIN ,Fiscal Year,Total Revenue,EXPENSES,Assets,Liabilities,Name\n\n"
        '01-2345678,FY2021,(500),"$1,234","2,000,000.00",-,Café Trust\n,,,,,,\n'
    ),
    "non-breaking spaces": CLEAN.replace(" ", "\xa0"),
    "full-width digits": CLEAN.replace(",1234,", ",\uff11\uff12\uff13\uff14,"),
    "a lost zero": CLEAN.replace("012345678", "12345678"),
    "an EIN in scientific notation": CLEAN.replace("012345678", "1.2345678E+07"),
    "an EIN with thousands points": CLEAN.replace("012345678", "12.345.678"),
    "NUL padding": CLEAN.replace("Trust", "Trust\0\0").replace("1234,", "1234\0,"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("2000000", "2.000.000,00"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "a BOM": CLEAN.encode("utf-8-sig"),
    "ProPublica": CLEAN.replace(
        HEADER, "ein,tax_prd_yr,totrevenue,totfuncexpns,totassetsend,totliabend"
    ),
    "Open Data Collective": CLEAN.replace(
        HEADER,
        "F9_00_ORG_EIN,YEAR,F9_01_REV_TOT_CY,F9_01_EXP_TOT_CY,F9_10_ASSET_TOT_EOY,F9_10_LIAB_TOT_EOY",
    ),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_formatted_table_equals_the_clean_table(workspace, tmp_path, content):
    ingest_paths(workspace, write_file(tmp_path / "t.csv", content))
    assert read_export(workspace, "filings")[[*COLUMNS, "name"]].values.tolist() == [
        ["012345678", 2021, -500, 1234, 2_000_000, 0, "Café Trust"]
    ]


@pytest.mark.parametrize("content", [*SAME_TABLE.values(), CLEAN.replace("é", "e")])
def test_memory_mapped_table_equals_the_copied_table(tmp_path, monkeypatch, content):
    path = write_file(tmp_path / "t.csv", content)
    expected = list(read_table(path, "t.csv", {}))
    monkeypatch.setattr(sheets, "_MIN_MAPPED_BYTES", 0)
    monkeypatch.setattr(threads, "_MIN_ROWS_FOR_THREADS", 0)
    assert list(read_table(path, "t.csv", {})) == expected


def test_ein_that_scientific_notation_rounded_is_rejected(workspace, tmp_path):
    ingest_paths(workspace, write_file(tmp_path / "t.csv", CLEAN.replace("012345678", "1.23E+07")))
    assert read_export(workspace, "rejected").reason.tolist() == ["row 2: ein is not nine digits"]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_empty_file_is_named_as_empty(workspace, tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: it is empty"):
        ingest_paths(workspace, write_file(tmp_path / name, ""))


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5))
def test_accountants_notation_keeps_every_amount(tmp_path_factory, amounts):
    cells = [f"${n:,}" if n >= 0 else f"(${-n:,})" for n in amounts]
    rows = "".join(f'123456789,2020,"{cell}",1,1,1\n' for cell in cells)
    path = write_file(tmp_path_factory.mktemp("t") / "t.csv", f"{HEADER}\n{rows}")
    assert next(read_table(path, "t", {}))["filings"]["revenue"].to_pylist() == amounts


def test_non_numeric_cell_rejects_its_row_by_number(workspace, tmp_path):
    rows = "123456789,2020,5,4,3,2\n\n123456789,2021,see note,4,3,2\n123456789,2022,5,4\n"
    ingest_paths(workspace, write_file(tmp_path / "t.csv", f"{HEADER}\n{rows}"))
    assert read_export(workspace, "panel").year.tolist() == [2020]
    assert read_export(workspace, "rejected").reason.tolist() == [
        "row 4: revenue is 'see note', which is not an amount in dollars",
        "row 5: has 4 cells where the header has 6",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("ein,year,revenue\n1,2,3\n", "no column for expenses, assets, liabilities"),
        (f"{HEADER},revenue\n", "both headed 'revenue'"),
        (f"{HEADER}\n123456789,2020,1.234,1,1,1\n", "'1.234' in row 2 can be read two ways"),
        ("just some words\n", "no row near its top names the columns"),
    ],
)
def test_ambiguous_table_is_rejected_with_its_cause(workspace, tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"t\.csv.*{cause}"):
        ingest_paths(workspace, write_file(tmp_path / "t.csv", content))


def test_corrected_file_replaces_its_rows(workspace, tmp_path):
    ingest_paths(workspace, write_file(tmp_path / "t.csv", CLEAN))
    ingest_paths(workspace, write_file(tmp_path / "t.csv", CLEAN.replace(",-500,", ",99,")))
    assert read_export(workspace, "filings").revenue.tolist() == [99]
    assert len(Catalog.load(workspace).batches) == 1


def write_excel(frame, path):
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Read me")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    ("suffix", "save"), [("xlsx", write_excel), ("parquet", pd.DataFrame.to_parquet)]
)
def test_excel_and_parquet_plain_or_zipped(workspace, tmp_path, suffix, save, is_zipped):
    row = [12345678, pd.Timestamp("2021-06-30"), -499.5, 1.234, 2e11, 0, 1002]
    frame = pd.DataFrame([row], columns=["EIN", "Period end", *COLUMNS[2:], "ZIP"])
    save(frame, path := tmp_path / f"t.{suffix}")
    if is_zipped:
        path = write_archive(
            tmp_path / "t.zip", {path.name: path.read_bytes(), "README.txt": "Hello"}
        )
    ingest_paths(workspace, path)
    assert read_export(workspace, "filings")[[*COLUMNS, "zip"]].values.tolist() == [
        ["012345678", 2021, -500, 1, 2 * 10**11, 0, "01002"]
    ]


def test_column_maps_any_heading_and_is_remembered(workspace, tmp_path, prefect_server):
    content = "Org,FY,Total Rev,Revenue,Spent,Assets,Liabilities\n123456789,2020,5,6,4,3,2\n"
    path = str(write_file(tmp_path / "t.csv", content))
    with pytest.raises(InputError, match=r'no column for ein, expenses.*--column ein="'):
        ingest_flow([path])
    with pytest.raises(InputError, match="Did you mean Spent"):
        ingest_flow([path], ["ein=Org", "expenses=Spend"])
    ingest_flow([path], ["ein=org", "revenue=Total Rev", "expenses=Spent"])
    ingest_paths(workspace, write_file(tmp_path / "t.csv", content.replace(",5,", ",50,")))
    assert read_export(workspace, "filings")[["revenue", "expenses"]].values.tolist() == [[50, 4]]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("in/22eoextract990.csv", 2022),
        ("https://example.org/15eofinextractEZ.zip!data.dat", 2015),
        ("all.zip!py14_EZ.dat", 2014),
        ("22eoextract990/mine.csv", None),
    ],
)
def test_release_year_is_parsed_from_the_extract_name(tmp_path, source, expected):
    rows = next(read_table(write_file(tmp_path / "t.csv", CLEAN), source, {}))
    assert rows["filings"]["release_year"].to_pylist() == [expected]
