"""Years, units, signs, line sums and sheets, checked on the readers' plain functions."""

import json
from datetime import date

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from pulse990.schemas.errors import InputError
from pulse990.tasks.readers.cells import parse_year_label
from pulse990.tasks.readers.ein_list import read_eins
from pulse990.tasks.readers.table import read_table
from tests.support import HEADER, write_archive, write_file

TOTALS = "revenue,expenses,assets,liabilities"


class Result:
    def __init__(self, path, **mapping):
        parts = list(read_table(path, path.name, mapping))
        filings, self.directory, rejected = (
            [row for part in parts if table in part for row in part[table].to_pylist()]
            for table in ("filings", "directory", "rejected")
        )
        rejected_keys = {(row["source"], row["source_row"]) for row in rejected}
        self.filings = [r for r in filings if (r["source"], r["source_row"]) not in rejected_keys]
        self.reasons = [row["reason"] for row in rejected]

    def select(self, names):
        return [tuple(row[name] for name in names.split(",")) for row in self.filings]


@pytest.fixture
def read_csv(tmp_path):
    return lambda content, **mapping: Result(write_file(tmp_path / "t.csv", content), **mapping)


def write_workbook(path, sheets, hidden=()):
    with xlsxwriter.Workbook(path) as workbook:
        for title, rows in sheets.items():
            sheet = workbook.add_worksheet(title)
            for row_index, row in enumerate(rows):
                for column_index, value in enumerate(row):
                    if str(value).startswith("#"):
                        sheet.write_formula(row_index, column_index, "=Z9", None, value)
                    else:
                        sheet.write(row_index, column_index, value)
            if title in hidden:
                sheet.hide()
    return path


@given(st.integers(1980, 2050))
def test_year_span_is_labelled_by_its_end(start):
    short_start, short_end = f"{start % 100:02}", f"{(start + 1) % 100:02}"
    labels = [f"{start}-{start + 1}", f"{start}/{short_end}", f"FY {short_start}-{short_end}"]
    assert [parse_year_label(text) for text in [*labels, f"FY{short_end}"]] == [start + 1] * 4
    assert parse_year_label(f"{start}-{start + 2}") is None


@pytest.mark.parametrize(
    ("headings", "cells", "year", "period_end"),
    [
        ("TaxYear,TaxPeriodEnd", "2018,2019-06-30", 2019, date(2019, 6, 30)),
        ("Year,Period Ending", "2018,6/30/2019", 2019, date(2019, 6, 30)),
        ("tax_year,tax_period", "2020,202006", 2020, date(2020, 6, 30)),
        ("FISYR,TAXPER", "1994,9406", 1994, date(1994, 6, 30)),
        ("Fiscal Year,Fiscal Year End", "FY23,June 30", 2023, date(2023, 6, 30)),
        ("Fiscal Year,FYE", "2022-23,09/30", 2023, date(2023, 9, 30)),
        ("Tax Year,Year End", "2022,June", 2023, date(2023, 6, 30)),
        ("Tax Year,Year End", "2022,31-Dec", 2022, date(2022, 12, 31)),
        ("Fiscal Year End", "Jun-23", 2023, date(2023, 6, 30)),
        ("Fiscal Year End", "2023", 2023, None),
        ("Year", "1999-2000", 2000, None),
        ("Year", "2021-06-30", 2021, None),
    ],
)
def test_year_is_the_year_in_which_the_period_ends(read_csv, headings, cells, year, period_end):
    result = read_csv(f"ein,{headings},{TOTALS}\n123456789,{cells},4,3,2,1\n")
    assert result.select("year,period_end") == [(year, period_end)]


@pytest.mark.parametrize("heading", ["TAX_YEAR", "F9_00_TAX_YEAR", "TaxYr", "Tax Year"])
def test_starting_year_alone_is_rejected_until_it_is_mapped(read_csv, heading):
    content = f"EIN2,{heading},{TOTALS}\nEIN-01-2345678,2020,4,3,2,1\n"
    with pytest.raises(InputError, match=f'period begins.*--column year="{heading}"'):
        read_csv(content)
    assert read_csv(content, year=heading).select("ein,year") == [("012345678", 2020)]


