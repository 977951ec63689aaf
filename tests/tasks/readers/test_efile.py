"""Literal XML returns, which are independent of the declared paths."""

from datetime import date

import pandas as pd
import pytest

from pulse990.tasks.storage.catalog import Catalog
from tests.support import build_return_xml, ingest_paths, read_export, write_archive, write_file

CURRENT = """<?xml version="1.0" encoding="utf-8"?>
<Return xmlns="http://www.irs.gov/efile" returnVersion="2031v9.9"><ReturnHeader>
<ReturnTs>2021-05-01T10:00:00-05:00</ReturnTs><TaxPeriodEndDt>2020-06-30</TaxPeriodEndDt>
<PreparerFirmGrp><PreparerFirmEIN>999999999</PreparerFirmEIN><PreparerUSAddress>
<CityNm>Reno</CityNm><StateAbbreviationCd>NV</StateAbbreviationCd></PreparerUSAddress>
</PreparerFirmGrp><ReturnTypeCd>990</ReturnTypeCd><TaxPeriodBeginDt>2019-07-01</TaxPeriodBeginDt>
<Filer><EIN>001234567</EIN><BusinessName><BusinessNameLine1Txt>BOOKS &amp; BOATS
</BusinessNameLine1Txt><BusinessNameLine2Txt>OF UTICA</BusinessNameLine2Txt></BusinessName>
<USAddress><CityNm>UTICA</CityNm><StateAbbreviationCd>NY</StateAbbreviationCd>
<ZIPCd>135011234</ZIPCd></USAddress></Filer><TaxYr>2019</TaxYr></ReturnHeader>
<ReturnData><IRS990><AmendedReturnInd>X</AmendedReturnInd>
<PYTotalRevenueAmt>11</PYTotalRevenueAmt><CYTotalRevenueAmt>-12</CYTotalRevenueAmt>
<PYTotalExpensesAmt>21</PYTotalExpensesAmt><CYTotalExpensesAmt>22</CYTotalExpensesAmt>
<TotalAssetsBOYAmt>31</TotalAssetsBOYAmt><TotalAssetsEOYAmt>32</TotalAssetsEOYAmt>
<TotalLiabilitiesBOYAmt>41</TotalLiabilitiesBOYAmt><TotalLiabilitiesEOYAmt>42</TotalLiabilitiesEOYAmt>
<CashNonInterestBearingGrp><BOYAmt>51</BOYAmt><EOYAmt>52</EOYAmt></CashNonInterestBearingGrp>
</IRS990><IRS990ScheduleR><EIN>888888888</EIN><CYTotalRevenueAmt>7</CYTotalRevenueAmt>
</IRS990ScheduleR></ReturnData></Return>"""

LEGACY = """<Return xmlns="http://www.irs.gov/efile" returnVersion="2010v3.2"><ReturnHeader>
<Timestamp>2021-05-01T15:00:00Z</Timestamp><TaxPeriodEndDate>2020-06-30</TaxPeriodEndDate>
<ReturnType>990</ReturnType><TaxPeriodBeginDate>2019-07-01</TaxPeriodBeginDate>
<Filer><EIN>001234567</EIN><Name><BusinessNameLine1>BOOKS &amp; BOATS</BusinessNameLine1>
<BusinessNameLine2>OF UTICA</BusinessNameLine2></Name>
<USAddress><City>UTICA</City><State>NY</State><ZIPCode>13501</ZIPCode></USAddress></Filer>
</ReturnHeader><ReturnData><IRS990><AmendedReturn>X</AmendedReturn>
<TotalRevenuePriorYear>11</TotalRevenuePriorYear>
<TotalRevenueCurrentYear>-12</TotalRevenueCurrentYear>
<TotalExpensesPriorYear>21</TotalExpensesPriorYear>
<TotalExpensesCurrentYear>22</TotalExpensesCurrentYear>
<TotalAssetsBOY>31</TotalAssetsBOY><TotalAssetsEOY>32</TotalAssetsEOY>
<TotalLiabilitiesBOY>41</TotalLiabilitiesBOY><TotalLiabilitiesEOY>42</TotalLiabilitiesEOY>
<CashNonInterestBearing><BOY>51</BOY><EOY>52</EOY></CashNonInterestBearing>
</IRS990></ReturnData></Return>"""

