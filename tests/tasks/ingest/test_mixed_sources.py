"""Several sources for the same organizations, and what a model must not learn from them."""

from datetime import date

import pandas as pd
import pytest

from pulse990.schemas.errors import InputError
from pulse990.schemas.features import FEATURES
from pulse990.tasks.ingest.forget import forget_source
from pulse990.tasks.simulate.organizations import simulate_filings
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.irs_site import build_master_file, build_revocation_line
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

EXTRACT = (
    "EIN tax_pd subseccd totrevenue totfuncexpns totassetsend totliabend othrsalwages payrolltx "
    "invstmntinc netgnls nonintcashend unrstrctnetasstsend"
)


def test_preferred_row_keeps_its_figures_and_is_filled_from_the_other(workspace, tmp_path):
    table = f"{HEADER},tax_pd,employees,cash\n001234567,2020,1,2,3,4,202012,7,99\n"
    table += "007654321,2020,1,2,3,4,202006,7,99"
    ingest_paths(
        workspace,
        write_file(tmp_path / "t.csv", table),
        write_archive(tmp_path / "a.zip", [build_return_xml(), build_return_xml("007654321")]),
    )
    rows = read_export(workspace, "panel")[["revenue", "cash", "employees"]].fillna(-1)
    assert rows.values.tolist() == [[1000, 0, 7], [1000, 0, -1]]


def test_same_filing_gives_the_same_inputs_from_xml_and_from_an_extract(workspace, tmp_path):
    lines = {"salaries": 330, "investment_income": 25, "cash": 40, "is_501c3": True}
    only_in_xml = {"program_expenses": 800, "formation_year": 1950}
    short = {"period_begin": date(2020, 1, 1), "period_end": date(2020, 3, 31)}
    returns = [
        build_return_xml(year=2019, **lines, **only_in_xml),
        build_return_xml(**lines, **only_in_xml, **short),
    ]
    rows = [f"007654321 {end} 03 1000 900 500 100 300 30 20 5 40 0" for end in (201912, 202003)]
    ingest_paths(
        workspace,
        write_archive(tmp_path / "a.zip", returns),
        write_file(tmp_path / "py.dat", "\n".join([EXTRACT, *rows])),
    )
    inputs = derive_all_features(workspace)[list(FEATURES)]
    from_xml, from_extract = inputs[:2], inputs[2:].reset_index(drop=True)
    pd.testing.assert_frame_equal(from_xml.where(from_extract.notna()), from_extract)
    assert inputs.investment_share.notna().all() and inputs.months_of_cash.notna().all()
    assert from_xml.program_share.notna().all() and from_extract.program_share.isna().all()


def test_removing_the_failures_from_the_master_file_changes_no_input(tmp_path):
    *files, _ = write_simulated_filings(tmp_path / "filings", 100)
    filings = simulate_filings(100, range(2016, 2020), 1)
    failed = set(filings.ein[filings.revenue < 0.9 * filings.expenses])
    actual = []
    for name, delisted in {"all": set(), "survivors": failed}.items():
        listed = build_master_file(*((ein, "13501") for ein in set(filings.ein) - delisted))
        revoked = "".join(map(build_revocation_line, {*list(delisted)[::2], "999999999"}))
        lists = (
            write_file(tmp_path / f"{name}.csv", listed),
            write_file(tmp_path / f"{name}.txt", revoked),
        )
        ingest_paths(workspace := WorkspacePaths(tmp_path / name), *files, *lists)
        actual.append(derive_all_features(workspace))
    assert failed and read_export(workspace, "panel").state.isna().any()
    # The backtest is a function of this table and the seed alone.
    pd.testing.assert_frame_equal(*actual)


def test_filed_address_overrides_the_directory(workspace, tmp_path):
    listed = write_file(tmp_path / "eo.csv", build_master_file(("001234567", "59801")))
    later = write_file(
        tmp_path / "t.csv", f"{HEADER}\n001234567,2019,1,1,1,1\n001234567,2021,1,1,1,1"
    )
    ingest_paths(workspace, listed, later, write_file(tmp_path / "a.xml", build_return_xml()))
    assert read_export(workspace, "panel").state.tolist() == ["NY", "NY", "MT"]


def test_forget_removes_a_table_or_one_xml_file(workspace, tmp_path):
    table = write_file(tmp_path / "t.csv", f"{HEADER}\n111111111,2020,1,1,1,1")
    one, _ = (
        write_file(tmp_path / f"loose/{ein}.xml", build_return_xml(ein))
        for ein in ("222222222", "333333333")
    )
    ingest_paths(workspace, table, tmp_path / "loose")
    table.unlink()
    for source in (table, one):
        forget_source(workspace, str(source))
    assert read_export(workspace, "panel").ein.tolist() == ["333333333"]
    with pytest.raises(InputError, match="holds nothing from"):
        forget_source(workspace, str(table))
    ingest_paths(workspace, tmp_path / "loose")
    assert len(read_export(workspace, "panel")) == 2
