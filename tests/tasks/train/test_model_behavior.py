"""What the default model says of organizations at the edges, and what it must not learn."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pulse990.schemas.reasons import WARNING_SIGNS
from pulse990.schemas.recipe import load_recipe
from pulse990.tasks.model.calibration import estimate_served_logits
from pulse990.tasks.model.ranking import classify_outlook, classify_risk
from pulse990.tasks.panel.newest_year import find_newest_year
from pulse990.tasks.rebalance.folds import assign_organization_groups
from pulse990.tasks.score.input_lines import find_unused_lines
from pulse990.tasks.score.names import are_similar_names
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import (
    HEADER,
    compute_reasons,
    derive_all_features,
    ingest_paths,
    read_export,
    write_file,
    write_simulated_filings,
)
from tests.tasks.train.test_recipes import fit_model

TOTALS = ["revenue", "expenses", "assets", "liabilities"]


def derive_from_tables(workspace, *tables):
    for index, table in enumerate(tables):
        ingest_paths(
            workspace, write_file(workspace.root / f"{index}.csv", table.to_csv(index=False))
        )
    return derive_all_features(workspace)


@pytest.fixture(scope="module")
def training_rows(tmp_path_factory):
    workspace = WorkspacePaths(tmp_path_factory.mktemp("behavior"))
    ingest_paths(workspace, *write_simulated_filings(workspace.root / "filings", 1500))
    return derive_all_features(workspace).query("deficit.notna()")


@pytest.fixture(scope="module")
def model(training_rows):
    return fit_model(training_rows, load_recipe("default"))


@pytest.mark.parametrize("expenses", [2_000, 500_000, 2_000_000_000])
def test_deeper_deficit_or_thinner_reserves_does_not_lower_the_risk(model, workspace, expenses):
    revenue_shares, asset_shares = [1, 0.9, 0.7, 0.3, 0], [5, 2, 1, 0.6, 0.2, 0.02, 0]
    shares = pd.DataFrame(product(revenue_shares, [1], asset_shares, [0.8]), columns=TOTALS)
    table = (expenses * shares).round().assign(ein=10**8 + shares.index, year=2020)
    forecast = model.predict_proba(derive_from_tables(workspace, table))
    risk = forecast.p_distressed.to_numpy().reshape(len(revenue_shares), -1)
    for axis in (0, 1):
        assert (np.maximum.accumulate(risk, axis) - risk).max() < 0.06
    # No assets, and a deficit beside the liabilities.
    assert forecast.p_insolvent.to_numpy().reshape(risk.shape)[2:, -1].min() > 0.6


@pytest.mark.parametrize("is_reconstructed", [False, True])
def test_origin_of_a_row_does_not_predict_its_outcome(workspace, is_reconstructed):
    """Figures are noise, but next year's deficit rate is 80% in one origin and 20% in the other."""
    random, count = np.random.default_rng(0), 2000

    def draw_year(eins, year, deficit_rate):
        table = pd.DataFrame(random.lognormal(12, 0.5, (count, 4)).round(), columns=TOTALS)
        margin = random.uniform(0.01, 0.2, count) * np.where(
            random.random(count) < deficit_rate, -1, 1
        )
        return table.assign(revenue=(table.expenses * (1 + margin)).round(), ein=eins, year=year)

    eins = 10**8 + np.arange(count)
    rich = pd.concat([draw_year(eins, 2019, 0.5), draw_year(eins, 2020, 0.2)])
    rich["cash"] = (rich.assets * random.random(len(rich))).round()
    before, after = draw_year(eins + count, 2019, 0.5), draw_year(eins + count, 2020, 0.8)
    if is_reconstructed:
        tables = [pd.concat([rich, after.join(before[TOTALS].add_prefix("prior_"))])]
    else:
        tables = [rich, pd.concat([before, after])]
    rows = derive_from_tables(workspace, *tables).query("year == 2019")
    assert roc_auc_score(rows.deficit, rows.months_of_cash.isna()) > 0.75
    is_test = assign_organization_groups(rows.ein, 2) == 0
    model = fit_model(rows[~is_test], load_recipe("default"))
    assert "months_of_cash" in model.metadata.preprocessor.feature_names
    probability = model.predict_proba(rows[is_test]).p_deficit
    assert np.ptp(probability.groupby(rows.months_of_cash.isna()).mean()) < 0.04


def test_sparse_source_changes_no_feature_of_other_rows(workspace, tmp_path):
    ingest_paths(workspace, *write_simulated_filings(tmp_path / "filings", 50, format="xml"))
    alone = derive_all_features(workspace)
    sparse = [f"{10**8 + index},2019,5,4,3,2" for index in range(40)]
    ingest_paths(workspace, write_file(tmp_path / "sparse.csv", "\n".join([HEADER, *sparse])))
    pd.testing.assert_frame_equal(derive_all_features(workspace)[: len(alone)], alone)


