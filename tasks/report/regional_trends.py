"""A region's trends and breakdowns, compared with the rest of the lake."""

import numpy as np
import pandas as pd

from pulse990.schemas.features import compute_ratio
from pulse990.schemas.groups import SIZES, UNKNOWN
from pulse990.schemas.outcomes import RISK_LEVELS
from pulse990.schemas.states import STATES
from pulse990.tasks.report.data import ReportData
from pulse990.tasks.report.totals import Headline, Total

# A region with more counties is broken down by state.
_MAX_COUNTY_COUNT = 300
# The chart omits a year with under this share of the largest year's organizations.
_MIN_CHART_SHARE = 0.2
_CHART_YEAR_COUNT = 8


def compute_trends(data: ReportData, history: pd.DataFrame, headline: Headline) -> pd.DataFrame:
    """`history` is the region's part of `data.history`."""
    columns = ["year", "is_deficit", "annual_expenses", "months_of_reserves"]
    is_included = np.isin(history.organization, headline.population, kind="table")
    own = history.loc[is_included, columns].groupby("year")
    others = data.deficits[headline.is_charities_only] - own.is_deficit.agg(["size", "sum"])
    return pd.DataFrame(
        {
            "organization_count": own.size(),
            "spending": own.annual_expenses.apply(Total.from_amounts),
            "deficit_share": own.is_deficit.mean(),
            "months_of_reserves": own.months_of_reserves.median(),
        }
    ).assign(
        other_deficit_share=others["sum"] / others["size"], is_incomplete=data.years.is_incomplete
    )


def compute_deficit_path(
    trends: pd.DataFrame, forecasts: pd.DataFrame, headline: Headline
) -> pd.DataFrame:
    """Return `share` and `kind` by year: filed up to the modal year, and forecast after it.

    The forecasts are those of the active organizations whose latest year is the modal one.
    """
    counts = trends.organization_count
    is_shown = (trends.index <= headline.modal_year) & (counts >= _MIN_CHART_SHARE * counts.max())
    filed = trends[is_shown].tail(_CHART_YEAR_COUNT)
    in_cohort = np.isin(forecasts.organization, headline.active.index, kind="table")
    in_cohort &= (forecasts.year == headline.modal_year) & (forecasts.horizon > 0)
    cohort = forecasts.loc[in_cohort, ["forecast_year", "p_deficit"]]
    kinds = np.where(filed.is_incomplete, "incomplete", "filed")
    expected_shares = cohort.groupby("forecast_year").p_deficit.mean()
    return pd.concat(
        [
            pd.DataFrame({"share": filed.deficit_share, "kind": kinds}),
            pd.DataFrame({"share": expected_shares, "kind": "forecast"}),
        ]
    )


def compute_breakdowns(data: ReportData, headline: Headline) -> dict[str, pd.DataFrame]:
    """Return, for each grouping, the active organizations' counts and mean `p_deficit`."""
    active = headline.active
    lake_totals = data.deficit_totals[headline.is_charities_only]
    indicators = pd.DataFrame(
        {"organization_count": 1, **{level: active.risk_level == level for level in RISK_LEVELS}}
    )

    def aggregate_by(column: str) -> pd.DataFrame:
        groups = active[column].fillna(UNKNOWN)
        table = indicators.groupby(groups).sum().join(active.p_deficit.groupby(groups).mean())
        own = table.organization_count
        own = pd.DataFrame({"count": own, "sum": own * table.p_deficit})
        if column in lake_totals.index.names:
            others = lake_totals.groupby(column).sum().reindex(own.index) - own
        else:
            others = own.assign(**(lake_totals.sum() - own.sum()))
        table["other_p_deficit"] = compute_ratio(others["sum"], others["count"])
        return table.sort_values("organization_count", ascending=False, kind="stable")

    by_size, is_national = aggregate_by("size"), active.county_label.nunique() > _MAX_COUNTY_COUNT
    tables = {
        "sector": aggregate_by("sector"),
        "size": by_size.loc[[size for size in SIZES.values() if size in by_size.index]],
    }
    if is_national:
        return tables | {"state": aggregate_by("state").rename(STATES)}
    return tables | {"county": aggregate_by("county_label")}
