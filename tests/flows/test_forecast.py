"""The whole flow, on a real Prefect server."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pulse990.flows.forecast import experiment, forecast
from pulse990.schemas.errors import InputError
from pulse990.tasks.runs.record import load_published_run_ids
from pulse990.tasks.storage.partitions import read_partitioned_table
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path
from tests.support import read_export, write_simulated_filings

pytestmark = pytest.mark.usefixtures("prefect_server")


@pytest.fixture(scope="module")
def published_run(tmp_path_factory, prefect_server):
    """A home with one published run. Tests may add experiments to it."""
    directory = tmp_path_factory.mktemp("first")
    write_simulated_filings(directory / "filings", 600, range(2017, 2020))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PULSE990_HOME", str(directory / "home"))
        return (
            WorkspacePaths.locate(),
            forecast([], [str(directory / "filings")]),
            directory / "filings",
        )


def test_scores_follow_their_definitions(published_run):
    scores = read_export(published_run[0], "scores")
    assert scores.ein.is_unique and (scores.forecast_year == scores.year + 1).all()
    assert (scores.p_drawdown.isna() == (scores.gap <= 0)).all()
    assert (scores.p_distressed >= scores.p_insolvent).all()
    eligible = scores[(scores.status == "active") & (scores.gap >= 0)]
    assert set(scores.ein[scores.on_watchlist]) == set(eligible.ein[eligible.p_distressed >= 0.2])
    assert scores.on_watchlist.any() and "healthy" not in set(scores.outlook[scores.on_watchlist])


def test_the_same_seed_gives_the_same_numbers(published_run, workspace):
    forecast([], [str(published_run[2])])
    pd.testing.assert_frame_equal(
        read_export(workspace, "scores"), read_export(published_run[0], "scores")
    )


def test_a_saved_model_gives_the_published_scores(published_run):
    from pulse990.tasks.model.model import Model

    workspace, run, _ = published_run
    features, model = (run.get_output_directory(workspace, s) for s in ("features", "models"))
    rows = (
        read_partitioned_table(get_table_path(features, "features")).to_pandas().query("is_latest")
    )
    probabilities = Model.load(model).predict_proba(rows).p_deficit.to_numpy()
    assert probabilities == pytest.approx(
        read_export(workspace, "scores").sort_values("ein").p_deficit.to_numpy()
    )


def test_class_weights_are_undone_by_calibration_and_publish_nothing(published_run, monkeypatch):
    workspace, published, _ = published_run
    monkeypatch.setenv("PULSE990_HOME", str(workspace.root))
    run = experiment(rebalance="class-weights")
    assert load_published_run_ids(workspace) == {"us": published.id}
    weighted, unweighted = (
        read_export(workspace, "backtest", run=run.id),
        read_export(workspace, "backtest"),
    )
    assert not weighted.probability.equals(unweighted.probability)
    # Calibration restores the training rows' rates. The test year's differ by sampling error.
    rates = weighted.groupby("outcome")[["base_rate", "probability"]].mean()
    assert rates.probability.to_numpy() == pytest.approx(rates.base_rate.to_numpy(), abs=0.04)
    unweighted_rates = unweighted.groupby("outcome").probability.mean()
    assert rates.probability.to_numpy() == pytest.approx(unweighted_rates.to_numpy(), abs=0.02)


def test_horizon_zero_cannot_be_published(workspace):
    with pytest.raises(InputError, match="arithmetic"):
        experiment(horizon=0, publish=True)


@pytest.mark.parametrize(("organizations", "years"), [(1500, 8), (6000, 2)])
def test_years_of_independent_noise_cannot_be_forecast(workspace, tmp_path, organizations, years):
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [range(10**8, 10**8 + organizations), range(2015, 2015 + years)], names=["ein", "year"]
    )
    totals = ["revenue", "expenses", "assets", "liabilities"]
    noise = pd.DataFrame(random.lognormal(12, 1, (len(index), 4)).astype(int), index, totals)
    last_years = 2014 + random.geometric(0.05, organizations)
    noise = noise[index.get_level_values("year") <= last_years.repeat(years)]
    # Prior-year columns are the likeliest way for a later year to leak in.
    priors = noise.groupby("ein").shift().add_prefix("prior_").astype("Int64")
    noise.join(priors).to_csv(tmp_path / "noise.csv")
    run = experiment(sources=[str(tmp_path / "noise.csv")], rebalance="class-weights")
    directory = run.get_region_directory(workspace, "us")
    backtests = [pd.read_parquet(path) for path in directory.glob("backtest*.parquet")]
    assert len(backtests) == (3 if years > 2 else 1)
    assert any("stopped_filing" in set(rows.outcome) for rows in backtests) == (years > 2)
    # A fall is relative to the base year's level, so ranking by that level is the honest optimum.
    gap = noise.assets - noise.liabilities
    levels = pd.DataFrame({"revenue_drop": noise.revenue, "drawdown": gap}).reset_index()
    for backtest in backtests:
        for name, rows in backtest.astype({"ein": int}).merge(levels).groupby("outcome"):
            rows = rows[rows.drawdown > 0] if name == "distressed" else rows
            level = {"distressed": "drawdown"}.get(name, name)
            optimum = roc_auc_score(rows.actual, rows[level]) if level in levels else 0.5
            standard_error = (12 * rows.actual.var() * len(rows)) ** -0.5
            assert roc_auc_score(rows.actual, rows.probability) < optimum + 3 * standard_error
    ranges = pd.read_parquet(directory / "range_backtest.parquet")
    for _, rows in ranges.groupby(["quantity", "horizon"]):
        assert rows.actual.corr(rows.p50, "spearman") < 3 / len(rows) ** 0.5
