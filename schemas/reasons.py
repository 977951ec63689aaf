"""The warning signs that can explain a score. Each is a true statement about the filed figures.

A sign applies only where the figure is adverse in absolute terms, whatever its effect in the model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class WarningSign:
    # The feature topics whose effect on the probability ranks it.
    topics: tuple[str, ...]
    # Both take the rows of the features table, and return a boolean Series.
    applies: Callable[[Any], Any]
    # Takes one row.
    describe: Callable[[Any], str]
    # Where this holds, it is listed even if the model gives it little weight.
    is_severe: Callable[[Any], Any] | None = None
    # The ratio whose peer median is quoted beside it, and how to format that median.
    peer_ratio: tuple[str, Callable[[float], str]] | None = None


def _format_percent(share: float) -> str:
    return f"{share:z,.0%}"


def _format_months(months: float) -> str:
    return f"{months:z,.1f}"


def _format_dollars(amount: float) -> str:
    return f"{'-' if amount < 0 else ''}${abs(amount):,.0f}"


def _describe_coverage(subject: str, months: float) -> str:
    duration = "under 0.1" if months < 0.05 else _format_months(months)
    return f"{subject} {duration} months of spending"


def _describe_deficit(row: Any) -> str:
    deficit = f"the deficit of {_format_dollars(-row.surplus)}"
    if 0 < -row.surplus <= row.opening_net_assets:
        share = _format_percent(-row.surplus / row.opening_net_assets)
        return f"{deficit} was {share} of opening net assets"
    if row.opening_net_assets > 0:
        return f"{deficit} exceeded opening net assets of {_format_dollars(row.opening_net_assets)}"
    if 0 < row.closing_net_assets <= -row.surplus:
        remaining = _format_dollars(row.closing_net_assets)
        return f"{deficit} would, if repeated, use up the remaining net assets of {remaining}"
    if row.balance > -1:
        return f"{deficit} was {_format_percent(2 * row.balance / (row.balance - 1))} of spending"
    return f"{deficit} came with no positive revenue"


def _describe_revenue_fall(row: Any) -> str:
    before, after = row.previous_annual_revenue, row.annual_revenue
    percentage = f" {_format_percent(1 - after / before)}," if after > 0.01 * before else ""
    amounts = f"from {_format_dollars(before)} to {_format_dollars(after)}"
    return f"revenue fell{percentage} {amounts} {_describe_interval(row)}"


def _describe_spending_rise(row: Any) -> str:
    before, after = map(_format_dollars, [row.previous_annual_expenses, row.annual_expenses])
    return f"spending rose faster than revenue, from {before} to {after} {_describe_interval(row)}"


def _describe_interval(row: Any) -> str:
    return (
        "in a year" if row.years_since_previous == 1 else f"in {row.years_since_previous:.0f} years"
    )


# Of those that apply to a row and have the same `topics`, only the first is listed.
# fmt: off
WARNING_SIGNS = (
    WarningSign(
        ("reserves",), lambda r: r.closing_net_assets < 0,
        lambda r: f"liabilities exceed assets by {_format_dollars(-r.closing_net_assets)}",
        is_severe=lambda r: r.closing_net_assets < 0),
    WarningSign(
        ("reserves",), lambda r: r.closing_net_assets == 0, lambda _: "it has no net assets",
        is_severe=lambda r: r.closing_net_assets == 0),
    WarningSign(
        ("reserves",), lambda r: r.months_of_reserves < 6,
        lambda r: _describe_coverage("net assets cover", r.months_of_reserves),
        lambda r: r.months_of_reserves < 2, ("months_of_reserves", _format_months)),
    WarningSign(
        ("reserves",), lambda r: r.months_of_unrestricted_reserves < 0,
        lambda _: "net assets without donor restrictions are negative"),
    WarningSign(
        ("reserves",), lambda r: r.closing_net_assets < 50_000,
        lambda r: f"net assets are only {_format_dollars(r.closing_net_assets)}"),
    WarningSign(
        ("reserves",), lambda r: (r.surplus / r.closing_net_assets).between(0.5, 1),
        lambda r: f"one year's surplus is {_format_percent(r.surplus / r.closing_net_assets)} "
                  "of its net assets"),
    WarningSign(
        ("margin", "reserve_trend"),
        lambda r: (r.balance <= -0.025) | (r.return_on_reserves <= -0.1) & (r.surplus < 0),
        _describe_deficit, lambda r: r.return_on_reserves <= -0.25),
    WarningSign(
        ("debt",), lambda r: r.leverage.between(0.5, 1),
        lambda r: f"liabilities are {_format_percent(r.leverage)} of assets",
        lambda r: r.leverage >= 0.8, ("leverage", _format_percent)),
    WarningSign(
        ("cash",), lambda r: r.months_of_cash < 3,
        lambda r: _describe_coverage("spendable cash covers", r.months_of_cash),
        lambda r: r.months_of_cash < 1, ("months_of_cash", _format_months)),
    WarningSign(
        ("past_margins",),
        lambda r: (r.deficit_share >= 0.5) & (r.deficit_share * r.recent_years > 1.5),
        lambda r: f"{r.deficit_share * r.recent_years:.0f} of its last {r.recent_years} years "
                  "on record ended in deficit",
        lambda r: (r.deficit_share >= 0.75) & (r.recent_years >= 4)),
    WarningSign(
        ("revenue_trend",),
        lambda r: (r.previous_annual_revenue > 0)
        & (r.annual_revenue < 0.9 * r.previous_annual_revenue),
        _describe_revenue_fall, lambda r: r.annual_revenue < 0.5 * r.previous_annual_revenue),
    WarningSign(
        ("revenue_trend",), lambda r: r.revenue_over_usual.between(0.2, 1, "left"),
        lambda r: f"revenue was {(1 + r.revenue_over_usual) / (1 - r.revenue_over_usual):,.1f} "
                  "times its earlier average, and may not recur"),
    WarningSign(
        ("spending_trend",),
        lambda r: (r.expenses_change_1 >= 0.07) & (r.expenses_change_1 > r.revenue_change_1 + 0.02),
        _describe_spending_rise),
    WarningSign(
        ("volatility",), lambda r: (r.revenue_volatility >= 0.3) & (r.recent_years >= 3),
        lambda r: f"revenue varies by {_format_percent(r.revenue_volatility)} around its average",
        peer_ratio=("revenue_volatility", _format_percent)),
    WarningSign(
        ("income",), lambda r: r.government_share.between(0.5, 1),
        lambda r: "it depends on government grants for "
                  f"{_format_percent(r.government_share)} of revenue"),
    WarningSign(
        ("income",), lambda r: r.contribution_share.between(0.8, 1),
        lambda r: "it depends on contributions for "
                  f"{_format_percent(r.contribution_share)} of revenue",
        peer_ratio=("contribution_share", _format_percent)),
    WarningSign(
        ("age",), lambda r: r.age <= 5,
        lambda r: f"it is a young organization, formed in {r.year - r.age:.0f}"),
)
# fmt: on
