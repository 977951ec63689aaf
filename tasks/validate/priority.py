"""The order of precedence among several filings of one organization and year."""

from collections.abc import Sequence

import pandas as pd

from pulse990.schemas.fields import FULL_YEAR_DAYS, TOTALS

YEAR_KEY = ("ein", "year")
PERIOD_KEY = (*YEAR_KEY, "end_month")
# Most significant first; the greater value wins. A null neither wins nor loses.
PRIORITY = ("is_own", "is_full", "end_month", "is_amended", "filed_at", "release_year", "is_xml")
# The columns of `filings` that `add_priority_columns` and `PRIORITY` need.
INPUT_COLUMNS = [
    *YEAR_KEY,
    *TOTALS,
    "period_begin",
    "period_end",
    "group_return",
    "amended",
    "filed_at",
    "release_year",
    "is_xml",
]


def add_priority_columns(filings: pd.DataFrame) -> pd.DataFrame:
    """Return `filings` with `period_days` and the derived columns of `PRIORITY`."""
    is_own = ~_find_group_returns(filings)
    # An organization's own returns and its group returns can have different fiscal years.
    series = pd.Series(2 * filings.ein.factorize()[0], filings.index) + is_own
    # Tables give only the month that a period ends in, so periods are matched by month.
    end_month = filings.period_end.dt.month
    days = (filings.period_end - filings.period_begin).dt.days + 1
    same_period = days.groupby([series, filings.year, end_month]).transform("max")
    days = days.fillna(same_period).fillna(_infer_short_days(series, 12 * filings.year + end_month))
    return filings.assign(
        is_own=is_own,
        is_full=~(days < FULL_YEAR_DAYS),
        end_month=end_month,
        is_amended=filings.amended.fillna(False).astype(bool),
        period_days=days,
    )


def select_top_priority(
    filings: pd.DataFrame, key: Sequence[str], priority: Sequence[str] = PRIORITY
) -> pd.DataFrame:
    """Return, in their order, the rows that no other row with the same `key` outranks."""
    candidates = filings.loc[
        filings.duplicated(list(key), keep=False), list(dict.fromkeys([*key, *priority]))
    ]
    contested_index = candidates.index
    group_ids = candidates.groupby(list(key), dropna=False, sort=False).ngroup()
    for column in priority:
        values = candidates[column]
        is_kept = ~(values < values.groupby(group_ids).transform("max")).fillna(False)
        candidates, group_ids = candidates[is_kept], group_ids[is_kept]
    outranked_index = contested_index.difference(candidates.index)
    return filings.drop(outranked_index) if len(outranked_index) else filings


def drop_superseded_group_returns(filings: pd.DataFrame) -> pd.DataFrame:
    """Drop the group returns of each year for which the organization's own return exists."""
    return filings if filings.is_own.all() else select_top_priority(filings, YEAR_KEY, ["is_own"])


def _find_group_returns(filings: pd.DataFrame) -> pd.Series:
    """Return a mask of the group returns, and of their copies in tables that lack the flag."""
    is_group = filings.group_return.fillna(False).astype(bool)
    if not is_group.any():
        return is_group
    related = filings[filings.ein.isin(filings.ein[is_group])]
    identity = [related[name] for name in (*YEAR_KEY, "revenue", "expenses", "assets")]
    is_copy = is_group[related.index].groupby(identity, dropna=False).transform("any")
    is_copy &= related.group_return.isna() & ~related.is_xml.astype(bool)
    return is_group | is_copy.reindex(filings.index, fill_value=False)


def _infer_short_days(series: pd.Series, end_months: pd.Series) -> pd.Series:
    """Return the length of each period that ends under 12 months after the previous one."""
    ends = pd.DataFrame({"series": series, "month": end_months}).dropna()
    ends = ends.sort_values(["series", "month"])
    length = ends.month.diff().where(ends.series.diff() == 0)
    length = length.groupby([ends.series, ends.month]).transform("max")
    return (length[length.between(1, 11)] * 365 / 12).round()
