"""The columns that pulse990 derives, for the workbook and the data dictionary."""

from typing import NamedTuple

from pulse990.schemas.outcomes import OUTCOMES

DOLLARS, SHARE, MONTHS, YEAR, TEXT = "$#,##0;-$#,##0", "0%", "#,##0.0", "0", "@"


class Column(NamedTuple):
    heading: str
    description: str
    number_format: str = TEXT
    width: int = 14


SCORES = {
    "ein": Column("EIN", "Employer identification number: nine digits, as text.", width=11),
    "name": Column("Name", "As last filed, or from a list of organizations.", width=48),
    "city": Column("City", "Of the latest known address.", width=18),
    "state": Column("State", "Of the latest known address.", width=7),
    "zip": Column("ZIP", "Five digits, as text.", width=7),
    "county": Column("County", "From the ZIP code, unless a table gives it.", width=20),
    "form": Column("Form", "990 or 990EZ; empty where a table does not say.", width=7),
    "year": Column("Latest year", "Calendar year in which the latest filed period ends.", YEAR, 9),
    "forecast_year": Column("Forecast year", "The fiscal year that is forecast.", YEAR, 10),
    "status": Column(
        "Status",
        "final after a final return; revoked where the IRS says so; overdue "
        "when the latest year is over two years before the lake's newest; else active.",
        width=9,
    ),
    **{
        f"p_{name}": Column(
            f"Chance of {outcome.label.lower()}",
            f"The chance that, in the forecast year: {outcome.description}",
            SHARE,
            12,
        )
        for name, outcome in OUTCOMES.items()
    },
    "p_watch": Column(
        "Chance of deficit only", "The chance of a deficit without distress.", SHARE, 12
    ),
    "p_stopped_filing": Column(
        "Chance of no more filings",
        "The chance of no filing for the forecast year or the two after it: closing, merging or "
        "shrinking to a 990-N. Empty where the lake cannot teach it. It is not part of distress.",
        SHARE,
        12,
    ),
    "risk_level": Column(
        "Risk level",
        "insolvent if already so; else high from a 20% chance of distress, elevated from 10%, "
        "and otherwise low. The same in every region.",
        width=10,
    ),
    "outlook": Column(
        "Outlook",
        "distressed if already insolvent or the chance of distress is 50% or more; else watch at "
        "high risk or a 50% chance of a deficit; else healthy. A screening aid, never a verdict.",
        width=11,
    ),
    "on_watchlist": Column(
        "On watchlist",
        "Active, with the risk level high.",
        "General",
        10,
    ),
    "already_insolvent": Column(
        "Already insolvent", "Liabilities exceeded assets in the latest year.", "General", 10
    ),
    "reasons": Column(
        "Reasons", "Up to three warning signs in its figures, the most influential first.", width=70
    ),
    "tags": Column("Context", "What puts the latest figures in context, or in doubt.", width=34),
    "kind": Column(
        "Kind",
        "Set for what a funder of charities may want apart: other 501(c) "
        "subsections, hospitals, universities, housing projects and group returns.",
    ),
    "sector": Column("Sector", "From the NTEE code.", width=22),
    "size": Column("Size", "The band of yearly revenue.", width=18),
    "revenue": Column("Revenue", "In the latest year.", DOLLARS, 16),
    "expenses": Column("Expenses", "In the latest year.", DOLLARS, 16),
    "gap": Column("Net assets", "Assets less liabilities.", DOLLARS, 16),
    "employees": Column("Employees", "Only a full Form 990 reports them.", "#,##0", 11),
    "margin": Column("Margin", "Revenue less expenses, over revenue.", SHARE, 9),
    "months_of_cash": Column(
        "Months of cash",
        "Of spending held in cash and securities, less restricted net assets.",
        MONTHS,
        10,
    ),
    "months_of_reserves": Column(
        "Months of reserves", "Of spending that net assets would cover.", MONTHS, 10
    ),
    "runway_months": Column(
        "Runway, months",
        "How long spendable reserves last at the latest deficit, less depreciation; 0 if they are "
        "negative. Empty without such a deficit.",
        MONTHS,
        10,
    ),
    "runway_uses_gap": Column(
        "Runway from net assets",
        "Spendable reserves are unknown, so the runway uses all net assets, and may be too long.",
        "General",
        11,
    ),
    "leverage": Column("Leverage", "Liabilities over assets.", SHARE, 10),
    "program_share": Column("Program share", "Spending on programs, over all spending.", SHARE, 10),
}

