"""Checks on public filings, which are skipped where PULSE990_TEST_DATA is not set."""

import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from pulse990.flows.forecast import experiment
from pulse990.schemas.errors import InputError
from pulse990.schemas.fields import FIELDS
from pulse990.tasks.export.tables import export_table
from pulse990.tasks.readers.returns import read_archive
from pulse990.tasks.readers.table import read_table
from tests.support import ingest_paths, read_export


@pytest.mark.parametrize("name", ["2023_TEOS_XML_12A", "other-years"])
def test_every_value_equals_the_answers(workspace, tmp_path, real_data, name):
    ingest_paths(workspace, real_data / f"efile/{name}.zip")
    export_table(workspace, "filings", tmp_path / "out.csv", None, None)
    answers, actual = (
        pd.read_csv(path, dtype=str, index_col="filing_id").sort_index()
        for path in (real_data / f"efile/{name}.answers.csv", tmp_path / "out.csv")
    )
    answers = answers[answers.form.isin(["990", "990EZ"])]
    pd.testing.assert_frame_equal(actual[answers.columns], answers)


@pytest.mark.parametrize(
    ("source", "horizon", "first_year", "lightgbm_auc"),
    [
        ("efile/2023_TEOS_XML_12A.zip", 1, 0, 0.647),
        ("tables/spokane-filings.csv", 1, 2020, 0.700),
        ("tables/triennial-panel.csv", 3, 2016, 0.672),
    ],
)
@pytest.mark.slow
def test_deficit_accuracy(
    workspace, real_data, prefect_server, source, horizon, first_year, lightgbm_auc
):
    run = experiment(sources=[str(real_data / source)], horizon=horizon)
    rows = read_export(workspace, "backtest", run=run.id)
    rows = rows[(rows.outcome == "deficit") & (rows.year >= first_year)]
    model, persistence, base_rate = (
        brier_score_loss(rows.actual, rows[name])
        for name in ("probability", "persistence", "base_rate")
    )
    # Far above it would mean a leak.
    assert lightgbm_auc - 0.01 <= roc_auc_score(rows.actual, rows.probability) < 0.76
    assert base_rate - model >= 1.5 * (base_rate - persistence)


@pytest.mark.parametrize(
    ("name", "revenue", "expenses"),
    [
        ("tables/spokane-filings.csv", "totrevenue", "totfuncexpns"),
        ("tables/triennial-panel.csv", "F9_01_REV_TOT_CY", "F9_01_EXP_TOT_CY"),
        ("tables/nccs-core-sample.csv", "TOTREV", "EXPS"),
        ("soi/16eofinextract990.sample.csv", "totrevenue", "totfuncexpns"),
        ("soi/py14_990.sample.dat", "totrevenue", "totfuncexpns"),
    ],
)
def test_ingested_totals_equal_the_table(workspace, real_data, name, revenue, expenses):
    ingest_paths(workspace, real_data / name)
    own = pd.read_csv(real_data / name, sep=" " if name.endswith("dat") else ",")
    own = own[own.formtype < 2] if "formtype" in own else own
    filings = read_export(workspace, "filings")
    assert len(filings) == len(own)
    assert not read_export(workspace, "rejected").reason.str.contains("sign convention").any()
    assert [filings.revenue.sum(), filings.expenses.sum()] == own[
        [revenue, expenses]
    ].sum().tolist()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("efile/index_2019.sample.csv", "it is an index of returns"),
        ("soi/irs-soi-extract-documentation-2018.xlsx", "no row near its top names the columns"),
        ("soi/irs-soi-extract-documentation-2021.xlsx", "no row near its top names the columns"),
    ],
)
def test_file_without_filings_is_rejected(workspace, real_data, name, cause):
    with pytest.raises(InputError, match=cause):
        ingest_paths(workspace, real_data / name)


def test_directories_supply_addresses(workspace, real_data):
    tables = real_data.glob("tables/spokane-*.csv")
    ingest_paths(workspace, *tables, real_data / "bmf/eo_mt.csv")
    latest = read_export(workspace, "panel").drop_duplicates("ein", keep="last")
    assert latest.zip.count() == 503 and set(latest.state.dropna()) == {"WA", "ID"}


def read_filings(path):
    parts = read_archive(path, "a") if path.suffix == ".zip" else read_table(path, "t", {})
    return pd.concat(part["filings"].to_pandas() for part in parts if "filings" in part)


@pytest.mark.parametrize(
    ("name", "min_share"),
    [
        ("efile/2023_TEOS_XML_12A.zip", 0.99),
        ("efile/other-years.zip", 0.98),
        ("tables/nccs-core-sample.csv", 0.99),
        ("tables/triennial-panel.csv", 0.87),
        ("soi/16eofinextract990.sample.csv", 0.99),
    ],
)
def test_revenue_lines_add_up_to_revenue(real_data, name, min_share):
    filings = read_filings(real_data / name)
    lines = ["contributions", "program_revenue", "investment_income", "other_revenue", "dues"]
    lines += ["sale_income", "event_income", "inventory_income"]
    residual = filings.revenue.fillna(0) - filings[lines].sum(axis=1)
    assert (residual.abs() <= 2).mean() >= min_share


def test_every_declared_line_occurs_in_real_returns(real_data):
    filings = read_filings(real_data / "efile/2023_TEOS_XML_12A.zip")
    for form, counts in filings.groupby("form").count().iterrows():
        assert [n for n, field in FIELDS.items() if field.get_paths(form) and not counts[n]] == []


def test_own_export_is_read_back_unchanged(workspace, tmp_path, real_data):
    ingest_paths(workspace, real_data / "efile/2023_TEOS_XML_12A.zip")
    export_table(workspace, "filings", path := tmp_path / "out.csv", None, None)
    export_table(workspace, "filings", tmp_path / "out.parquet", None, None)
    (part,) = read_table(path, "out", {})
    names = [name for name, field in FIELDS.items() if not field.continues]
    expected = pq.read_table(tmp_path / "out.parquet", columns=names)
    assert not len(part["rejected"])
    assert part["filings"].select(names).to_pylist() == expected.to_pylist()