def test_period_end_far_from_the_year_is_rejected(read_csv):
    result = read_csv(f"{HEADER},fiscal year end\n123456789,2021,4,3,2,1,2026-06-30\n")
    assert result.reasons == ["year is 2021, but period_end is 2026-06-30"]


ROW = "123456789,2021,1.25,1.5,2,0.31"


@pytest.mark.parametrize(
    ("content", "scale"),
    [
        (f"(All amounts in thousands of dollars)\n{HEADER}\n{ROW}", 1000),
        (f"$ in millions,,,,,\n{HEADER}\n{ROW}", 10**6),
        (f"Summary ($000s)\n{HEADER}\n{ROW}", 1000),
        (f"USD m\n{HEADER}\n{ROW}", 10**6),
        (f"{HEADER}\n{ROW}\n\nNote: figures are in thousands.", 1000),
        (f"{HEADER}\n,,$000,$000,$000,$000\n{ROW}", 1000),
        (f"{HEADER},Units\n{ROW},Millions", 10**6),
        (f"{HEADER},(in thousands)\n{ROW},", 1000),
        (f"ein,year,Revenue ($K),expenses_k,Assets (in thousands),Liabilities $000\n{ROW}", 1000),
        (f"Feeding Millions: investing in thousands of homes\n{HEADER}\n{ROW}", 1),
        (f'"Grants over $10,000"\n{HEADER},Award ($000),name\n{ROW},5,Hope in Millions', 1),
    ],
)
def test_stated_unit_scales_amounts(read_csv, content, scale):
    expected = tuple(int(amount * scale + 0.5) for amount in (1.25, 1.5, 2, 0.31))
    assert read_csv(content).select(TOTALS)[-1] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"In thousands\n{HEADER}\n{ROW}\nAssets in millions", "several units"),
        (f"{HEADER.replace('revenue', 'revenue ($000)')}\n{ROW}", "'expenses' does not"),
        (f"{HEADER},units\n{ROW},lakhs", "'lakhs'"),
        (f"{HEADER}\n,,$000,$000,$,$\n{ROW}", "'\\$' under 'liabilities'"),
    ],
)
def test_ambiguous_unit_is_rejected(read_csv, content, cause):
    with pytest.raises(InputError, match=cause):
        read_csv(content)


def test_workbook_is_scaled_before_rounding(tmp_path):
    rows = [
        ["In millions"],
        [*HEADER.split(","), "employees"],
        [123456789, 2021, 1.234, 1, 2, 0, 7],
    ]
    result = Result(write_workbook(tmp_path / "t.xlsx", {"Data": rows}))
    assert result.select("revenue,employees") == [(1_234_000, 7)]
    with pytest.raises(InputError, match="'Notes' states a unit"):
        Result(write_workbook(tmp_path / "t.xlsx", {"Notes": rows[:1], "Data": rows[1:]}))


@pytest.mark.parametrize(
    ("amounts", "is_kept"),
    [
        ("5000,(6500),2000,(3500),", False),
        ("5000,-4000,2000,0,", False),
        ("5000,4000,2000,-1500,500", False),
        ("5000,4000,2000,-1500,3500", True),
        ("5000,-20,2000,0,", True),
        ("5000,4000,2000,-20,", True),
    ],
)
def test_negative_sign_convention_is_rejected(read_csv, amounts, is_kept):
    rows = f"123456789,2020,5,4,3,2,\n123456789,2021,{amounts}\n"
    result = read_csv(f"{HEADER},net_assets\n{rows}")
    assert len(result.filings) == 1 + is_kept
    assert ["sign convention" in reason for reason in result.reasons] == [True] * (not is_kept)


