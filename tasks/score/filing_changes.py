"""Describes what changed between an organization's last two years on record."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pulse990.schemas.features import compute_ratio

_AMOUNT_LABELS = {"annual_revenue": "revenue", "annual_expenses": "expenses", "gap": "net assets"}


def describe_filing_changes(history: pd.DataFrame) -> pd.DataFrame:
    """Return `changes`, `previous_year`, `revenue_change` and `gap_change`, indexed by EIN."""
    amounts = history[["year", "difference", *_AMOUNT_LABELS]].astype(float)
    previous = amounts.groupby(history.ein).shift().add_prefix("previous_")
    years = amounts.join(previous).groupby(history.ein).tail(1)
    years.index = history.ein[years.index]
    return pd.DataFrame(
        {
            "changes": ["; ".join(_iterate_phrases(row)) for row in years.itertuples()],
            "previous_year": years.previous_year,
            "revenue_change": compute_ratio(years.annual_revenue, years.previous_annual_revenue)
            - 1,
            "gap_change": years.gap - years.previous_gap,
        }
    )


def _iterate_phrases(row: Any) -> Iterator[str]:
    if pd.isna(row.previous_year):
        yield "no earlier year is on record"
        return
    if row.gap < 0 <= row.previous_gap:
        yield "became insolvent"
    if row.previous_gap < 0 <= row.gap:
        yield "is no longer insolvent"
    if row.difference < 0:
        yield "another deficit" if row.previous_difference < 0 else "went into deficit"
    elif row.previous_difference < 0:
        yield "returned to surplus"
    for name, label in _AMOUNT_LABELS.items():
        before, after = getattr(row, f"previous_{name}"), getattr(row, name)
        direction = "up" if after > before else "down"
        if abs(after - before) <= 0.005 * abs(before):
            yield f"{label} unchanged"
        elif before > 0 and 0 <= after < 3 * before:
            yield f"{label} {direction} {abs(after / before - 1):.0%}"
        else:
            yield f"{label} {direction} by ${abs(after - before):,.0f}"