EXPECTED = {
    "filing_id": "one",
    "ein": "001234567",
    "name": "BOOKS & BOATS OF UTICA",
    "city": "UTICA",
    "state": "NY",
    "zip": "13501",
    "period_begin": date(2019, 7, 1),
    "year": 2020,
    "filed_at": pd.Timestamp("2021-05-01T15:00Z"),
    "amended": True,
    "prior_revenue": 11,
    "revenue": -12,
    "prior_expenses": 21,
    "expenses": 22,
    "prior_assets": 31,
    "assets": 32,
    "prior_liabilities": 41,
    "liabilities": 42,
    "prior_cash": 51,
    "cash": 52,
}

PREFIXED = (
    CURRENT.partition("?>")[2]
    .replace("<", "<irs:")
    .replace("<irs:/", "</irs:")
    .replace("xmlns=", "xmlns:irs=")
)
SAME_RETURN = {
    "a schema never seen": CURRENT,
    "before 2013": LEGACY,
    "2013": CURRENT.replace("1Txt", "1").replace("2Txt", "2").replace("CityNm", "City"),
    "2008": LEGACY.replace("<TotalRevenueP", "<Form990PartI><TotalRevenueP").replace(
        "<CashNonInterestBearing>", "</Form990PartI><CashNonInterestBearing>"
    ),
    "a malformed schedule": CURRENT.replace("</IRS990ScheduleR>", ""),
    "every tag prefixed": PREFIXED,
    "no namespace": CURRENT.replace(' xmlns="http://www.irs.gov/efile"', ""),
    "a BOM": b"\xef\xbb\xbf" + CURRENT.encode(),
    "a BOM encoded twice": b"\xc3\xaf\xc2\xbb\xc2\xbf" + CURRENT.encode(),
    "UTF-16": CURRENT.replace("utf-8", "utf-16").encode("utf-16"),
}


@pytest.mark.parametrize("content", SAME_RETURN.values(), ids=SAME_RETURN)
def test_each_schema_and_encoding_gives_the_same_row(workspace, tmp_path, content):
    ingest_paths(workspace, write_file(tmp_path / "one_public.xml", content))
    (row,) = read_export(workspace, "filings").to_dict("records")
    assert {name: row[name] for name in EXPECTED} == EXPECTED


def test_absent_line_is_null_in_the_filing_and_zero_in_the_panel(workspace, tmp_path):
    ingest_paths(
        workspace, write_file(tmp_path / "ez.xml", build_return_xml(form="990EZ", liabilities=None))
    )
    assert read_export(workspace, "filings").liabilities.isna().all()
    assert read_export(workspace, "panel")[["liabilities", "gap"]].values.tolist() == [[0, 500]]


def test_foreign_filer_has_no_state(workspace, tmp_path):
    foreign_return = CURRENT.replace("<USAddress>", "<ForeignAddress><CountryCd>CA</CountryCd>")
    ingest_paths(
        workspace,
        write_file(tmp_path / "a.xml", foreign_return.replace("</USAddress>", "</ForeignAddress>")),
    )
    assert read_export(workspace, "panel")[["state", "zip", "county"]].isna().all(axis=None)


BAD_FILES = {
    "empty": ("", "is empty"),
    "page": ("<!DOCTYPE html><html><body>Not found<br></body></html>", "error page"),
    "denied": ("<Error><Code>NoSuchKey</Code></Error>", "error page"),
    "rootless": ('<?xml version="1.0"?>', "not an e-file return"),
    "cut-in-schedule": (CURRENT[:-30], "truncated"),
    "cut": (CURRENT[:-300], "truncated"),
    "separator": (CURRENT.replace("OF UTICA", "OF&#31;UTICA"), "control character"),
}


