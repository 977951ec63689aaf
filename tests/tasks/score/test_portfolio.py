import csv
import shutil
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

from pulse990 import InputError, Workspace
from pulse990.flows.cli.main import pulse990
from pulse990.tasks.score.filing_changes import describe_filing_changes
from tests.support import HEADER, ingest_paths, read_export, write_file

GRANT = {"grant": "Amount"}


@pytest.fixture
def review(published, tmp_path):
    def review_text(content, columns=None, output_path=None):
        path = write_file(tmp_path / "grantees.csv", content)
        return Workspace().review_portfolio(path, columns, output_path=output_path)

    return review_text


def test_every_row_and_column_returns_in_order(published, review, tmp_path):
    scores = read_export(published, "scores").set_index("ein")
    ein = scores.query("risk_level == 'low'").index[0]
    rows = [
        ["Grantee", "EIN", "Amount", "risk_level", "Note, long", "Note, long"],
        ["", "00-9999999", "$1,000", "ours", "007", "a"],
        [scores.name[ein], "", "20", "", "", "b"],
        ["", ein, "300", "", "line\nbreak", "c"],
        ["Quartz Rowing Club", "9999999", "4000", "", "", "d"],
        ["Total Health Center", "pending", "50000", "", "", "e"],
        ["", "12-3456789", "TBD", "", "", "f"],
        ["Total", "", "55320", "", "", "g"],
    ]
    content = "\n".join(",".join(f'"{cell}"' for cell in row) for row in rows)
    portfolio = review(content, GRANT, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *output_rows = csv.reader(file)
    assert [row[:6] for row in output_rows] == rows[1:]
    assert header[:7] == [*rows[0][:5], "Note, long (2)", "pulse990_risk_level"]

    table = portfolio.review
    assert table.match.tolist() == [
        *["scored", "no EIN", "scored", "scored"],
        *["invalid EIN", "not in the lake", "total row"],
    ]
    assert table.suggestions[1].startswith(ein) and pd.isna(table.risk_level[1])
    assert table.match_note[3].startswith("Check the EIN") and "'TBD'" in table.match_note[5]
    for name in ("risk_level", "p_distressed", "reasons", "revenue"):
        assert table[name][[0, 2]].tolist() == scores[name][["009999999", ein]].tolist()
    forecasts = Workspace().read_table("forecasts", horizon=1).set_index("ein")
    assert table.revenue_p90[2] == forecasts.revenue_p90[ein]
    assert (table.grant_share[0], table.grantee_share[0]) == (0.02, 0.1)
    totals = portfolio.totals.query("row_count > 0")
    assert totals[["row_count", "grantee_count", "grant_amount"]].T.to_dict("list") == {
        scores.risk_level["009999999"]: [2, 1, 5000],
        "low": [1, 1, 300],
        "not scored": [3, 3, 50_020],
    }


@pytest.mark.parametrize(
    "content",
    [
        "Grantee EINs\n\nName;Tax ID;Amount\nA, B;9999999;1.500,00\n;;\n;;1.500,00".encode(
            "utf-16"
        ),
        "\ufeffein\tAMOUNT \tNote\r\n009999999\t1500\r\nTotal\t1500\r\n",
        'In thousands of dollars\nEIN,Amount\n"=""009999999""",1.5\nGrand total:,1.5',
    ],
)
def test_file_as_saved_by_a_spreadsheet(review, content):
    portfolio = review(content, GRANT)
    assert portfolio.review.match.tolist() == ["scored", "total row"]
    assert portfolio.totals.grant_amount.sum() == 1500


@pytest.mark.parametrize(
    ("content", "expected"),
    [("00-9999999\n123456789", ["scored", "not in the lake"]), ("Organization\nZzz", ["no EIN"])],
)
def test_table_without_a_header_or_without_eins(review, tmp_path, content, expected):
    assert review(content, None, tmp_path / "out.xlsx").review.match.tolist() == expected


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("EIN,Amounts\n009999999,5", GRANT, "no column is headed 'Amount'. Did you mean Amounts"),
        ("EIN,Amount\n009999999,large", GRANT, "no amount in dollars"),
        ("EIN,Amount\n009999999,5", {"grnt": "Amount"}, "Did you mean grant"),
        ("Partner,Amount\nA,5", None, "Cannot find the grantees"),
        ("Name,EIN\nA,009999999\nA, Inc,009999999", None, "row 3 has 3 cells"),
        ('Name,EIN\n"A,009999999\nB,009999999', None, "quotation mark"),
        ("Tax ID,Sponsor EIN\n1,2", None, "name one with --column ein="),
        ("EIN\n", None, "no row under its header"),
    ],
)
def test_invalid_table_names_the_cause(review, content, columns, message):
    with pytest.raises(InputError, match=message):
        review(content, columns)


def test_workbook_keeps_cell_types_and_has_a_summary(published, tmp_path):
    book = openpyxl.Workbook()
    rows = [["EIN", "Amount", "Paid", "Note"], [9999999, 1250.5, datetime(2026, 3, 4), "=1+1"]]
    for row in rows:
        book.active.append(row)
    book.active["D2"].data_type = "s"
    book.save(path := tmp_path / "grantees.xlsx")
    arguments = ["portfolio", str(path), str(tmp_path / "out.xlsx"), "--column", "grant=Amount"]
    assert "$1,251" in CliRunner().invoke(pulse990, arguments).output
    sheet, summary, _ = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert [list(row[:4]) for row in sheet.values] == rows and sheet["D2"].data_type == "s"
    assert ("Total", 1, 1, 1251, 1) in [row[:5] for row in summary.values]
    assert all(cell.data_type != "f" for row in summary.rows for cell in row)
    with pytest.raises(InputError, match="an input of this command"):
        Workspace().review_portfolio(path, output_path=path)


def test_unpublished_and_rejected_filings_have_no_score(published, tmp_path):
    shutil.copytree(published.root, home := tmp_path / "copy")
    content = f"{HEADER}\n111111111,2019,4,3,2,1\n222222222,2019,,3,2,1\n009999999,2020,4,3,2,1"
    ingest_paths(type(published)(home), path := write_file(tmp_path / "new.csv", content))
    table = Workspace(home).review_portfolio(path).review
    assert table.match.tolist() == ["no score", "no score", "scored"]
    assert "revenue is blank" in table.match_note[1] and table.latest_year[2] == 2019


def test_changes_since_the_previous_year():
    columns = ["ein", "year", "annual_revenue", "annual_expenses", "difference", "gap"]
    rows = [["a", 2019, 100, 90, 10, 5], ["a", 2021, 80, 90, -10, -5], ["b", 2021, 1, 1, 0, 1]]
    assert describe_filing_changes(pd.DataFrame(rows, columns=columns)).changes.tolist() == [
        "became insolvent; went into deficit; revenue down 20%; expenses unchanged; "
        "net assets down by $10",
        "no earlier year is on record",
    ]
