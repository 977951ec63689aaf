"""The `scores` table: one row for each organization, riskiest first."""

import numpy as np
import pandas as pd

from pulse990.schemas.columns import DISPLAYED_RATIOS, SCORES
from pulse990.tasks.model.ranking import classify_outlook, classify_risk, get_ranking_probability
from pulse990.tasks.panel.groups import classify_status
from pulse990.tasks.score.descriptions import describe_organizations
from pulse990.tasks.storage.eins import find_ein_indices

# The panel's columns that scores, profiles and portfolios are made from.
# fmt: off
HISTORY_COLUMNS = [
    "ein", "year", "name", "city", "state", "zip", "county", "ntee", "subsection", "form",
    "period_end", "period_days", "reconstructed", "final_return", "revoked", "group_return",
    "balance_mismatch", "revenue", "expenses", "annual_revenue", "annual_expenses", "difference",
    "assets", "liabilities", "gap", "contributions", "depreciation", "employees", "runway_months",
    "runway_uses_gap", "property_share", "contribution_share", "program_revenue_share",
    "investment_share", *DISPLAYED_RATIOS,
]
# fmt: on


def score_organizations(
    organizations: pd.DataFrame, forecasts: pd.DataFrame, newest_year: int, horizon: int
) -> pd.DataFrame:
    """Return the organizations with every column of `scores`."""
    forecast_indices = find_ein_indices(forecasts.ein, organizations.ein)
    indices = np.flatnonzero(forecast_indices >= 0)
    probability = get_ranking_probability(forecasts).to_numpy()[forecast_indices[indices]]
    indices = indices[np.argsort(-probability, kind="stable")]
    parts = (
        organizations.take(indices),
        forecasts.drop(columns="ein").take(forecast_indices[indices]),
    )
    scores = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    is_insolvent = (scores.gap < 0).astype(bool)
    scores = scores.assign(
        forecast_year=scores.year + horizon,
        status=classify_status(scores, newest_year),
        # A format-1 model does not predict it.
        p_stopped_filing=scores.get("p_stopped_filing", np.nan),
        risk_level=classify_risk(scores.p_distressed, is_insolvent),
        outlook=classify_outlook(scores, is_insolvent),
        already_insolvent=is_insolvent,
        **describe_organizations(scores),
    )
    return scores.assign(on_watchlist=(scores.status == "active") & (scores.risk_level == "high"))


def is_eligible(scores: pd.DataFrame) -> pd.Series:
    return (scores.status == "active") & ~scores.already_insolvent


def select_exported_columns(scores: pd.DataFrame) -> pd.DataFrame:
    """A model that does not forecast distress leaves the watchlist null, rather than false."""
    table = scores[list(SCORES)]
    if table.p_distressed.isna().any():
        return table.assign(on_watchlist=pd.array([None] * len(table), "boolean"))
    return table
