"""Relates an organization's latest filing to today."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa


def get_period_ends(organizations: pd.DataFrame) -> pd.Series:
    """Return the end of each row's period. Where only the year is known, its last day."""
    # Arrow converts `date` objects about ten times faster than pandas.
    ends = pa.array(organizations.period_end).cast(pa.timestamp("us")).to_numpy(False)
    next_years = (organizations.year.to_numpy(int) + 1 - 1970).astype("datetime64[Y]")
    last_days = next_years - np.timedelta64(1, "D")
    return pd.Series(np.where(np.isnat(ends), last_days, ends), organizations.index)


def compute_filing_age_months(organizations: pd.DataFrame, today: date) -> pd.Series:
    """Return the whole months since the end of each row's period."""
    ends = get_period_ends(organizations).dt
    months = 12 * (today.year - ends.year) + today.month - ends.month - (today.day < ends.day)
    return months.clip(lower=0).astype("Int64")


def get_current_fiscal_years(organizations: pd.DataFrame, today: date) -> pd.Series:
    """Return the fiscal year that contains `today`, named by the calendar year of its end."""
    return (today.year + (today.month > get_period_ends(organizations).dt.month)).astype("Int64")