def test_public_layout_keeps_a_negative_total_as_filed(read_csv):
    header = "ein,tax_prd_yr,totrevenue,totfuncexpns,totassetsend,totliabend\n"
    positive, negative = "123456789,2020,5,4,3,2\n", "123456789,2021,5,-4,3,2\n"
    assert not read_csv(header + positive + negative).reasons
    assert len(read_csv(header + positive + 2 * negative).reasons) == 2


def test_total_overrides_subtotal_even_where_it_is_blank(read_csv):
    header = "ein,year,Revenue,Total Revenue,Total Expenses,Expenses,assets,liabilities"
    result = read_csv(f"{header}\n123456789,2020,1,50,40,2,3,0\n123456789,2021,1,,40,2,3,0")
    assert result.select("revenue,expenses") == [(50, 40), (None, 40)]


def test_optional_cell_may_be_unavailable(read_csv):
    result = read_csv(f"{HEADER},contributions,employees\n123456789,2020,4,3,2,1,N/A,5 FTE")
    assert result.select("contributions,employees") == [(None, 5)]


@pytest.mark.parametrize("error", ["#REF!", "#N/A", "#DIV/0!"])
def test_error_cell_rejects_its_row(tmp_path, error):
    rows = [[*HEADER.split(","), "form"], [123456789, 2021, 4, 3, 2, error, "990EZ"]]
    result = Result(write_workbook(tmp_path / "t.xlsx", {"Data": rows}))
    assert result.reasons == [f"liabilities is '{error}', which is not an amount in dollars"]


def test_only_visible_actual_sheets_are_read_and_the_rest_are_named(tmp_path):
    def build_rows(revenue):
        return [HEADER.split(","), [123456789, 2021, revenue, 3, 2, 1]]

    sheets = {
        "Actual": build_rows(4),
        "FY21 Budget": build_rows(9),
        "Old": build_rows(8),
        "Page 2": build_rows(7)[1:],
        "Contacts": [["EIN", "Name", "Email"], [123456789, "A", "a@example.org"]],
        "Empty": [],
    }
    result = Result(write_workbook(tmp_path / "t.xlsx", sheets, hidden=["Old"]))
    assert result.select("revenue") == [(4,)]
    assert sorted(reason.partition(":")[0] for reason in result.reasons) == [
        f"Skipped t.xlsx!{title}" for title in ("Contacts", "FY21 Budget", "Old", "Page 2")
    ]


def test_skipped_archive_member_is_named(tmp_path):
    members = {"a.csv": f"{HEADER}\n{ROW}", "b.csv": "ein,year,revenue\n1,2,3"}
    result = Result(write_archive(tmp_path / "t.zip", members))
    assert len(result.filings) == 1
    assert result.reasons[0].startswith("Skipped t.zip!b.csv: it has no column for expenses")


STATEMENT_YEARS = [(2022, 100, 90, 50, 5), (2023, 200, 190, 60, 6)]
LINES = "Revenue,100,200\nExpenses,90,190\nAssets,50,60\nLiabilities,5,6\n"
STATEMENTS = {
    "identifying columns": "EIN,Name,Line,2022,2023\n012345678,Elm Trust,"
    + LINES.replace("\n", "\n,,").removesuffix(",,"),
    "titles": f"Elm Trust\nStatement of Activities\nEIN: 01-2345678\n\n,FY22,FY23\n{LINES}",
    "one title": f"Elm Trust (EIN 012345678)\nItem,2021-22,2022-23\n{LINES}",
    "labelled titles": "Application\nOrganization,Elm Trust\nTax ID,12345678\n"
    f'Year ended,"June 30, 2023"\n,"June 30, 2022","June 30, 2023"\n{LINES}',
    "transposed": f"ein,012345678,012345678\nname,Elm Trust,Elm Trust\nyear,2022,2023\n{LINES}",
    "semicolons": f"Elm Trust\n01-2345678\n,2022,2023\n{LINES}".replace(",", ";"),
    "sections and a budget": (
        "Elm Trust,,,\nEIN 01-2345678,,,\n,2024,2023,2022\n,Budget,Actual,Actual\nRevenue,,,\n"
        "Fees,2000,2023,2010\nTotal revenue and support,900,200,100\nTotal expenses,1,190,90\n"
        "Assets,2022,2023,\nTotal assets,50,60,\nTotal liabilities,5,6,\n"
        "Total liabilities and net assets,50,60,\n"
    ),
    "a column per line and year": (
        "EIN,Name,Revenue 2022,Revenue 2023,FY22 Expenses,FY23 Expenses,assets_2022,assets_2023,"
        "Liabilities (2022),Liabilities (2023)\n012345678,Elm Trust,100,200,90,190,50,60,5,6"
    ),
}


