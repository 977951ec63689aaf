"""What must hold for any filings."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulse990.schemas.fields import FIELDS, TOTALS
from pulse990.tasks.simulate.formats import render_return_xml, write_filings
from pulse990.tasks.simulate.organizations import simulate_filings
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import (
    HEADER,
    build_return_xml,
    ingest_paths,
    read_export,
    write_archive,
    write_file,
)

KEY = ["ein", "year"]
LAYOUTS = {
    "plain": ["ein", "year", *TOTALS],
    "ProPublica": ["ein", "tax_prd_yr", "totrevenue", "totfuncexpns", "totassetsend", "totliabend"],
    "NCCS legacy": ["EIN", "FISYR", "TOTREV", "EXPS", "ASS_EOY", "LIAB_EOY"],
    "NCCS": [
        *("F9_00_ORG_EIN", "F9_00_TAX_PERIOD_END_DATE", "F9_08_REV_TOT_TOT", "F9_09_EXP_TOT_TOT"),
        *("F9_10_ASSET_TOT_EOY", "F9_10_LIAB_TOT_EOY"),
    ],
    "Nonprofit Open Data Collective": [
        *("ORG_EIN", "TAX_PERIOD_END_DATE", "F9_01_REV_TOT_CY", "F9_01_EXP_TOT_CY"),
        *("F9_01_NAFB_ASSET_TOT_EOY", "F9_01_NAFB_LIAB_TOT_EOY"),
    ],
}


def ingest_and_export(workspace, source):
    ingest_paths(workspace, source)
    return read_export(workspace, "filings").set_index(KEY).sort_index()


def assert_columns_equal(actual, filings, names):
    expected = filings.set_index(KEY).sort_index()
    pd.testing.assert_frame_equal(actual[names], expected[names], check_dtype=False)


@pytest.fixture(scope="module")
def create_workspace(tmp_path_factory):
    return lambda: WorkspacePaths(tmp_path_factory.mktemp("case") / "home")


@settings(max_examples=3)
@given(seed=st.integers(0, 1000), legacy=st.booleans())
def test_filing_survives_xml_and_every_table_layout(create_workspace, seed, legacy):
    filings = simulate_filings(20, [2020], seed).drop_duplicates(KEY, keep="last")
    workspace = create_workspace()
    returns = [render_return_xml(item, legacy) for item in filings.to_dict("records")]
    from_xml = ingest_and_export(workspace, write_archive(workspace.root / "a.zip", returns))
    for form, rows in filings.groupby("form"):
        on_form = [n for n in filings if FIELDS[n].kind == "money" and FIELDS[n].get_paths(form)]
        assert_columns_equal(
            from_xml[from_xml.form == form], rows, [*on_form, "name", "zip", "city"]
        )

    workspace = create_workspace()
    write_filings(filings, workspace.root / "extracts", "table")
    assert_columns_equal(
        ingest_and_export(workspace, workspace.root / "extracts"),
        filings,
        [*TOTALS, "form", "contributions"],
    )
    for headings in LAYOUTS.values():
        workspace = create_workspace()
        period = "period_end" if headings[1].endswith("END_DATE") else "year"
        table = filings[["ein", period, *TOTALS]].set_axis(headings, axis=1)
        table = table.assign(TAX_YEAR=filings.period_begin.dt.year).to_csv(index=False)
        assert_columns_equal(
            ingest_and_export(workspace, write_file(workspace.root / "t.csv", table)),
            filings,
            list(TOTALS),
        )


ROWS = st.tuples(
    st.sampled_from(["001234561", "001234562", "000000000"]),
    st.sampled_from([2019, 2020]),
    st.sampled_from(["990", "990EZ", "990PF", "990T"]),
    st.sampled_from(["5", "-7", "many"]),
)


@settings(max_examples=12)
@given(in_xml=st.lists(ROWS, max_size=9), in_table=st.lists(ROWS, min_size=1, max_size=9))
def test_every_row_is_kept_superseded_skipped_or_rejected(create_workspace, in_xml, in_table):
    workspace = create_workspace()
    returns = [
        build_return_xml(ein, year, form=form, revenue=revenue)
        if form in ("990", "990EZ")
        else build_return_xml(ein, year).replace(">990<", f">{form}<")
        for ein, year, form, revenue in in_xml
    ]
    lines = [f"{ein},{year},{revenue},1,1,1,{form}" for ein, year, form, revenue in in_table]
    table = write_file(workspace.root / "t.csv", "\n".join([f"{HEADER},form", *lines]))
    ingest_paths(
        workspace,
        write_archive(workspace.root / "a.zip", [*returns, "", build_return_xml()]),
        table,
    )

    rows = [*in_xml, *in_table, ("001234567", 2020, "990", "1000")]
    supported = [row for row in rows if row[2] in ("990", "990EZ")]
    usable = [(ein, year) for ein, year, _, revenue in supported if int(ein) and revenue != "many"]
    lake = Catalog.load(workspace).total
    assert sum(lake.other_forms.values()) == len(rows) - len(supported)
    assert lake.filing_count == len(read_export(workspace, "filings")) == len(supported)
    assert (
        lake.unusable_count + 1
        == len(read_export(workspace, "rejected"))
        == len(supported) - len(usable) + 1
    )
    assert list(read_export(workspace, "panel").set_index(KEY).index) == sorted(set(usable))


@settings(max_examples=4)
@given(st.lists(st.integers(0, 2), min_size=40, max_size=40))
def test_how_returns_are_grouped_into_archives_does_not_change_the_panel(create_workspace, groups):
    filings = simulate_filings(14, range(2017, 2021), 3).head(len(groups)).to_dict("records")
    returns = {f"{number}.xml": render_return_xml(item) for number, item in enumerate(filings)}
    single_workspace, split_workspace = create_workspace(), create_workspace()
    ingest_paths(single_workspace, write_archive(single_workspace.root / "all.zip", returns))
    for group in set(groups):
        members = (
            item
            for item, group_index in zip(returns.items(), groups, strict=True)
            if group_index == group
        )
        ingest_paths(
            split_workspace, write_archive(split_workspace.root / f"{group}.zip", dict(members))
        )
    pd.testing.assert_frame_equal(
        read_export(single_workspace, "panel"), read_export(split_workspace, "panel")
    )
