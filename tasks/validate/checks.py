"""The checks on filings, declared once from the fields as Great Expectations configurations.

`suite.py` runs them in Great Expectations, whose import takes seconds. `evaluate_checks` runs the
same declarations in pandas, for `score`, which stores nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pulse990.schemas.fields import FIELDS, FULL_YEAR_DAYS, TOTALS
from pulse990.tasks.validate.totals import (
    ROUNDING_TOLERANCE,
    derive_balance_totals,
    find_omitted_zeros,
)

EARLIEST_YEAR = 1980

COLUMNS = sorted(
    {name for name, field in FIELDS.items() if field.required or field.warning_minimum is not None}
    | {"form", "is_xml", "period_begin", "period_end", "prior_net_assets", "other_changes"}
)


@dataclass(frozen=True)
class Check:
    """An expectation, and the message for a row that fails it."""

    failure: str
    column: str
    # The class name after `ExpectColumnValuesTo`, and that class's arguments.
    expectation: str
    arguments: dict[str, Any]
    rejects: bool = True


class Failures(NamedTuple):
    """The rows that fail one check."""

    row_count: int
    # Empty for a check that only warns.
    rejected_indices: list[int]


type CheckEvaluator = Callable[[Sequence[Check], pd.DataFrame], list[Failures]]


def build_checks() -> Iterator[Check]:
    def between(column: str, low: float, high: float | None = None) -> tuple[str, str, dict]:
        return column, "BeBetween", {"min_value": low, "max_value": high}

    # A mistyped year would make every other organization look overdue.
    latest_year = date.today().year + 1
    for name, field in FIELDS.items():
        if field.required:
            column = f"{name}_or_default" if name in TOTALS else name
            yield Check(f"{name} is blank", column, "NotBeNull", {})
        if field.kind == "ein":
            yield Check(f"{name} is not nine digits", name, "MatchRegex", {"regex": "^[0-9]{9}$"})
            yield Check(f"{name} is all zeros", name, "NotBeInSet", {"value_set": ["0" * 9]})
        if field.kind == "year" and field.required:
            failure = f"{name} is before {EARLIEST_YEAR} or in the future"
            yield Check(failure, *between(name, EARLIEST_YEAR, latest_year))
        if field.warning_minimum is not None:
            yield Check(f"{name} is negative", *between(name, field.warning_minimum), rejects=False)
    yield Check("the period ends before it begins", *between("period_days", 1))
    for failure, expectation in {
        "the period is shorter than a year": between("period_days", FULL_YEAR_DAYS),
        "expenses are zero": ("expenses", "NotBeInSet", {"value_set": [0]}),
        "assets less liabilities is not net assets": between(
            "imbalance", -ROUNDING_TOLERANCE, ROUNDING_TOLERANCE
        ),
        "opening net assets plus the surplus is not closing net assets": between(
            "unexplained_change", -ROUNDING_TOLERANCE, ROUNDING_TOLERANCE
        ),
    }.items():
        yield Check(failure, *expectation, rejects=False)


def add_derived_columns(filings: pd.DataFrame, optional_fields: set[str]) -> pd.DataFrame:
    derived = derive_balance_totals(filings)
    totals = {
        name: derived[name].mask(find_omitted_zeros(derived, name) & (name in optional_fields), 0)
        for name in TOTALS
    }
    surplus = totals["revenue"] - totals["expenses"] + filings["other_changes"].fillna(0)
    return filings.assign(
        **{f"{name}_or_default": column for name, column in totals.items()},
        period_days=(filings["period_end"] - filings["period_begin"]).dt.days + 1,
        imbalance=totals["assets"] - totals["liabilities"] - filings["net_assets"],
        unexplained_change=filings["net_assets"] - filings["prior_net_assets"] - surplus,
    )


def evaluate_checks(checks: Sequence[Check], filings: pd.DataFrame) -> list[Failures]:
    failures = []
    for check in checks:
        row_indices = filings.index[_find_failures(check, filings[check.column])]
        failures.append(Failures(len(row_indices), row_indices.tolist() if check.rejects else []))
    return failures


def _find_failures(check: Check, values: pd.Series) -> pd.Series:
    """As in Great Expectations, a null fails only `NotBeNull`."""
    match check.expectation, check.arguments:
        case "NotBeNull", _:
            return values.isna()
        case "MatchRegex", {"regex": regex}:
            return values.notna() & ~values.astype("str").str.contains(regex)
        case "NotBeInSet", {"value_set": value_set}:
            return values.isin(value_set)
        case "BeBetween", {"min_value": low, "max_value": high}:
            return (values < low) | (values > (np.inf if high is None else high))
    raise NotImplementedError(f"{check.expectation} has no pandas evaluation.")
