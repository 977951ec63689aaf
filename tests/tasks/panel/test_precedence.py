"""Which of several filings stands for a year, and which rows are rejected as conflicts."""

from datetime import date, datetime

import pytest
import xlsxwriter

from tests.support import (
    HEADER,
    build_return_xml,
    ingest_paths,
    read_export,
    write_archive,
    write_file,
)

EIN = "001234567"
PRIORS = {"prior_revenue": 70, "prior_expenses": 80, "prior_assets": 90, "prior_liabilities": 10}


def build_table(expenses, **columns):
    return f"{','.join([HEADER, *columns])}\n" + ",".join(
        [f"{EIN},2020,1000,{expenses},500,100", *columns.values()]
    )


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ({}, {"group_return": "X", "amended": "X"}),
        (
            {"period_end": "2020-06-30"},
            {"period_begin": "2020-07-01", "period_end": "2020-12-31", "amended": "X"},
        ),
        (
            {"period_begin": "2020-01-01", "period_end": "2020-12-31"},
            {"period_end": "2020-06-30", "amended": "X"},
        ),
        ({"amended": "X"}, {"period_end": "2020-12-31"}),
        ({"amended": "X", "release_year": "2021"}, {"release_year": "2022"}),
        ({"filed_at": "2021-09-01T10:00:00"}, {"filed_at": "2021-05-01T10:00:00"}),
        ({"release_year": "2022"}, {"release_year": "2021"}),
    ],
)
def test_priority_overrides_larger_amounts_and_later_ingestion(workspace, tmp_path, winner, loser):
    ingest_paths(workspace, write_file(tmp_path / "a.csv", build_table(1, **winner)))
    ingest_paths(workspace, write_file(tmp_path / "b.csv", build_table(9, **loser)))
    assert read_export(workspace, "panel").expenses.tolist() == [1]


@pytest.mark.parametrize(("first", "second"), [(9, 1), (1, 9)])
def test_later_source_wins_without_the_lines_of_the_earlier(workspace, tmp_path, first, second):
    ingest_paths(
        workspace, write_file(tmp_path / "z.csv", build_table(first, salaries="1", state="NY"))
    )
    ingest_paths(workspace, write_file(tmp_path / "a.csv", build_table(second)))
    panel = read_export(workspace, "panel")
    assert panel[["expenses", "state"]].values.tolist() == [[second, "NY"]]
    assert panel.salaries.isna().all()


def test_release_year_is_not_compared_with_a_timestamp(workspace, tmp_path):
    table = write_file(tmp_path / "t.csv", build_table(1, release_year="2023"))
    ingest_paths(workspace, write_file(tmp_path / "a.xml", build_return_xml()), table)
    assert read_export(workspace, "panel").expenses.tolist() == [900]


def test_group_return_neither_displaces_nor_reconstructs_own_years(workspace, tmp_path):
    group = {"group_return": True, "revenue": 9000, "filed_at": datetime(2023, 1, 1)} | PRIORS
    returns = [build_return_xml(), build_return_xml(**group), build_return_xml(year=2022, **group)]
    copy = write_file(tmp_path / "t.csv", f"{HEADER}\n{EIN},2022,9000,900,500,100")
    ingest_paths(workspace, write_archive(tmp_path / "a.zip", returns), copy)
    assert read_export(workspace, "panel")[["year", "revenue", "source"]].values.tolist() == [
        [2020, 1000, "e-file"],
        [2022, 9000, "e-file"],
    ]


def test_later_short_period_supplies_the_closing_balances(workspace, tmp_path):
    full = build_return_xml(period_begin=date(2019, 7, 1), period_end=date(2020, 6, 30), cash=400)
    short = build_return_xml(
        period_begin=date(2020, 7, 1), revenue=1, assets=60, liabilities=70, cash=5
    )
    ingest_paths(workspace, write_archive(tmp_path / "a.zip", [short, full]))
    assert read_export(workspace, "panel")[["revenue", "gap", "cash"]].values.tolist() == [
        [1000, -10, 5]
    ]


def test_tied_rows_that_differ_are_rejected_together(workspace, tmp_path):
    rows = ["2020,5,4,3,2,", "2021,5,4,3,2,", "2020,5,9,3,2,", "2021,5,4,3,2,"]
    rows += ["2022,5,1,3,2,", "2022,5,2,3,2,", "2022,5,3,3,2,X"]
    content = "\n".join([f"{HEADER},amended", *(f"{EIN},{row}" for row in rows)])
    ingest_paths(workspace, write_file(tmp_path / "t.csv", content))
    assert read_export(workspace, "panel")[["year", "expenses"]].values.tolist() == [
        [2021, 4],
        [2022, 3],
    ]
    rejected = read_export(workspace, "rejected")
    assert rejected.source_row.tolist() == [2, 4]
    assert rejected.reason.str.contains("t.csv row 2 and t.csv row 4").all()


def test_rows_conflict_across_the_sheets_of_a_workbook(workspace, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as workbook:
        for name, expenses in (("First", 4), ("Second", 9)):
            sheet = workbook.add_worksheet(name)
            sheet.write_row(0, 0, HEADER.split(","))
            sheet.write_row(1, 0, [EIN, 2020, 5, expenses, 3, 2])
            sheet.write_row(2, 0, [EIN, 2010 + expenses, 5, expenses, 3, 2])
    ingest_paths(workspace, path)
    assert read_export(workspace, "panel").year.tolist() == [2014, 2019]
    reasons = read_export(workspace, "rejected").reason
    assert reasons.str.contains("First row 2 and .*Second row 2").tolist() == [True, True]