def test_invalid_files_are_rejected_by_name_and_the_rest_is_read(workspace, tmp_path):
    members = {f"{name}.xml": content for name, (content, _) in BAD_FILES.items()}
    ingest_paths(
        workspace, write_archive(tmp_path / "a.zip", members | {"good.xml": build_return_xml()})
    )
    assert read_export(workspace, "filings").filing_id.tolist() == ["good"]
    reasons = read_export(workspace, "rejected").set_index("filing_id").reason
    for name, (_, cause) in BAD_FILES.items():
        assert reasons[name].startswith(f"{name}.xml ") and cause in reasons[name]


@pytest.mark.parametrize("amount", ["1" + "0" * 30, "NaN", "twelve"])
def test_impossible_amount_rejects_its_row(workspace, tmp_path, amount):
    ingest_paths(
        workspace,
        write_archive(
            tmp_path / "a.zip",
            [build_return_xml(revenue=amount), build_return_xml(ein="007654321")],
        ),
    )
    assert read_export(workspace, "panel").ein.tolist() == ["007654321"]
    assert "revenue" in read_export(workspace, "rejected").reason.item()


def test_entities_are_never_expanded(workspace, tmp_path):
    secret = write_file(tmp_path / "secret.txt", "hidden")
    declared = f'<!DOCTYPE r [<!ENTITY a SYSTEM "{secret.as_uri()}"><!ENTITY b "inner">]><Return'
    content = CURRENT.replace("<Return ", declared + " ").replace("OF UTICA", "&a;&b;")
    ingest_paths(workspace, write_file(tmp_path / "a.xml", content))
    assert read_export(workspace, "filings").name.item() == "BOOKS & BOATS &a;&b;"


def test_other_forms_are_counted_and_skipped(workspace, tmp_path):
    others = [CURRENT.replace(">990<", f">{form}<") for form in ("990PF", "990PF", "990T")]
    ingest_paths(workspace, write_archive(tmp_path / "a.zip", others))
    assert read_export(workspace, "filings").empty
    assert Catalog.load(workspace).total.other_forms == {"990PF": 2, "990T": 1}


def test_990_t_does_not_replace_the_990_of_the_same_period(workspace, tmp_path):
    later = (
        CURRENT.replace(">990<", ">990T<").replace("IRS990>", "IRS990T>").replace("-05-", "-09-")
    )
    ingest_paths(
        workspace, write_archive(tmp_path / "a.zip", [CURRENT, later.replace(">-12<", ">3<")])
    )
    assert read_export(workspace, "panel").set_index("year").revenue[2020] == -12


def test_rootless_file_in_a_later_chunk_is_rejected_alone(workspace, tmp_path):
    returns = [CURRENT.replace("001234567", f"{number:09}") for number in range(1, 5001)]
    returns[4500] = '<?xml version="1.0"?>'
    ingest_paths(workspace, write_archive(tmp_path / "a.zip", returns))
    assert len(read_export(workspace, "filings")) == 4999
    assert read_export(workspace, "rejected").filing_id.tolist() == ["a4500"]


def test_index_beside_an_archive_adds_no_filing_and_stops_nothing(workspace, tmp_path):
    index = "RETURN_ID,EIN,TAX_PERIOD,RETURN_TYPE,DLN,OBJECT_ID\n1,007654321,202006,990,2,absent"
    write_file(tmp_path / "in/index.csv", index)
    write_archive(tmp_path / "in/a.zip", [CURRENT])
    ingest_paths(workspace, tmp_path / "in")
    assert read_export(workspace, "filings").ein.tolist() == ["001234567"]
    assert "index of returns" in read_export(workspace, "rejected").reason.item()
