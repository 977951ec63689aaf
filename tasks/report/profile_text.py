"""A profile's sentences and tables as text, for the terminal and for the HTML page."""

from collections.abc import Iterator
from datetime import date
from types import SimpleNamespace

from pulse990.schemas.columns import DISPLAYED_RATIOS, SCORES
from pulse990.schemas.groups import UNKNOWN
from pulse990.schemas.outcomes import OUTCOMES
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.report import formats
from pulse990.tasks.score.descriptions import BALANCE_MISMATCH_TAG
from pulse990.tasks.score.profile import Peers, Profile
from pulse990.tasks.score.records import Record

# The header first.
type TextTable = list[list[str]]

_PROBABILITY_LABELS = {f"p_{name}": outcome.label for name, outcome in OUTCOMES.items()}
_PROBABILITY_LABELS["p_stopped_filing"] = "Stopped filing"
_FOOTNOTES = {
    "reconstructed": ("*", "from the next return's prior-year columns"),
    "balance_mismatch": ("†", BALANCE_MISMATCH_TAG),
    "supplied": ("‡", "from the file that was scored, not from the lake"),
}


def format_location(organization: Record) -> str:
    return ", ".join(
        filter(None, (formats.format_text(organization[key]) for key in ("city", "state")))
    )


def format_heading(organization: Record) -> str:
    heading = (
        f"{formats.format_ein(organization['ein'])}  {formats.format_name(organization['name'])}"
    )
    return f"{heading} ({location})" if (location := format_location(organization)) else heading


def format_history_table(history: list[Record]) -> TextTable:
    header = ["Year", "Revenue", "Expenses", "Net assets"]
    header += [SCORES[name].heading for name in DISPLAYED_RATIOS]
    rows = [
        [
            str(row["year"]) + "".join(mark for key, (mark, _) in _FOOTNOTES.items() if row[key]),
            *(formats.format_dollars(row[name]) for name in ("revenue", "expenses", "gap")),
            *(formats.format_ratio(row[name], name) for name in DISPLAYED_RATIOS),
        ]
        for row in history
    ]
    return [header, *rows]


def list_history_footnotes(history: list[Record]) -> list[str]:
    return [
        f"{mark} {text}"
        for key, (mark, text) in _FOOTNOTES.items()
        if any(row[key] for row in history)
    ]


def format_outlook(organization: Record) -> str:
    return formats.format_outlook(SimpleNamespace(**organization))


def format_probabilities(organization: Record) -> str:
    return ", ".join(
        f"{label} {formats.format_probability(organization[name])}"
        for name, label in _PROBABILITY_LABELS.items()
        if organization[name] is not None
    )


def describe_runway(organization: Record) -> str:
    if (months := organization["runway_months"]) is None:
        return ""
    text = f"{formats.format_ratio(months, 'runway_months')} months at the latest cash deficit"
    if organization["runway_uses_gap"]:
        return f"{text}, counting all net assets: its spendable reserves are unknown"
    return text if months else f"{text}: it has no spendable reserves"


def list_context(organization: Record) -> list[str]:
    status = organization["status"]
    parts = [
        f"status {status}" if status not in ("active", None) else "",
        "already insolvent" if organization["already_insolvent"] else "",
        organization["kind"],
        *organization["tags"].split("; "),
    ]
    return list(filter(None, parts))


def format_forecast_table(profile: Profile) -> TextTable:
    """One row for each horizon. Columns that the model does not give are left out."""
    forecasts = profile.forecasts
    current_year = profile.organization["current_fiscal_year"]
    columns = {
        "Fiscal year": [
            f"{row['forecast_year']}{' (current)' * (row['forecast_year'] == current_year)}"
            for row in forecasts
        ]
    }
    for name in ("p_deficit", "p_distressed", "p_insolvent", "p_stopped_filing"):
        if any(row.get(name) is not None for row in forecasts):
            columns[_PROBABILITY_LABELS[name]] = [
                formats.format_probability(row[name]) for row in forecasts
            ]
    for name, label in {"revenue": "Revenue", "gap": "Net assets"}.items():
        if any(row[f"{name}_p50"] is not None for row in forecasts):
            columns[f"{label} (80% range)"] = [_format_range(row, name) for row in forecasts]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _format_range(forecast: Record, name: str) -> str:
    low, median, high = (
        formats.format_dollars(forecast[f"{name}_p{level}"]) for level in (10, 50, 90)
    )
    return median if median == formats.MISSING else f"{median} ({low} to {high})"


def describe_filing_age(profile: Profile) -> str:
    organization = profile.organization
    end, current_year = organization["period_end"], organization["current_fiscal_year"]
    age = format_count(organization["filing_age_months"], "month")
    text = f"The latest filing on record is for fiscal {organization['year']}"
    if organization["year"] >= current_year:
        return f"{text}."
    if end:
        text += f", which ended in {date.fromisoformat(end):%B %Y}, {age} ago."
    else:
        text += f", which ended at least {age} ago."
    forecast_years = [row["forecast_year"] for row in profile.forecasts]
    if forecast_years and max(forecast_years) < current_year:
        text += (
            f" The forecast ends with {max(forecast_years)}, and does not reach the current fiscal "
            f"year, {current_year}."
        )
    return text


def describe_peers(profile: Profile) -> Iterator[str]:
    assert profile.peers
    yield f"{profile.peers.group} ({profile.peers.count:,} in the group)."
    if profile.organization["sector"] == UNKNOWN and "fund" in profile.peers.group:
        yield "Its sector is unknown, so the revenue mix stands in."


def format_ratio_table(peers: Peers) -> TextTable:
    rows = [
        [
            SCORES[name].heading,
            formats.format_ratio(ratio["value"], name),
            formats.format_ratio(ratio["median"], name),
            formats.format_number(ratio["percentile"]),
        ]
        for name, ratio in peers.ratios.items()
    ]
    return [["Ratio", "Own", "Peer median", "Percentile"], *rows]


def format_nearest_table(peers: Peers) -> TextTable:
    rows = [
        [
            formats.format_name(peer["name"]),
            format_location(peer),
            formats.format_ein(peer["ein"]),
            formats.format_dollars(peer["annual_revenue"]),
        ]
        for peer in peers.nearest
    ]
    return [["Nearest peers", "Location", "EIN", "Revenue"], *rows]


def format_caution(profile: Profile) -> str:
    if profile.is_simulated:
        return "The model learnt from simulated filings."
    return "A screening aid, not a verdict."
