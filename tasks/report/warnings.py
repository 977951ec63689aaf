"""The warnings at the top of a report."""

from collections.abc import Iterator

import pandas as pd

from pulse990.tasks.evaluate.results import Evaluation
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.storage.catalog import Batch

# Warn if a form's share of the backtest, over its share of the scores, is under this ratio.
_MIN_TESTED_SHARE_RATIO = 0.25


def list_warnings(
    lake: Batch, evaluation: Evaluation, scores: pd.DataFrame, horizon: int
) -> Iterator[tuple[str, str]]:
    """Yield each warning's heading and text."""
    if lake.simulated_count:
        yield (
            "Simulated data.",
            f"{lake.simulated_count:,} of the {format_count(lake.filing_count, 'filing')} "
            "behind this report are simulated. It says nothing about real organizations or real "
            "accuracy.",
        )
    if horizon == 0:
        yield (
            "Not a forecast.",
            "At horizon 0 each year is labelled from its own figures, which is arithmetic.",
        )
    if evaluation.worse_than_persistence:
        yield (
            "Worse than a rule of thumb.",
            "In the backtest, assuming that today's deficit or insolvency lasts did better than "
            "this model. Do not act on these scores.",
        )
    elif not evaluation.beats_persistence:
        yield (
            "Weak evidence.",
            "In the backtest, this model did not clearly beat assuming that today's deficit or "
            "surplus lasts.",
        )
    if evaluation.has_insufficient_data:
        yield (
            "Thin data.",
            f"Only {format_count(evaluation.rows, 'forecast')} could be checked against what "
            "happened, so every figure here is uncertain. Add more filings.",
        )
    for form, scored_count in scores.form.value_counts().items():
        tested_count = evaluation.rows_by_form.get(str(form), 0)
        if tested_count / evaluation.rows < _MIN_TESTED_SHARE_RATIO * scored_count / len(scores):
            name = "Form 990-EZ" if form == "990EZ" else "Form 990"
            yield (
                f"Scores for {name} filers are barely tested.",
                f"They are {scored_count / len(scores):.0%} of the organizations scored here, but "
                f"{tested_count / evaluation.rows:.0%} of the backtest.",
            )
