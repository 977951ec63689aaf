"""The backtest that a region's report shows."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pulse990.tasks.evaluate.backtest import evaluate_rows
from pulse990.tasks.evaluate.breakdowns import Breakdowns
from pulse990.tasks.evaluate.predictions import find_observed_rows, number_organizations
from pulse990.tasks.evaluate.results import MIN_EVALUATION_ROWS, Evaluation


@dataclass(frozen=True)
class RegionBacktest:
    # The region's own evaluation if it has enough rows, and otherwise `overall`.
    evaluation: Evaluation
    overall: Evaluation
    region_row_count: int
    breakdowns: Breakdowns

    @property
    def is_regional(self) -> bool:
        return self.evaluation is not self.overall

    @property
    def is_fallback(self) -> bool:
        return not self.is_regional and self.region_row_count < self.overall.rows


def evaluate_region(
    evaluation_directory: Path, overall: Evaluation, predictions: pd.DataFrame | None
) -> RegionBacktest:
    """`predictions` are the region's, or None if the region has all of them."""
    row_count = overall.rows if predictions is None else len(find_observed_rows(predictions))
    if predictions is not None and MIN_EVALUATION_ROWS <= row_count < overall.rows:
        predictions = number_organizations(predictions)
        evaluation = evaluate_rows(predictions, overall.split)
        if not evaluation.has_insufficient_data:
            return RegionBacktest(evaluation, overall, row_count, Breakdowns.compute(predictions))
    return RegionBacktest(overall, overall, row_count, Breakdowns.load(evaluation_directory))
