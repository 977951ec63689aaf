"""Formats values for display, in HTML and in the terminal."""

from typing import Any

import pandas as pd

from pulse990.schemas.columns import SCORES, SHARE

MISSING = "–"
OUTLOOK_WORDS = {
    "healthy": "no deficit expected",
    "watch": "a deficit, without distress",
    "distressed": "distress",
}


def format_text(value: Any) -> str:
    return "" if pd.isna(value) else " ".join(str(value).split())


def format_name(name: Any) -> str:
    return format_text(name) or "Name unknown"


def format_number(value: Any) -> str:
    return MISSING if pd.isna(value) else f"{value:,.0f}"


def format_ein(digits: str) -> str:
    return f"{digits[:2]}-{digits[2:]}"


def format_dollars(amount: Any) -> str:
    if pd.isna(amount):
        return MISSING
    sign, magnitude = "−" if amount < 0 else "", float(f"{abs(amount):.3g}")
    for unit, scale in (("T", 1e12), ("B", 1e9), ("M", 1e6), ("K", 1e3)):
        if magnitude >= scale:
            return f"{sign}${magnitude / scale:g}{unit}"
    return f"{sign}${magnitude:.0f}"


def format_percent(share: Any) -> str:
    return MISSING if pd.isna(share) else f"{share:z,.0%}".replace("-", "−")


def format_probability(share: Any) -> str:
    """Format a probability, never as 0% or 100%."""
    if pd.isna(share):
        return MISSING
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else format_percent(share)


def format_ratio(value: Any, name: str) -> str:
    if SCORES[name].number_format == SHARE:
        return format_percent(value)
    return MISSING if pd.isna(value) else f"{value:z,.1f}".replace("-", "−")


def format_outlook(score: Any) -> str:
    """Format the risk level and the outlook."""
    if pd.isna(score.outlook):
        return f"{format_probability(score.p_deficit)} chance of a deficit"
    return f"Risk level: {score.risk_level}. Outlook: {score.outlook}"