def test_new_organizations_move_few_others_to_another_fold():
    eins = pd.Series([f"{number:09}" for number in range(5050)])
    before, after = (
        assign_organization_groups(eins[:5000], 5),
        assign_organization_groups(eins, 5)[:5000],
    )
    assert np.bincount(before).tolist() == [1000] * 5 and np.mean(before != after) < 0.01


def test_served_logits_have_the_slope_of_the_ensemble_mean():
    random = np.random.default_rng(0)
    signal = random.normal(size=(100_000, 1, 1))
    logits = signal + 0.7 * random.normal(size=(100_000, 8, 1))
    estimate = estimate_served_logits(logits, random.integers(8, size=100_000))
    actual, expected = (
        np.polyfit(x.ravel(), signal.ravel(), 1)[0] for x in (estimate, logits.mean(axis=1))
    )
    assert actual == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("p_distressed", "p_deficit", "is_insolvent", "risk_level", "outlook"),
    [
        (0.01, 0.1, True, "insolvent", "distressed"),
        (0.5, 0.1, False, "high", "distressed"),
        (0.2, 0.1, False, "high", "watch"),
        (0.199, 0.499, False, "elevated", "healthy"),
        (0.1, 0.5, False, "elevated", "watch"),
        (0.099, 0.1, False, "low", "healthy"),
    ],
)
def test_risk_level_and_outlook(p_distressed, p_deficit, is_insolvent, risk_level, outlook):
    row = pd.DataFrame({"p_distressed": [p_distressed], "p_deficit": [p_deficit]})
    assert classify_risk(row.p_distressed, pd.Series([is_insolvent])).item() == risk_level
    assert classify_outlook(row, pd.Series([is_insolvent])).item() == outlook


def test_a_few_early_filings_do_not_move_the_newest_year():
    assert find_newest_year({2022: 400, 2023: 40, 2026: 39}) == 2023


@pytest.mark.parametrize(
    ("years", "expected"),
    [
        (["100,100,1000,0", "210,1000,210,0"], "the deficit of $790 was 79% of opening net assets"),
        (["100,100,900,0", "-50,100,750,0"], "revenue fell from $100 to -$50 in a year"),
        (["1000,100,100000,92000"], "liabilities are 92% of assets"),
        (["0,400,0,400"], "liabilities exceed assets by $400"),
    ],
)
def test_reasons_state_the_filed_figures(model, training_rows, workspace, years, expected):
    lines = [f"123456789,{2020 + index},{figures}" for index, figures in enumerate(years)]
    ingest_paths(workspace, write_file(workspace.root / "t.csv", "\n".join([HEADER, *lines])))
    latest = derive_all_features(workspace).query("is_latest")
    assert expected in compute_reasons(model, training_rows, latest).item()


def test_sound_figures_have_no_warning_sign(workspace):
    lines = [f"123456789,{year},1100000,1000000,7000000,100000" for year in range(2018, 2022)]
    ingest_paths(workspace, write_file(workspace.root / "t.csv", "\n".join([HEADER, *lines])))
    rows = derive_all_features(workspace)
    assert not any(sign.applies(rows).any() for sign in WARNING_SIGNS)


@pytest.mark.parametrize(
    ("cash", "securities", "unrestricted", "months"),
    [(5, 595, -45, 0.5), (600, 0, 20, 7), (5, 595, 550, 60), (5, 595, "", 60)],
)
def test_months_of_cash_excludes_restricted_funds(
    workspace, cash, securities, unrestricted, months
):
    header = f"{HEADER},cash,public_securities,unrestricted_net_assets"
    row = f"123456789,2020,120,120,600,50,{cash},{securities},{unrestricted}"
    ingest_paths(workspace, write_file(workspace.root / "t.csv", f"{header}\n{row}"))
    assert read_export(workspace, "panel").months_of_cash.item() == pytest.approx(months)


def test_unused_lines_are_those_that_change_no_input(workspace):
    ingest_paths(
        workspace, write_file(workspace.root / "t.csv", f"{HEADER}\n123456789,2020,4,3,2,1")
    )
    inputs = ["margin", "months_of_cash", "contributions_change_1"]
    unused = set(find_unused_lines(read_export(workspace, "panel"), inputs))
    assert {"salaries", "government_grants"} <= unused
    assert not unused & {"cash", "savings", "unrestricted_net_assets", "contributions", "revenue"}


@pytest.mark.parametrize(
    ("given", "is_similar"),
    [
        ("Maple Rise Housing", True),
        ("MAPLE RISE HOUSNG, INC.", True),
        ("MRH", True),
        ("Birch Lane Arts Foundation Inc", False),
    ],
)
def test_name_similarity(given, is_similar):
    assert are_similar_names(given, "The Maple Rise Housing Foundation Inc") == is_similar
