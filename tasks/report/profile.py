"""Renders profiles as one self-contained HTML file, with one printed page for each."""

from collections.abc import Sequence
from datetime import date

from markupsafe import Markup

from pulse990.tasks.report import formats, profile_text
from pulse990.tasks.report.fan_chart import ForecastRange, draw_fan_chart
from pulse990.tasks.report.page import render
from pulse990.tasks.score.profile import Profile

# What fits on a page.
_CHART_YEAR_COUNT, _TABLE_YEAR_COUNT = 12, 6


def render_profiles(profiles: Sequence[Profile]) -> str:
    return render(
        "profile.html",
        profiles=profiles,
        text=profile_text,
        formats=formats,
        draw_charts=draw_profile_charts,
        table_year_count=_TABLE_YEAR_COUNT,
        today=date.today(),
    )


def draw_profile_charts(profile: Profile) -> dict[str, Markup]:
    """Return the SVG charts by caption. A short year is annualized, as the ranges are."""

    def draw(title: str, quantity: str, columns: dict[str, str]) -> Markup:
        history = profile.history[-_CHART_YEAR_COUNT:]
        series = {
            label: {row["year"]: row[name] for row in history} for label, name in columns.items()
        }
        ranges = [
            ForecastRange(
                row["forecast_year"], *(row[f"{quantity}_p{level}"] for level in (10, 50, 90))
            )
            for row in profile.forecasts
            if row[f"{quantity}_p50"] is not None
        ]
        return draw_fan_chart(
            f"{title} by fiscal year", series, ranges, profile.organization["current_fiscal_year"]
        )

    charts = {
        "Revenue and expenses": (
            "revenue",
            {"Revenue": "annual_revenue", "Expenses": "annual_expenses"},
        ),
        "Net assets": ("gap", {"Net assets": "gap"}),
    }
    return {title: draw(title, *arguments) for title, arguments in charts.items()}
