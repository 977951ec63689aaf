"""The population that a report's headline covers, and its totals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import RISK_LEVELS
from pulse990.schemas.region import Region

# What the totals, the breakdowns, the map and the top of the list read.
_ACTIVE_COLUMNS = ["name", "city", "state", "zip", "county_label", "sector", "size", "reasons"]
_ACTIVE_COLUMNS += ["year", "forecast_year", "current_fiscal_year", "filing_age_months"]
_ACTIVE_COLUMNS += ["annual_revenue", "annual_expenses", "gap", "employees", "is_short_year"]
_ACTIVE_COLUMNS += ["balance_mismatch", "already_insolvent", "risk_level", "on_watchlist"]
_ACTIVE_COLUMNS += ["p_distressed", "p_deficit"]


@dataclass(frozen=True)
class Total:
    """A sum of dollars or jobs, with its concentration: a few organizations often dominate."""

    amount: float
    top_five_share: float | None

    @classmethod
    def from_amounts(cls, amounts: pd.Series) -> Self:
        values = amounts.to_numpy(float, na_value=np.nan)
        positive = values[~np.isnan(values)].clip(min=0)
        total = positive.sum() if len(positive) else np.nan
        return cls(total, np.sort(positive)[-5:].sum() / total if total > 0 else None)


@dataclass(frozen=True)
class Headline:
    # Whether the population is the region's charities, rather than all of its organizations.
    is_charities_only: bool
    # Of `scores`: the population's index, its active rows, and the active ones outside it.
    population: pd.Index
    active: pd.DataFrame
    others: pd.DataFrame
    # The most frequent latest year, and the median months since the latest period ended.
    modal_year: int
    filing_age_months: int
    # The 10th and 90th percentiles of the latest years.
    year_range: tuple[int, int]
    # The share whose first forecast year has ended.
    ended_share: float

    @classmethod
    def from_scores(cls, scores: pd.DataFrame, region: Region) -> Self:
        """A region that lists EINs or subsections has chosen its population, and keeps it whole."""
        is_charities_only = not (region.eins or region.subsections) and bool(
            (scores.is_charity & scores.is_active).any()
        )
        is_included = scores.is_charity | (not is_charities_only)
        active = scores.loc[is_included & scores.is_active, _ACTIVE_COLUMNS]
        dated = active if len(active) else scores
        return cls(
            is_charities_only,
            scores.index[is_included],
            active,
            scores.loc[~is_included & scores.is_active, ["on_watchlist"]],
            modal_year=dated.year.mode().iloc[-1],
            filing_age_months=round(dated.filing_age_months.median()),
            year_range=tuple(dated.year.quantile([0.1, 0.9], "nearest")),
            ended_share=(dated.forecast_year < dated.current_fiscal_year).mean(),
        )

    @property
    def risk_counts(self) -> dict[str, int]:
        return self.active.risk_level.value_counts().reindex(RISK_LEVELS, fill_value=0).to_dict()

    def compute_totals(self) -> dict[str, tuple[float, Total, Total]]:
        """Return the count, spending and jobs by group. Expected values weight by probability."""
        active = self.active
        weights = {
            "All active": pd.Series(1.0, active.index),
            "Expected to run a deficit": active.p_deficit,
        }
        if active.p_distressed.notna().all():
            weights["Expected to be in distress"] = active.p_distressed
            weights["On the watchlist"] = active.on_watchlist.astype(float)
        return {
            group: (
                weight.sum(),
                Total.from_amounts(weight * active.annual_expenses),
                Total.from_amounts(weight * active.employees),
            )
            for group, weight in weights.items()
        }