@pytest.mark.parametrize("content", STATEMENTS.values(), ids=STATEMENTS)
def test_statement_gives_one_filing_per_year(read_csv, content):
    result = read_csv(content)
    assert sorted(result.select(f"year,{TOTALS}")) == STATEMENT_YEARS
    assert set(result.select("ein,name")) == {("012345678", "Elm Trust")}
    assert not result.reasons


def test_statement_may_span_sheets_and_state_a_unit(tmp_path):
    titles = [["Elm Trust"], ["EIN", "01-2345678"], ["(in thousands)"], ["", 2022, 2023]]
    sheets = {
        "Activities": [*titles, ["Total revenue", 1.5, 2], ["Total expenses", 1, 3]],
        "Position": [*titles, ["Total assets", 4, 5], ["Total liabilities", 0, 0.25]],
    }
    result = Result(write_workbook(tmp_path / "t.xlsx", sheets))
    assert result.select(TOTALS) == [(1500, 1000, 4000, 0), (2000, 3000, 5000, 250)]


def test_statement_labels_can_be_mapped(read_csv):
    content = STATEMENTS["titles"].replace("Revenue", "Money in")
    with pytest.raises(InputError, match="--column revenue="):
        read_csv(content)
    assert read_csv(content, revenue="Money in").select("revenue") == [(100,), (200,)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"Elm Trust\n,2022,2023\n{LINES}", "0 EINs"),
        (f"01-2345678\n,This year,Last year\n{LINES}", "no row above its lines has a year"),
        (f"01-2345678\nTax year,2022,2023\n{LINES}", "period begins"),
        (f"01-2345678\n,2022,2023\n{LINES}Revenue,7,8", "several amounts for one year"),
        ("2022,Line\n5,Total revenue\n4,Total expenses", "labels are to the right"),
        ("EIN,State,Line,2022\n012345678,NY,Money in,5", "as a table of filings"),
    ],
)
def test_ambiguous_statement_is_rejected_with_its_cause(read_csv, content, cause):
    with pytest.raises(InputError, match=cause):
        read_csv(content)


def build_csv(*records):
    base = {"ein": 123456789, "year": 2021, "revenue": 9, "expenses": 3, "assets": 2}
    header = list(dict.fromkeys([*base, "liabilities", *(key for r in records for key in r)]))
    rows = ([(base | {"liabilities": 1} | r).get(key, "") for key in header] for r in records)
    return "\n".join(",".join(map(str, row)) for row in (header, *rows))


