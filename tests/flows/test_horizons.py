"""Three horizons, ranges and the track record, through the whole flow."""

import pandas as pd
import pytest

from pulse990.flows.forecast import forecast
from pulse990.tasks.runs.pruning import prune_runs
from pulse990.tasks.runs.track_record import read_track_record, summarize_track_record
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import ingest_paths, write_simulated_filings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def published(tmp_path_factory, prefect_server):
    """A run on nine years, the directory of its results, and the files of a tenth year."""
    directory = tmp_path_factory.mktemp("horizons")
    paths = write_simulated_filings(directory / "filings", 700, range(2010, 2020))
    later_paths = [path for path in paths if "2019" in path.name]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PULSE990_HOME", str(directory / "home"))
        run = forecast([], [str(path) for path in paths if path not in later_paths])
    workspace = WorkspacePaths(directory / "home")
    return workspace, run.get_region_directory(workspace, "us"), later_paths


def test_forecasts_have_three_horizons_and_consistent_ranges(published):
    forecasts, scores = (
        pd.read_parquet(published[1] / f"{name}.parquet") for name in ("forecasts", "scores")
    )
    assert forecasts.horizon.value_counts().to_dict() == dict.fromkeys([1, 2, 3], len(scores))
    assert (forecasts.forecast_year == forecasts.year + forecasts.horizon).all()
    first = forecasts[forecasts.horizon == 1].merge(scores, on="ein", suffixes=("", "_score"))
    assert (
        first.p_distressed.equals(first.p_distressed_score) and first.p_stopped_filing.notna().all()
    )
    for name in ("revenue", "gap"):
        low, median, high = (forecasts[f"{name}_p{level}"] for level in (10, 50, 90))
        assert ((low <= median) & (median <= high)).all()
        assert (high - low).groupby(forecasts.horizon).median().is_monotonic_increasing
    assert ((forecasts.gap_p50 < 0) == (forecasts.p_insolvent > 0.5)).all()


def test_each_horizon_is_backtested_and_calibrated(published):
    for name, last_base_year in {"backtest": 2017, "backtest-2": 2016, "backtest-3": 2015}.items():
        rows = pd.read_parquet(published[1] / f"{name}.parquet").query("outcome == 'deficit'")
        assert rows.year.max() == last_base_year
        assert rows.probability.mean() == pytest.approx(rows.actual.mean(), abs=0.05)
    ranges = pd.read_parquet(published[1] / "range_backtest.parquet")
    coverage = (
        ranges.actual.between(ranges.p10, ranges.p90)
        .groupby([ranges.quantity, ranges.horizon])
        .mean()
    )
    assert len(coverage) == 6 and coverage.between(0.74, 0.88).all()


def test_published_forecasts_are_scored_once_filed_and_survive_pruning(published):
    workspace, directory, later_paths = published
    scores = pd.read_parquet(directory / "scores.parquet").query("year == 2018").set_index("ein")
    assert summarize_track_record(workspace, "us").filed_count == 0

    ingest_paths(workspace, *later_paths)
    later = pd.concat(pd.read_csv(path, dtype={"EIN": str}) for path in later_paths).set_index(
        "EIN"
    )
    later_gap = (later.totassetsend - later.totliabend).reindex(scores.index).dropna()
    listed = scores.loc[later_gap.index].query("on_watchlist")
    summary = summarize_track_record(workspace, "us")
    assert summary.watchlist_count == len(listed) > 0
    assert summary.watchlist_distressed_count == (later_gap[listed.index] < 0.75 * listed.gap).sum()

    expected = read_track_record(workspace, "us", None)
    distress = expected.query(
        "outcome == 'distressed' and horizon == 1 and year == 2018"
    ).set_index("ein")
    assert distress.probability.equals(scores.p_distressed[distress.index])
    assert set(distress.index[distress.actual.notna()]) == set(later_gap.index)
    assert expected.query("horizon == 2 and year == 2018").actual.isna().all()
    workspace.published.unlink()
    for path in workspace.runs.iterdir():
        path.unlink()
    prune_runs(workspace, 1)
    assert not directory.exists()
    pd.testing.assert_frame_equal(read_track_record(workspace, "us", None), expected)
