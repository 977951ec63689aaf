"""Where the label `stopped_filing` is observed, readable without any numeric library."""

from pydantic import BaseModel


class Coverage(BaseModel):
    """For one horizon."""

    # The years of the label's window that the lake has, counted from the base year.
    window: list[int]
    # Pairs of a base year and a `filing_cohort` whose window is completely covered.
    complete_cohorts: list[tuple[int, int]]
