"""The standard funding-cut scenarios of a report."""

import pandas as pd

from pulse990.tasks.score.scenario import SCENARIO_AMOUNTS, apply_cut
from pulse990.tasks.score.scenario_summary import compute_measures

_LINES = ("government_grants", "contributions")
_PERCENTAGES = (25, 50, 100)
CUT_COLUMNS = [*SCENARIO_AMOUNTS, *_LINES]
_LINE_COUNTS = ["known_count", "unknown_count", "exposed_count"]
_EXPOSED_COUNTS = ["deficit_before_count", "deficit_after_count", "runway_uses_gap_count"]
_EXPOSED_COUNTS += ["runway_under_3_before_count", "runway_under_3_after_count"]


def compute_cut_measures(organizations: pd.DataFrame) -> dict[tuple[str, int], pd.DataFrame]:
    """Return additive measures by line and percentage. `_EXPOSED_COUNTS` need a loss of revenue."""
    amounts = organizations[CUT_COLUMNS].astype(float)

    def measure_cut(line: str, percentage: int) -> pd.DataFrame:
        measures = compute_measures(apply_cut(amounts, {line: percentage}))
        return measures[[*_LINE_COUNTS, "revenue_lost"]].assign(
            **{name: measures[name] & measures.exposed_count for name in _EXPOSED_COUNTS}
        )

    return {(line, size): measure_cut(line, size) for line in _LINES for size in _PERCENTAGES}


def sum_cut_measures(
    cut_measures: dict[tuple[str, int], pd.DataFrame], row_indices: pd.Index
) -> dict[str, dict[int, dict[str, float]]]:
    """Return the totals of these organizations, by line and then by percentage."""
    return {
        line: {
            size: {
                name: float(column.to_numpy()[row_indices].sum())
                for name, column in cut_measures[line, size].items()
            }
            for size in _PERCENTAGES
        }
        for line in _LINES
    }
