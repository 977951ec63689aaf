"""The ratios in the panel and the trends over earlier years: everything a model may see.

A formula gets the panel, sorted by organization and year. It can reach earlier years through
`lag_column`, and has no way to reach later ones. A ratio is null unless its divisor is positive.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from string import ascii_uppercase

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import RETENTION_THRESHOLD

YEARS_OF_HISTORY = 5

type Formula = Callable[[pd.DataFrame], pd.Series]

_MAX_RATIO, _MAX_MONTHS = 10, 1200


@dataclass(frozen=True)
class Feature:
    name: str
    # Features on one topic move together when a score is explained.
    topic: str
    description: str
    formula: Formula
    # Values at which an outcome flips, which become piecewise-linear knots.
    thresholds: tuple[float, ...] = ()
    # Its values are codes, with no order.
    is_category: bool = False
    # Replaces `formula` as a model input, where a null would be imputed as an ordinary value.
    input_formula: Formula | None = None
    # False for a panel column that only describes.
    is_input: bool = True


def compute_ratio(numerator: pd.Series, divisor: pd.Series) -> pd.Series:
    return numerator / divisor.where(divisor > 0)


def compute_bounded_ratio(numerator: pd.Series, divisor: pd.Series, limit: float) -> pd.Series:
    """Return the ratio clipped to ±`limit`, which is its value if `divisor` is not positive."""
    return (
        compute_ratio(numerator, divisor)
        .mask(divisor <= 0, np.sign(numerator) * limit)
        .clip(-limit, limit)
    )


def compute_symmetric_change(current: pd.Series, previous: pd.Series) -> pd.Series:
    """Return a change between -1 and 1, which stays defined at zero and below."""
    return ((current - previous) / (current.abs() + previous.abs())).mask(
        (current == 0) & (previous == 0), 0
    )


def lag_column(panel: pd.DataFrame, column: str, steps: int = 1) -> pd.Series:
    """Return the column from each organization's previous year on record, or further back."""
    return panel[column].shift(steps).where(panel.years_on_record > steps)


