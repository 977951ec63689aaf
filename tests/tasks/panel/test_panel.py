from datetime import date, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulse990.schemas.features import FEATURES
from pulse990.schemas.geography import load_zip_locations
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import (
    HEADER,
    build_return_xml,
    derive_all_features,
    ingest_paths,
    read_export,
    write_archive,
    write_file,
    write_simulated_filings,
)

PRIORS = {"prior_revenue": 70, "prior_expenses": 80, "prior_assets": 90, "prior_liabilities": 10}


@pytest.fixture
def build_panel_from(workspace, tmp_path):
    def build(*returns):
        ingest_paths(workspace, write_archive(tmp_path / "a.zip", returns))
        return read_export(workspace, "panel")

    return build


def test_latest_amendment_wins(build_panel_from):
    amendment = build_return_xml(revenue=5, amended=True, filed_at=datetime(2021, 9, 1))
    assert build_panel_from(amendment, build_return_xml(revenue=9)).revenue.tolist() == [5]


def test_full_period_has_priority_over_a_later_short_one(build_panel_from):
    full = build_return_xml(period_begin=date(2019, 7, 1), period_end=date(2020, 6, 30))
    short = build_return_xml(period_begin=date(2020, 7, 1), revenue=1, final_return=True)
    assert build_panel_from(short, full)[["revenue", "final_return"]].values.tolist() == [
        [1000, True]
    ]


def test_reconstructed_year_has_opening_balances_but_no_flags_or_counts(build_panel_from):
    flags = ["is_audited", "ceased_operations", "disposed_of_assets"]
    counts = {"board_size": 9, "independent_board_size": 7}
    answers = dict.fromkeys(["has_consolidated_audit", *flags[1:]], True) | counts
    panel = build_panel_from(build_return_xml(**PRIORS, **answers, payables=30, prior_payables=20))
    assert panel[["payables", "officer_loans"]].values.tolist() == [[20, 0], [30, 0]]
    reconstructed, filed = panel[[*flags, *counts]].itertuples(index=False)
    assert pd.isna(list(reconstructed)).all() and list(filed) == [True, True, True, 9, 7]


def test_short_year_is_annualized(build_panel_from):
    row = build_panel_from(build_return_xml(period_begin=date(2020, 10, 20))).iloc[0]
    assert (row.revenue, row.annual_revenue) == (1000, 5000)
    assert row.months_of_reserves == pytest.approx(12 * 400 / 4500)


def test_xml_has_priority_over_a_table(workspace, tmp_path):
    table = write_file(tmp_path / "t.csv", f"{HEADER}\n001234567,2020,1,99999,1,1")
    ingest_paths(workspace, table, write_file(tmp_path / "a.xml", build_return_xml()))
    assert read_export(workspace, "panel").revenue.tolist() == [1000]


def test_prior_year_columns_fill_only_a_gap(build_panel_from):
    panel = build_panel_from(
        build_return_xml(year=2018),
        build_return_xml(year=2019, **PRIORS),
        build_return_xml(year=2021, **PRIORS),
    )
    assert panel[["year", "revenue", "gap", "reconstructed"]].values.tolist() == [
        [2018, 1000, 400, False],
        [2019, 1000, 400, False],
        [2020, 70, 80, True],
        [2021, 1000, 400, False],
    ]


@pytest.mark.parametrize(
    "fields", [{"initial_return": True}, {"prior_revenue": 0, "prior_expenses": None}]
)
def test_no_year_is_reconstructed_without_prior_amounts(build_panel_from, fields):
    assert build_panel_from(build_return_xml(**PRIORS | fields)).year.tolist() == [2020]


def test_definitions_and_ratios(build_panel_from):
    lines = {"cash": 30, "savings": 45, "contributions": 500, "program_revenue": 500}
    lines |= {"unrestricted_net_assets": 300, "property": 200, "secured_debt": 50}
    row = build_panel_from(build_return_xml(program_expenses=720, **lines)).iloc[0]
    assert (row.difference, row.gap, row.healthy, row.county) == (100, 400, True, "Oneida County")
    ratios = {
        "margin": 0.1,
        "leverage": 0.2,
        "months_of_cash": 1,
        "months_of_unrestricted_reserves": 4,
        "months_of_spendable_reserves": 2,
        "revenue_concentration": 0.5,
        "program_share": 0.8,
    }
    assert row[list(ratios)].to_dict() == pytest.approx(ratios)


def test_mohawk_valley_has_its_75_zip_codes():
    counties = {("NY", "Oneida County"), ("NY", "Herkimer County")}
    assert sum(index in counties for index in load_zip_locations().values()) == 75


def test_outcomes(workspace, build_panel_from):
    build_panel_from(
        build_return_xml(year=2017),
        build_return_xml(year=2018, revenue=749, assets=400),
        build_return_xml(year=2019, revenue=900, assets=99),
        build_return_xml(year=2020, assets=100),
        build_return_xml(year=2022),
    )
    outcomes = derive_all_features(workspace)[
        ["deficit", "insolvent", "drawdown", "revenue_drop", "distressed"]
    ]
    assert outcomes.fillna(-1).values.tolist() == [
        [1, 0, 0, 1, 0],
        [0, 1, 1, 0, 1],
        [0, 0, -1, 0, 0],
        [-1] * 5,
        [-1] * 5,
    ]


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    return write_simulated_filings(tmp_path_factory.mktemp("years"), 30, format="xml")


