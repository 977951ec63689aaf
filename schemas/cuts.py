"""A funding cut: the revenue lines that can be cut, and by what percentage."""

import re
from collections.abc import Iterable

from pulse990.schemas.errors import InputError, suggest_closest

# Each line, and the line that includes it.
PARENT_LINES = {
    "revenue": None,
    "contributions": "revenue",
    "government_grants": "contributions",
    "program_revenue": "revenue",
    "investment_income": "revenue",
}


def parse_cuts(cuts: Iterable[tuple[str, str | float]]) -> dict[str, float]:
    """Return the percentage by line. `30`, `"30"` and `"30%"` are the same."""
    percentages: dict[str, float] = {}
    for name, value in cuts:
        line = re.sub(r"[\s-]+", "_", name.strip().lower())
        if line not in PARENT_LINES:
            raise InputError(
                f"There is no line {name!r} to cut.{suggest_closest(line, PARENT_LINES)} "
                f"The lines are: {', '.join(PARENT_LINES)}."
            )
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%?\s*", str(value), re.ASCII)
        if not match or float(match[1]) > 100:
            raise InputError(
                f"The cut of {line} is {value!r}. Give a percentage from 0 to 100, as in {line}=30."
            )
        if line in percentages:
            raise InputError(f"{line} is cut twice. Give one percentage for each line.")
        percentages[line] = float(match[1])
    if not any(percentages.values()):
        raise InputError("No line is cut. Give a percentage above 0, as in government_grants=30.")
    return percentages


def compute_incremental_rates(percentages: dict[str, float]) -> dict[str, float]:
    """Return the share of each line that is lost beyond the cuts of the lines that include it.

    Summed over the lines, every dollar is cut once, at the highest rate that applies to it.
    """

    def get_rate(line: str | None) -> float:
        return max(percentages.get(line, 0) / 100, get_rate(PARENT_LINES[line])) if line else 0

    rates = {line: get_rate(line) - get_rate(PARENT_LINES[line]) for line in percentages}
    return {line: rate for line, rate in rates.items() if rate > 0}


def format_cuts(percentages: dict[str, float]) -> str:
    return " and ".join(
        f"{percentage:g}% of {line.replace('_', ' ')}" for line, percentage in percentages.items()
    )