class _History:
    """Statistics of a column over recent years; null for an organization's first year."""

    def __init__(self, panel: pd.DataFrame, column: str, first_lag: int = 0) -> None:
        values, years = panel[column].to_numpy(float), panel.years_on_record.to_numpy()
        lags = range(first_lag, YEARS_OF_HISTORY)
        # Shaped (lag, row).
        self.values = np.array(
            [np.where(years > max(lag, 1), np.roll(values, lag), np.nan) for lag in lags]
        )
        self._counts = pd.Series((~np.isnan(self.values)).sum(axis=0), panel.index)

    def mean(self) -> pd.Series:
        return np.nansum(self.values, axis=0) / self._counts

    def std(self) -> pd.Series:
        squares = np.nansum((self.values - self.mean().to_numpy()) ** 2, axis=0)
        return np.sqrt(squares / (self._counts - 1).where(self._counts > 1))

    def median(self) -> pd.Series:
        # Nulls sort last.
        ordered, counts = np.sort(self.values, axis=0), self._counts.to_numpy()
        middle = np.take_along_axis(ordered, np.array([(counts - 1) // 2, counts // 2]), 0)
        return pd.Series(middle.mean(axis=0), self._counts.index)

    def compute_negative_share(self) -> pd.Series:
        return (self.values < 0).sum(axis=0) / self._counts


def _compute_signed_log(amount: pd.Series) -> pd.Series:
    return np.sign(amount) * np.log10(1 + amount.abs())


def _sum_lines(panel: pd.DataFrame, *lines: str) -> pd.Series:
    """Return null only where every line is null."""
    values = np.array([panel[line].to_numpy(float) for line in lines])
    return pd.Series(np.nansum(values, axis=0), panel.index).mask(np.isnan(values).all(axis=0))


def _compute_months(panel: pd.DataFrame, amount: pd.Series) -> pd.Series:
    return 12 * compute_ratio(amount, panel.annual_expenses)


def _sum_liquid_assets(panel: pd.DataFrame) -> pd.Series:
    return _sum_lines(panel, "cash", "savings", "public_securities", "other_securities")


def _compute_bounded_months(panel: pd.DataFrame, amount: pd.Series) -> pd.Series:
    return compute_bounded_ratio(12 * amount, panel.annual_expenses, _MAX_MONTHS)


def _get_unrestricted(panel: pd.DataFrame) -> pd.Series:
    # Tables write 0 for a blank, which on this line means that it was not reported.
    unrestricted = panel.unrestricted_net_assets
    return unrestricted.mask((unrestricted == 0) & (panel.gap != 0))


def _compute_spendable_cash(panel: pd.DataFrame) -> pd.Series:
    """Return cash and securities less restricted net assets.

    The form does not say which assets are restricted. They are taken to be securities first, then
    illiquid assets such as pledges, and cash last.
    """
    restricted = (panel.gap - _get_unrestricted(panel)).clip(lower=0).fillna(0)
    securities = _sum_lines(panel, "public_securities", "other_securities").fillna(0)
    cash = _sum_liquid_assets(panel) - securities
    restricted_cash = (
        (restricted - (panel.assets - cash)).clip(lower=0).clip(upper=cash.clip(lower=0))
    )
    return cash - restricted_cash + (securities - restricted).clip(lower=0)


def compute_spendable_reserves(panel: pd.DataFrame) -> pd.Series:
    property_debt = _sum_lines(panel, "secured_debt", "bonds").fillna(0)
    equity_in_property = (panel["property"] - property_debt).clip(lower=0)
    return _get_unrestricted(panel) - equity_in_property


def compute_runway_months(reserves: pd.Series, yearly_cash_deficit: pd.Series) -> pd.Series:
    """Return how long `reserves` last; null without a deficit, and 0 if they are negative."""
    return 12 * compute_ratio(reserves.clip(lower=0), yearly_cash_deficit)


def compute_yearly_cash_deficit(panel: pd.DataFrame) -> pd.Series:
    annualization = compute_ratio(panel.annual_expenses, panel.expenses).fillna(1)
    return (
        panel.annual_expenses - panel.annual_revenue - annualization * panel.depreciation.fillna(0)
    )


def _compute_concentration(panel: pd.DataFrame) -> pd.Series:
    streams = panel[["contributions", "program_revenue", "investment_income", "dues"]].clip(lower=0)
    itemized = streams.sum(axis=1, min_count=2)
    remainder = (panel.revenue - itemized).clip(lower=0)
    return compute_ratio((streams**2).sum(axis=1) + remainder**2, (itemized + remainder) ** 2)


def _declare_share(name: str, topic: str, line: str, divisor: str) -> Feature:
    return Feature(
        name, topic, f"`{line}` over `{divisor}`.", lambda p: compute_ratio(p[line], p[divisor])
    )


def _declare_size(column: str) -> Feature:
    name = f"log_{column.removeprefix('annual_')}"
    return Feature(
        name, "size", f"Signed log10 of `{column}`.", lambda p: _compute_signed_log(p[column])
    )


def create_lagged_feature(feature: Feature, steps: int, topic: str | None = None) -> Feature:
    return Feature(
        f"{feature.name}_{steps}_back",
        topic or feature.topic,
        f"`{feature.name}`, {steps} filed year{'s' if steps > 1 else ''} earlier.",
        lambda p: feature.formula(p).shift(steps).where(p.years_on_record > steps),
        is_category=feature.is_category,
    )


def _encode_sector(panel: pd.DataFrame) -> pd.Series:
    # Z is NTEE's code for unknown.
    codes = pd.Index(list(ascii_uppercase[:-1])).get_indexer(panel.filed_ntee.str[:1].str.upper())
    return pd.Series(codes, panel.index).where(codes >= 0).astype(float)


def _compute_mean_revenue(panel: pd.DataFrame) -> pd.Series:
    return _History(panel, "annual_revenue").mean()


def _compare_with_earlier_mean(panel: pd.DataFrame, column: str) -> pd.Series:
    return compute_symmetric_change(panel[column], _History(panel, column, 1).mean())


def _compute_drawdown_cushion(panel: pd.DataFrame) -> pd.Series:
    """Return how far net assets would be above a drawdown, after another year like this."""
    return (1 - RETENTION_THRESHOLD) * panel.gap + panel.annual_revenue - panel.annual_expenses


def _declare_change(column: str, topic: str, steps: int) -> Feature:
    return Feature(
        f"{column.removeprefix('annual_')}_change_{steps}",
        topic,
        f"Change in `{column}` over {steps} filed year{'s' if steps > 1 else ''}, from -1 to 1.",
        lambda p: compute_symmetric_change(p[column], lag_column(p, column, steps)),
    )


# fmt: off
_BALANCE = Feature("balance", "margin", "Revenue less expenses, over their sum: from -1 to 1.",
                   lambda p: compute_symmetric_change(p.revenue, p.expenses), (0,))

RATIOS = (
    Feature("margin", "margin", "`difference` over `revenue`.",
            lambda p: compute_ratio(p.difference, p.revenue), (0,),
            input_formula=lambda p: compute_bounded_ratio(p.difference, p.revenue, _MAX_RATIO)),
    _BALANCE,
    Feature("cash_margin", "margin", "`margin` with depreciation added back.",
            lambda p: compute_ratio(p.difference + p.depreciation, p.revenue), (0,)),
    Feature("months_of_cash", "cash",
            "Months of spending held in cash, savings and securities, less restricted net assets.",
            lambda p: _compute_months(p, _compute_spendable_cash(p))),
    Feature("months_of_reserves", "reserves", "Months of spending that `gap` would cover.",
            lambda p: _compute_months(p, p.gap), (0,),
            input_formula=lambda p: _compute_bounded_months(p, p.gap)),
    Feature("months_of_unrestricted_reserves", "reserves", "The same, without restricted funds.",
            lambda p: _compute_months(p, _get_unrestricted(p)), (0,)),
    Feature("months_of_spendable_reserves", "reserves",
            "The same, also without property (net of mortgages and bonds).",
            lambda p: _compute_months(p, compute_spendable_reserves(p)), (0,)),
    Feature("return_on_reserves", "reserves", "A year's `difference` over the size of `gap`.",
            lambda p: compute_ratio(p.annual_revenue - p.annual_expenses, p.gap.abs()), (-0.25, 0),
            input_formula=lambda p: compute_bounded_ratio(
                p.annual_revenue - p.annual_expenses, p.gap.abs(), _MAX_RATIO)),
    Feature("leverage", "debt", "`liabilities` over `assets`.",
            lambda p: compute_ratio(p.liabilities, p.assets), (1,),
            input_formula=lambda p: compute_bounded_ratio(p.liabilities, p.assets, _MAX_RATIO)),
    Feature("loan_share", "debt", "Mortgages, notes, loans and bonds over `assets`.",
            lambda p: compute_ratio(
                _sum_lines(p, "secured_debt", "unsecured_debt", "bonds"), p.assets)),
    Feature("liquid_share", "cash", "Cash, savings and securities over `assets`.",
            lambda p: compute_ratio(_sum_liquid_assets(p), p.assets)),
    Feature("securities_share", "assets", "Securities over `assets`.",
            lambda p: compute_ratio(
                _sum_lines(p, "public_securities", "other_securities"), p.assets)),
    _declare_share("property_share", "assets", "property", "assets"),
    Feature("unrestricted_share", "assets", "`unrestricted_net_assets` over `gap`.",
            lambda p: compute_ratio(_get_unrestricted(p), p.gap)),
    Feature("revenue_concentration", "income",
            "Herfindahl index of contributions, programs, investments, dues and the rest.",
            _compute_concentration),
    _declare_share("contribution_share", "income", "contributions", "revenue"),
    _declare_share("program_revenue_share", "income", "program_revenue", "revenue"),
    # A 990 includes in these two lines what an EZ reports separately.
    Feature("investment_share", "income", "`investment_income` and `sale_income` over `revenue`.",
            lambda p: compute_ratio(p.investment_income + p.sale_income.fillna(0), p.revenue)),
    Feature("other_revenue_share", "income",
            "`other_revenue`, `event_income` and `inventory_income` over `revenue`.",
            lambda p: compute_ratio(
                _sum_lines(p, "other_revenue", "event_income", "inventory_income"), p.revenue)),
    _declare_share("government_share", "income", "government_grants", "revenue"),
    _declare_share("program_share", "spending", "program_expenses", "expenses"),
    _declare_share("admin_share", "spending", "admin_expenses", "expenses"),
    _declare_share("fundraising_share", "spending", "fundraising_expenses", "expenses"),
    _declare_share("salary_share", "spending", "salaries", "expenses"),
    _declare_share("grant_share", "spending", "grants_paid", "expenses"),
    _declare_share("depreciation_share", "spending", "depreciation", "expenses"),
    _declare_share("interest_share", "debt", "interest", "expenses"),
    Feature("runway_months", "reserves",
            "Months until this year's deficit, less depreciation, uses up spendable reserves.",
            lambda p: compute_runway_months(compute_spendable_reserves(p).fillna(p.gap),
                                            compute_yearly_cash_deficit(p)), is_input=False),
    Feature("runway_uses_gap", "reserves",
            "True where spendable reserves are unknown, so that `runway_months` uses `gap`.",
            lambda p: compute_spendable_reserves(p).isna(), is_input=False),
)

TRENDS = (
    # The only unbounded size. With a second, a model reads their difference as a ratio, which is
    # wrong for organizations larger than those that it trained on.
    _declare_size("annual_expenses"),
    Feature("small_revenue", "size", "Signed log10 of `annual_revenue`, up to the 990-EZ's limit.",
            lambda p: _compute_signed_log(p.annual_revenue.clip(upper=200_000))),
    Feature("small_gap", "size", "Log10 of `gap`, between 0 and $500,000.",
            lambda p: _compute_signed_log(p.gap.clip(0, 500_000))),
    Feature("months_of_assets", "assets", "Months of spending that `assets` would cover.",
            lambda p: _compute_bounded_months(p, p.assets)),
    Feature("months_of_liquid_assets", "cash", "`months_of_cash` with restricted funds included.",
            lambda p: _compute_months(p, _sum_liquid_assets(p))),
    _declare_share("wage_share", "spending", "wages", "expenses"),
    Feature("age", "age", "Years since formation.",
            lambda p: (p.year - p.formation_year).where(lambda age: age.between(0, 400))),
    Feature("is_charity", "kind", "Exempt under 501(c)(3).",
            lambda p: (p.filed_subsection == 3).astype(float).where(p.filed_subsection.notna())),
    # A step, because a line through the threshold would blur the many who sit exactly on it.
    Feature("reserve_sign", "debt", "1, 0 or -1, as `gap` is positive, zero or negative.",
            lambda p: np.sign(p.gap), (0,)),
    Feature("program_coverage", "income", "`program_revenue` over `expenses`.",
            lambda p: compute_ratio(p.program_revenue, p.expenses), (1,)),
    Feature("years_since_previous", "history", "Years since the previous year on record.",
            lambda p: p.year - lag_column(p, "year")),
    *(create_lagged_feature(_BALANCE, steps, "past_margins") for steps in (1, 2, 3)),
    *(_declare_change("annual_revenue", "revenue_trend", steps) for steps in (1, 2)),
    *(_declare_change("annual_expenses", "spending_trend", steps) for steps in (1, 2)),
    *(_declare_change("gap", "reserve_trend", steps) for steps in (1, 3)),
    _declare_change("contributions", "revenue_trend", 1),
    _declare_change("program_revenue", "revenue_trend", 1),
    Feature("leverage_change", "debt", "`leverage` less the previous year's.",
            lambda p: p.leverage - lag_column(p, "leverage")),
    Feature("mean_balance", "past_margins", "Mean `balance` over the last five filed years.",
            lambda p: _History(p, "balance").mean(), (0,)),
    Feature("balance_volatility", "volatility", "Standard deviation of `balance` over those years.",
            lambda p: _History(p, "balance").std()),
    Feature("deficit_share", "past_margins", "Share of those years that ended in deficit.",
            lambda p: _History(p, "difference").compute_negative_share()),
    Feature("revenue_volatility", "volatility", "Revenue's spread over its mean in those years.",
            lambda p: compute_ratio((years := _History(p, "annual_revenue")).std(), years.mean())),
    Feature("revenue_over_usual", "revenue_trend", "Revenue against its mean in earlier years.",
            lambda p: _compare_with_earlier_mean(p, "annual_revenue")),
    Feature("usual_revenue_over_expenses", "past_margins",
            "Mean revenue of the last five filed years against this year's expenses.",
            lambda p: compute_symmetric_change(_compute_mean_revenue(p), p.annual_expenses), (0,)),
    Feature("sector", "kind", "NTEE major group, where the filings' own table gives it.",
            _encode_sector, is_category=True),
    Feature("drawdown_cushion", "reserves",
            "Months of spending between another such year and a drawdown.",
            lambda p: _compute_bounded_months(p, _compute_drawdown_cushion(p)), (0,)),
    Feature("insolvency_cushion", "reserves", "Months of reserves after another such year.",
            lambda p: _compute_bounded_months(p, p.gap + p.annual_revenue - p.annual_expenses),
            (0,)),
    Feature("reserves_in_swings", "reserves", "`gap` over the spread of recent results.",
            lambda p: compute_ratio(p.gap, _History(p, "difference").std()), (0,)),
    Feature("balance_in_swings", "past_margins", "`mean_balance` over `balance_volatility`.",
            lambda p: compute_ratio(p.mean_balance, p.balance_volatility), (0,)),
    Feature("median_balance", "past_margins", "Median `balance` over the last five filed years.",
            lambda p: _History(p, "balance").median(), (0,)),
    Feature("spending_over_usual", "spending_trend", "Spending against its mean in earlier years.",
            lambda p: _compare_with_earlier_mean(p, "annual_expenses")),
    Feature("contribution_windfall", "revenue_trend",
            "Contributions above their mean in earlier years, over `revenue`.",
            lambda p: compute_ratio(
                p.contributions - _History(p, "contributions", 1).mean(), p.revenue)),
    Feature("unbooked_gains", "reserve_trend",
            "Change in `gap` that `difference` does not explain, over `assets`.",
            lambda p: compute_ratio(p.gap - lag_column(p, "gap") - p.difference, p.assets)
            .where(p.years_since_previous == 1)),
)
# fmt: on

FEATURES = {feature.name: feature for feature in (*RATIOS, *TRENDS) if feature.is_input}

# Inputs only of the recipes that name them.
OPTIONAL_FEATURES = {
    feature.name: feature
    for feature in (
        *(
            Feature(name, "size", f"`{name}` in dollars.", itemgetter(name))
            for name in ("revenue", "expenses", "assets", "liabilities", "difference", "gap")
        ),
        *map(_declare_size, ("annual_revenue", "assets")),
        _declare_share("payable_share", "debt", "payables", "expenses"),
        _declare_share("receivable_share", "assets", "receivables", "assets"),
        _declare_share("pledge_share", "assets", "pledges", "assets"),
        _declare_share("deferred_revenue_share", "debt", "deferred_revenue", "expenses"),
        _declare_share("officer_loan_share", "debt", "officer_loans", "expenses"),
        Feature(
            "audited",
            "governance",
            "`is_audited`, as 1 or 0.",
            lambda p: p.is_audited.astype(float),
        ),
        Feature("board_members", "governance", "`board_size`.", itemgetter("board_size")),
        _declare_share(
            "independent_board_share", "governance", "independent_board_size", "board_size"
        ),
        Feature(
            "has_ceased",
            "termination",
            "`ceased_operations`, as 1 or 0.",
            lambda p: p.ceased_operations.astype(float),
        ),
        Feature(
            "has_disposed",
            "termination",
            "`disposed_of_assets`, as 1 or 0.",
            lambda p: p.disposed_of_assets.astype(float),
        ),
    )
}