@settings(max_examples=4)
@given(order=st.permutations(range(4)))
def test_order_of_sources_does_not_change_the_panel(tmp_path_factory, years, order):
    one, other = (WorkspacePaths(tmp_path_factory.mktemp("home")) for _ in range(2))
    ingest_paths(one, years[0].parent)
    ingest_paths(other, *(years[index] for index in order))
    pd.testing.assert_frame_equal(read_export(one, "panel"), read_export(other, "panel"))


@settings(max_examples=6)
@given(st.lists(st.integers(0, 10**7), min_size=4, max_size=4))
def test_later_year_never_changes_earlier_features(tmp_path_factory, figures):
    later = dict(zip(["revenue", "expenses", "assets", "liabilities"], figures, strict=True))
    earlier = [build_return_xml(year=2018, revenue=800), build_return_xml(year=2019)]
    actual = []
    for returns in (
        earlier,
        [*earlier, build_return_xml(formation_year=1950, is_501c3=True, **later)],
    ):
        workspace = WorkspacePaths(tmp_path_factory.mktemp("home"))
        ingest_paths(workspace, write_archive(workspace.root / "a.zip", returns))
        actual.append(derive_all_features(workspace).head(2)[list(FEATURES)])
    pd.testing.assert_frame_equal(*actual)


def test_absent_total_is_derived_and_a_disagreement_is_marked(build_panel_from):
    panel = build_panel_from(
        build_return_xml("000000011", form="990EZ", assets=0, liabilities=None, net_assets=-700),
        build_return_xml("000000012", assets=None, net_assets=50),
        build_return_xml("000000013"),
        build_return_xml("000000014", net_assets=401),
        build_return_xml("000000015", net_assets=-5),
    )
    assert panel[["assets", "liabilities", "net_assets", "balance_mismatch"]].values.tolist() == [
        [0, 700, -700, False],
        [150, 100, 50, False],
        [500, 100, 400, False],
        [500, 100, 401, False],
        [500, 100, -5, True],
    ]


def test_only_a_valid_ntee_code_is_kept(workspace, tmp_path):
    codes = {"EDU-B29-RG": "B29", "p20": "P20", "E": "E", "N6AZ": "N6AZ", "A20 - Arts": "A20"}
    codes |= dict.fromkeys(["UNDEFINED", "INVALID", "U", "Education", "A school"], "")
    rows = [f"{100000000 + index},2020,4,3,2,1,{code}" for index, code in enumerate(codes)]
    ingest_paths(workspace, write_file(tmp_path / "t.csv", "\n".join([f"{HEADER},ntee", *rows])))
    panel = read_export(workspace, "panel").fillna({"ntee": "", "filed_ntee": ""})
    assert panel.ntee.tolist() == panel.filed_ntee.tolist() == list(codes.values())


def test_initial_of_an_invalid_code_is_no_major_group(workspace, tmp_path):
    filings = f"{HEADER},ntee_major\n100000001,2020,4,3,2,1,I\n100000002,2020,4,3,2,1,B"
    listed = "ein,ntee\n100000001,INVALID\n100000002,INVALID"
    ingest_paths(
        workspace,
        write_file(tmp_path / "t.csv", filings),
        write_file(tmp_path / "list.csv", listed),
    )
    assert read_export(workspace, "panel").ntee.fillna("").tolist() == ["", "B"]


def test_later_ruling_ends_a_revocation(workspace, tmp_path):
    eins = ["100000001", "100000002", "100000003"]
    tables = {
        "filings": [HEADER, *(f"{ein},2020,4,3,2,1" for ein in eins)],
        "revoked": ["ein,revocation date", *(f"{ein},2012-05-15" for ein in eins)],
        "master": [
            "EIN,RULING,FILING_REQ_CD,ASSET_CD",
            f"{eins[0]},201706,1,1",
            f"{eins[1]},199001,1,1",
        ],
    }
    ingest_paths(
        workspace,
        *(write_file(tmp_path / f"{name}.csv", "\n".join(tables[name])) for name in tables),
    )
    assert read_export(workspace, "panel").revoked.tolist() == [False, True, True]


def test_each_county_has_one_name_and_its_fips_code(workspace, tmp_path):
    expected = {
        "AK,99501,": ["Anchorage Municipality", "02020"],
        "AK,99509,": ["Anchorage Municipality", "02020"],
        "VA,,City of Alexandria": ["Alexandria city", "51510"],
        "VA,23219,Richmond": ["Richmond city", "51760"],
        "VA,,James City": ["James City County", "51095"],
        "CT,06103,Capitol Planning Region": ["Hartford County", "09003"],
        ",,HERKIMER": ["Herkimer County", "36043"],
        ",,36065": ["Oneida County", "36065"],
    }
    rows = [f"{100000000 + index},2020,4,3,2,1,{address}" for index, address in enumerate(expected)]
    ingest_paths(
        workspace, write_file(tmp_path / "t.csv", "\n".join([f"{HEADER},state,zip,county", *rows]))
    )
    assert read_export(workspace, "panel")[["county", "county_fips"]].values.tolist() == [
        *expected.values()
    ]
