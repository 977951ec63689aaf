import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from pulse990.tasks.model.drift import measure_drift
from pulse990.tasks.panel.current import get_current_panel
from pulse990.tasks.runs.forecast_log import log_published_forecasts
from pulse990.tasks.runs.track_record import read_track_record, score_published_forecasts
from tests.support import HEADER, ingest_paths, write_file


def test_forecasts_of_format_1_are_imported_and_scored_as_published(workspace):
    shutil.unpack_archive(Path(__file__).parents[2] / "stored/format-1.zip", workspace.root)
    scores = pd.read_parquet(workspace.root / "expected/scores.parquet").query("year == 2023")
    # Every organization then runs a deficit and becomes insolvent.
    lines = [f"{ein},2024,10,20,0,5" for ein in scores.ein]
    ingest_paths(workspace, write_file(workspace.root / "t.csv", "\n".join([HEADER, *lines])))
    before_logging = read_track_record(workspace, None, None)
    log_published_forecasts(workspace)
    shutil.rmtree(workspace.reports)
    pd.testing.assert_frame_equal(read_track_record(workspace, "us", None), before_logging)

    deficits = before_logging.query("outcome == 'deficit' and year == 2023").set_index("ein")
    assert deficits.probability[scores.ein].tolist() == scores.p_deficit.tolist()
    assert (deficits.actual == 1).all()
    summary = score_published_forecasts(workspace, "us", get_current_panel(workspace))
    assert (
        summary.watchlist_count == summary.watchlist_distressed_count == scores.on_watchlist.sum()
    )
    assert next(rate for rate in summary.rates if rate.outcome == "insolvent").has_drifted


def test_only_a_shifted_input_drifts():
    random = np.random.default_rng(0)
    before, after = (
        pd.DataFrame(random.normal(size=(2000, 2)), columns=["same", "shifted"]) for _ in range(2)
    )
    after = after.assign(shifted=after.shifted + 0.5, same=after.same.mask(after.index % 2 == 0))
    assert [drift.input for drift in measure_drift(before, after, before)] == ["shifted"]