DISPLAYED_RATIOS = ["margin", "months_of_cash", "months_of_reserves", "leverage", "program_share"]

RANGES = {
    f"{name}_p{level}": Column(
        f"{label} forecast: {bound}",
        f"The {level}th percentile of {label.lower()} in the forecast year.",
        DOLLARS,
        14,
    )
    for name, label in {"revenue": "Revenue", "gap": "Net assets"}.items()
    for level, bound in {10: "low", 50: "median", 90: "high"}.items()
}
FORECASTS = (
    SCORES | RANGES | {"horizon": Column("Horizon", "Years after the latest year.", YEAR, 9)}
)

# fmt: off
SCENARIO = SCORES | {
    "is_charity": Column("Charity", "A 501(c)(3), or of unknown subsection.", "General", 9),
    "annual_revenue": Column("Revenue", "In the latest year, annualized.", DOLLARS, 16),
    "annual_expenses": Column("Expenses", "In the latest year, annualized.", DOLLARS, 16),
    "revenue_lost": Column(
        "Revenue lost", "The percentage times the line. Empty where the line is unknown.",
        DOLLARS, 16),
    "share_lost": Column("Share lost", "Revenue lost, over revenue.", SHARE, 9),
    "difference_before": Column("Result before", "Revenue less expenses.", DOLLARS, 16),
    "difference_after": Column(
        "Result after", "The same after the cut, with spending unchanged.", DOLLARS, 16),
    "runway_months_before": SCORES["runway_months"]._replace(heading="Runway before, months"),
    "runway_months_after": Column("Runway after, months", "The same after the cut.", MONTHS, 10),
}

# What `portfolio` adds to the user's own columns, in order.
PORTFOLIO = {
    "risk_level": SCORES["risk_level"],
    "match": Column(
        "Match", "scored, or why not: no EIN, invalid EIN, not in the lake, no score or total row.",
        width=13),
    "latest_year": SCORES["year"],
    "filing_age_months": Column(
        "Filing age, months", "Since the end of the latest filed period.", YEAR, 9),
    "grant_amount": Column("Grant amount", "This row's grant, as it was read.", DOLLARS, 13),
    "grant_share": Column(
        "Grant, share of revenue", "This row's grant over the latest year's revenue, annualized.",
        "0.0%", 10),
    "grantee_share": Column(
        "All grants, share of revenue", "The same for the sum of this grantee's rows.", "0.0%", 11),
    **{name: SCORES[name] for name in (
        "forecast_year", "p_distressed", "p_deficit", "runway_months", "runway_uses_gap",
        "reasons")},
    "changes": Column("What changed", "From the previous year on record to the latest.", width=60),
    "match_note": Column("Match note", "Why the row has no score, or what to check.", width=44),
    "suggestions": Column(
        "Suggestions", "For a row without a known EIN, organizations with a similar name. None of "
        "them is used: enter the right EIN and run it again.", width=44),
    "matched_ein": SCORES["ein"]._replace(heading="Matched EIN"),
    "filed_name": SCORES["name"]._replace(heading="Name as filed", width=36),
    "filing_status": SCORES["status"]._replace(heading="Filing status"),
    **{name: SCORES[name] for name in (
        "p_insolvent", "p_drawdown", "p_revenue_drop", "p_stopped_filing", "outlook")},
    "previous_year": Column("Previous year", "The year on record before the latest.", YEAR, 9),
    "revenue_change": Column("Revenue change", "Since the previous year, annualized.", SHARE, 9),
    "gap_change": Column("Net assets change", "Since the previous year.", DOLLARS, 14),
    **{name: SCORES[name] for name in ("revenue", "expenses", "gap", "months_of_reserves")},
    **RANGES,
    "current_fiscal_year": Column("Current fiscal year", "The one that contains today.", YEAR, 9),
    "p_distressed_current": Column(
        "Chance of distress, current year",
        "For the current fiscal year. Empty where the forecasts do not reach it.", SHARE, 12),
    "revenue_p50_current": Column(
        "Revenue: median, current year", "The median forecast for that year.", DOLLARS, 15),
    "tags": SCORES["tags"],
}
# fmt: on
