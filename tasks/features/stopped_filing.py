"""The label `stopped_filing`, and where the lake's coverage is complete enough to observe it."""

import numpy as np
import pandas as pd

from pulse990.tasks.features.coverage import Coverage

# The forecast year and the two after it, so that a late filer is not a case.
WINDOW_YEARS = 3
COLUMNS = ["year", "reconstructed", "later_filings", "filing_cohort"]

# A year counts as complete for a cohort if at least this share reappears in it: a floor for
# sporadic filers, times a generous yearly attrition.
_MIN_REAPPEARANCE, _MIN_YEARLY_RETENTION = 0.85, 0.93
# It must also be near the best-covered base years' share, at the same distance.
_MIN_RELATIVE_REAPPEARANCE, _REFERENCE_QUANTILE = 0.93, 0.75
_MIN_SHARE_OF_LARGEST_YEAR = 0.1


def measure_coverage(rows: pd.DataFrame, years_ahead: int) -> Coverage:
    """`rows` has the `COLUMNS` of the whole lake."""
    filed = rows.loc[~rows.reconstructed, COLUMNS]
    counts = filed.year.value_counts()
    years = np.sort(counts.index[counts >= _MIN_SHARE_OF_LARGEST_YEAR * counts.max()])
    step = max(1, int(np.gcd.reduce(np.diff(years))))
    window = [n for n in range(years_ahead, years_ahead + WINDOW_YEARS) if n % step == 0]
    if years_ahead not in window:
        return Coverage(window=window, complete_cohorts=[])

    reappears = pd.DataFrame({n: (filed.later_filings.to_numpy() >> n) & 1 for n in window})
    base_years, cohorts = filed.year.to_numpy(), filed.filing_cohort.to_numpy()
    by_cohort = _judge_groups(reappears, base_years, cohorts)
    # Cohorts that pass only by being small are judged again, together with the rest of their form.
    passes = by_cohort.reindex(pd.MultiIndex.from_arrays([base_years, cohorts])).to_numpy()
    by_form = _judge_groups(reappears[passes], base_years[passes], cohorts[passes] // 100)
    complete_cohorts = [key for key in by_cohort.index[by_cohort] if by_form[key[0], key[1] // 100]]
    return Coverage(window=window, complete_cohorts=complete_cohorts)


def _judge_groups(reappears: pd.DataFrame, base_years: np.ndarray, groups: np.ndarray) -> pd.Series:
    """Return, by base year and group, whether enough of it reappears in each window year."""
    grouped = reappears.groupby([base_years, groups])
    shares, sizes = grouped.mean(), grouped.size().to_numpy()[:, None]
    floor = _MIN_REAPPEARANCE * _MIN_YEARLY_RETENTION ** shares.columns.to_numpy()
    reference = (
        shares.where(shares >= floor).groupby(level=1).transform("quantile", _REFERENCE_QUANTILE)
    )
    threshold = np.fmax(floor, _MIN_RELATIVE_REAPPEARANCE * reference.to_numpy())
    # Without this allowance, small groups would be censored for having had a few more exits.
    sampling_error = 2 * np.sqrt(threshold * (1 - threshold) / sizes)
    return (shares >= threshold - sampling_error).all(axis=1)


def compute_stopped_filing(rows: pd.DataFrame, coverage: Coverage) -> pd.Series:
    """Return 1, 0, or null if censored. A reconstructed row survives by construction."""
    complete_keys = [1000 * year + cohort for year, cohort in coverage.complete_cohorts]
    is_observed = (1000 * rows.year + rows.filing_cohort).isin(complete_keys) & ~rows.reconstructed
    has_stopped = rows.later_filings & sum(1 << n for n in coverage.window) == 0
    return has_stopped.astype(np.float32).where(is_observed)
