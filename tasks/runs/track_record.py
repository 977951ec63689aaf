"""Scores published forecasts, as they were published, against what was filed later."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pydantic import BaseModel

from pulse990.schemas.drift import Drift
from pulse990.schemas.errors import InputError
from pulse990.schemas.outcomes import OUTCOMES, STOPPED_FILING
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.model.metadata import ModelMetadata
from pulse990.tasks.panel.current import get_current_panel
from pulse990.tasks.runs.actuals import load_actuals
from pulse990.tasks.runs.logged_forecasts import KEY, PROBABILITY_COLUMNS, read_first_publications
from pulse990.tasks.runs.published_model import get_model_directory, require_published_run
from pulse990.tasks.storage.workspace import WorkspacePaths

_MEASURED_COLUMNS = [*PROBABILITY_COLUMNS, "newest_year"]
_OUTCOME_NAMES = [*OUTCOMES, STOPPED_FILING]
# An observed rate drifts if it is this far from the forecast, in standard errors and in points.
_MIN_DRIFT_Z_SCORE, _MIN_DRIFT_DIFFERENCE = 3, 0.03
# The standard error assumes a normal distribution, which fewer forecasts do not approach.
_MIN_DRIFT_COUNT = 30


class RateComparison(BaseModel):
    outcome: str
    horizon: int
    count: int
    forecast_rate: float
    observed_rate: float
    has_drifted: bool


class TrackSummary(BaseModel):
    """Each organization, base year and horizon counts once, as it was first published."""

    forecast_count: int = 0
    filed_count: int = 0
    # Of active, solvent organizations whose forecast year has been filed.
    watchlist_count: int = 0
    watchlist_distressed_count: int = 0
    other_count: int = 0
    other_distressed_count: int = 0
    rates: list[RateComparison] = []
    input_drift: list[Drift] = []

    def describe_watchlist(self) -> str:
        if not self.watchlist_count + self.other_count:
            return (
                "No published watchlist can be checked yet: its forecast year is not in the lake."
            )
        return (
            f"Of {self.watchlist_count:,} on the watchlist, {self.watchlist_distressed_count:,} "
            f"fell into distress, against {self.other_distressed_count:,} of "
            f"{self.other_count:,} others."
        )

    def describe(self) -> Iterator[str]:
        published = format_count(self.forecast_count, "forecast")
        yield f"{published} published, {self.filed_count:,} filed since."
        yield self.describe_watchlist()
        for rate in self.rates:
            yield (
                f"{rate.outcome}, {format_count(rate.horizon, 'year')} ahead: forecast "
                f"{rate.forecast_rate:.1%}, observed {rate.observed_rate:.1%} of {rate.count:,}"
                + " (drift)"
                * rate.has_drifted
            )
        for drift in self.input_drift:
            yield (
                f"Input drift: {drift.input} has a median of {drift.median_after:.3g} in recent "
                f"filings, against {drift.median_before:.3g} in training (stability index "
                f"{drift.index:.2f})."
            )


def read_track_record(
    workspace: WorkspacePaths, region: str | None, run_id: str | None
) -> pd.DataFrame:
    """Return the `track_record` table. A model's forecast that was published again counts once."""
    columns = [*_MEASURED_COLUMNS, "published_at", "run", "on_watchlist"]
    if (log := read_first_publications(workspace, region, columns, by_model=True)) is None:
        raise _create_unpublished_error(region)
    log = load_actuals(get_current_panel(workspace)).attach(
        log[log.run == run_id] if run_id else log
    )
    tables = [
        log[[*KEY, "published_at", "run", "on_watchlist"]].assign(
            outcome=name, probability=log[f"p_{name}"], actual=log[name].astype("Int64")
        )
        for name in _OUTCOME_NAMES
    ]
    table = pd.concat(tables).dropna(subset="probability")
    return table.sort_values(["published_at", *KEY], kind="stable", ignore_index=True)


def summarize_track_record(workspace: WorkspacePaths, region: str | None) -> TrackSummary:
    metadata = ModelMetadata.load(get_model_directory(workspace, require_published_run(workspace)))
    summary = score_published_forecasts(workspace, region, get_current_panel(workspace))
    if not summary.forecast_count:
        raise _create_unpublished_error(region)
    return summary.model_copy(update={"input_drift": metadata.input_drift})


def score_published_forecasts(
    workspace: WorkspacePaths, region: str | None, panel_directory: Path
) -> TrackSummary:
    columns = [*_MEASURED_COLUMNS, "is_eligible", "on_watchlist"]
    if (log := read_first_publications(workspace, region, columns)) is None:
        return TrackSummary()
    actuals, forecast_count = load_actuals(panel_directory), len(log)
    log = actuals.attach(log[log.year + log.horizon <= actuals.max_year])
    eligible = log[
        log.is_eligible.fillna(False) & log.on_watchlist.notna() & log.distressed.notna()
    ]
    listed, others = (
        eligible.distressed[eligible.on_watchlist == value] for value in (True, False)
    )
    return TrackSummary(
        forecast_count=forecast_count,
        filed_count=log.deficit.count(),
        watchlist_count=len(listed),
        watchlist_distressed_count=listed.sum(),
        other_count=len(others),
        other_distressed_count=others.sum(),
        rates=list(_compare_rates(log)),
    )


def find_drifted_outcomes(
    workspace: WorkspacePaths, model_id: str, panel_directory: Path
) -> list[str]:
    """Return the outcomes whose observed rate has drifted from that model's forecasts."""
    actuals = load_actuals(panel_directory)
    is_due = pc.field("year") + pc.field("horizon") <= actuals.max_year
    log = read_first_publications(
        workspace, None, _MEASURED_COLUMNS, model_id=model_id, row_filter=is_due
    )
    rates = () if log is None else _compare_rates(actuals.attach(log))
    return sorted({rate.outcome for rate in rates if rate.has_drifted})


def _compare_rates(log: pd.DataFrame) -> Iterator[RateComparison]:
    horizons = log.horizon.to_numpy()
    for horizon in np.unique(horizons):
        for name in _OUTCOME_NAMES:
            probability, actual = log[f"p_{name}"].to_numpy(), log[name].to_numpy()
            row_mask = (horizons == horizon) & ~np.isnan(probability + actual)
            if not (count := int(row_mask.sum())):
                continue
            probability, actual = probability[row_mask], actual[row_mask]
            standard_error = np.sqrt(probability @ (1 - probability)) / count
            threshold = max(_MIN_DRIFT_Z_SCORE * standard_error, _MIN_DRIFT_DIFFERENCE)
            yield RateComparison(
                outcome=name,
                horizon=horizon,
                count=count,
                forecast_rate=probability.mean(),
                observed_rate=actual.mean(),
                has_drifted=count >= _MIN_DRIFT_COUNT
                and abs(actual.mean() - probability.mean()) > threshold,
            )


def _create_unpublished_error(region: str | None) -> InputError:
    return InputError(
        f"No forecast has been published for {region or 'any region'}. "
        f"Start with `pulse990 run {region or 'REGION'}`."
    )