@pytest.mark.parametrize(
    "headings",
    [
        "invstmntinc txexmptbndsproceeds netgnls miscrevtot11e netrntlinc "
        "netincfndrsng netincsales",
        "INVINC TXEXMPTBNDSPROCEEDS NETGNLS OTHINC NETRENT NETINCFNDRSNG GRPROF",
        "investment_income tax_exempt_bonds_proceeds net_gain_loss_sales other_revenue_total_11e "
        "net_rental_income net_income_fundraising_events net_income_inventory_sales",
        "F9_08_REV_OTH_INVEST_INCOME_TOT F9_08_REV_OTH_INVEST_BOND_TOT "
        "F9_08_REV_OTH_SALE_GAIN_NET_TOT F9_08_REV_MISC_TOT_TOT F9_08_REV_OTH_RENT_NET_TOT "
        "F9_08_REV_OTH_FUNDR_NET_TOT F9_08_REV_OTH_INV_NET_TOT",
    ],
)
def test_line_is_the_sum_of_its_parts(read_csv, headings):
    record = {heading: 10**index for index, heading in enumerate(headings.split())}
    assert read_csv(build_csv(record)).select("investment_income,other_revenue") == [(111, 1111000)]


@pytest.mark.parametrize("filler", ["", 0])
def test_table_of_both_forms_keeps_the_lines_of_each(read_csv, filler):
    on_990 = {"totcntrbgfts": 1, "invstmntinc": 2, "netgnls": 3, "miscrevtot11e": 4}
    on_990 |= {"netrntlinc": 5, "netincsales": 6, "netincfndrsng": 7}
    on_ez = {"totcntrbs": 11, "othrinvstinc": 12, "othrevnue": 13, "gnsaleofastothr": 14}
    on_ez |= {"grsprft": 15, "netincfndrsng": 16}
    blanks = dict.fromkeys(on_990 | on_ez, filler)
    result = read_csv(
        build_csv(blanks | on_990 | {"formtype": 0}, blanks | on_ez | {"formtype": 1})
    )
    assert result.select("contributions,investment_income,other_revenue,event_income") == [
        (1, 5, 22, None),
        (11, 12, 13, 16),
    ]
    assert result.select("sale_income,inventory_income")[1] == (14, 15)


def test_line_with_missing_parts_is_unknown(read_csv):
    wages = {"compnsatncurrofcr": 1, "othrsalwages": 10, "payrolltx": 100, "miscrevtot11e": 4}
    benefits = {"compnsatnandothr": 0, "pensionplancontrb": 1000, "othremplyeebenef": 10000}
    result = read_csv(build_csv(wages, wages | benefits))
    assert result.select("wages,salaries,other_revenue") == [(111, None, None), (111, 11111, None)]


def test_current_nccs_core_lines(read_csv):
    fields = {
        "noninterest_cash_eoy": "cash",
        "savings_and_temp_investments_eoy": "savings",
        "investments_eoy": "public_securities",
        "investments_other_eoy": "other_securities",
        "land_bldg_equip_eoy": "property",
        "depreciation_depletion": "depreciation",
        "interest_expense": "interest",
        "n_employees_w3": "employees",
        "professional_fundraising_fees": "fundraising_fees",
        "membership_dues_assessments": "dues",
        "tax_exempt_bonds_eoy": "bonds",
    }
    result = read_csv(build_csv({heading: index for index, heading in enumerate(fields, 1)}))
    assert result.select(",".join(fields.values())) == [tuple(range(1, 12))]


def test_ez_line_36_is_final_only_when_no_assets_remain(read_csv):
    records = [{"contractioncd": flag, "assets": n} for flag, n in (("Y", 5), ("Y", 0), ("N", 0))]
    assert read_csv(build_csv(*records)).select("final_return") == [(None,), (True,), (False,)]


@pytest.mark.parametrize("heading", ["F9_00_ORG_ADDR_CNTR", "Country", "country_code"])
def test_foreign_address_has_no_us_state_or_zip(read_csv, heading):
    countries = ["AS", "Australia", "", "US", "U.S.A.", "United States"]
    result = read_csv(build_csv(*({"state": "WA", "zip": 6000, heading: c} for c in countries)))
    assert result.select("state,zip,foreign_country,foreign_postal_code") == [
        (None, None, "AS", "6000"),
        (None, None, "Australia", "6000"),
        *[("WA", "06000", None, None)] * 4,
    ]
    (entry,) = read_csv(f"ein,state,zip,{heading}\n123456789,WA,6000,AS").directory
    assert (entry["state"], entry["zip"]) == (None, None)


def test_nccs_master_file_is_a_directory(read_csv):
    content = (
        "EIN2,ORG_NAME_CURRENT,NTEE_NCCS,F990_TOTAL_REVENUE_RECENT,CENSUS_STATE_ABBR,"
        "CENSUS_COUNTY_NAME,BMF_SUBSECTION_CODE,ORG_RULING_YEAR\n"
        "EIN-01-2345678,Elm Trust,B70,5,OH,Knox County,3,1988"
    )
    (entry,) = read_csv(content, year="TAX_YEAR").directory
    names = ("ein", "name", "ntee", "state", "county", "subsection", "ruling_year")
    expected = ["012345678", "Elm Trust", "B70", "OH", "Knox County", 3, 1988]
    assert [entry[name] for name in names] == expected


def test_givingtuesday_index(read_csv):
    content = (
        "EIN,FormType,LegalDomicileState,ObjectId,OrganizationName,ReturnTs,TaxPeriod,TaxYear,"
        "TotalAssetsBkEOY,TotalExpensesCY,TotalLiabilitiesBkEOY,TotalNetAssetsBkEOY,TotalRevenueCY\n"
        "123456789,990,DE,1,Elm Trust,2022-01-05T10:00:00-05:00,2021-06-30,2020,30,40,10,20,50"
    )
    assert read_csv(content).select(f"year,state,{TOTALS},net_assets") == [
        (2021, None, 50, 40, 30, 10, 20)
    ]


def test_propublica_response(tmp_path):
    totals = {"totrevenue": 4, "totfuncexpns": 3, "totassetsend": 2, "totliabend": 1}
    response = {
        "organization": {"ein": 12345678, "name": "Elm Trust", "zipcode": "01002-0000"},
        "filings_with_data": [
            {"tax_prd": 202206, "formtype": form, "pdf_url": None, **totals} for form in (1, 2)
        ],
    }
    result = Result(write_file(tmp_path / "t.json", json.dumps(response)))
    assert result.select(f"ein,zip,form,year,{TOTALS}") == [
        ("012345678", "01002", "990EZ", 2022, 4, 3, 2, 1)
    ]
    with pytest.raises(InputError, match="must be a ProPublica response"):
        Result(write_file(tmp_path / "t.json", '{"error": "Organization not found"}'))


@pytest.mark.parametrize(
    ("content", "skipped_rows"),
    [
        ("Grantee,EIN\nA,01-2345678\nB,\nC,N/A\n,\nD,987654321\n", [3, 4]),
        ("EIN,Amount\n012345678,5\n987654321,5\nTotal,10\n", [4]),
        ("Grantee,Federal ID,Amount\nA,01 2345678,25000000\nB,98 7654321,12000000\n", []),
        ("Grantee,Number,Amount\nA,01-2345678,250000000\nB,98-7654321,1\n", [1]),
        ("12345678\n987654321\n", []),
    ],
)
def test_ein_list_names_each_skipped_row(tmp_path, caplog, content, skipped_rows):
    assert read_eins(write_file(tmp_path / "t.csv", content)) == ["012345678", "987654321"]
    assert [int(message.split()[2]) for message in caplog.messages] == skipped_rows


def test_ein_list_takes_no_amount_and_no_hidden_sheet(tmp_path, caplog):
    with pytest.raises(InputError, match="Head their column EIN"):
        read_eins(write_file(tmp_path / "t.csv", "Grantee,Award\nA,25000000\n"))
    sheets = {"Grantees": [["EIN"], ["01-2345678"]], "Declined": [["EIN"], ["98-7654321"]]}
    assert read_eins(write_workbook(tmp_path / "t.xlsx", sheets, ["Declined"])) == ["012345678"]
    assert "Declined: the sheet is hidden" in caplog.text
