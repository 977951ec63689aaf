"""Resolves the end of each row's fiscal period from a table's year and period-end columns."""

import calendar
import re

import pyarrow as pa
import pyarrow.compute as pc

from pulse990.tasks.readers.cells import (
    PARSERS,
    LocaleFormat,
    expand_year,
    keep_where,
    map_distinct,
    parse_year_label,
)

_MONTH_NAMES = [
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
]
_YEAR_MONTH = re.compile(r"\d{4}[-/](0[1-9]|1[0-2])")
# NCCS Core before 1997.
_SHORT_YEAR_MONTH = re.compile(r"[89]\d(0[1-9]|1[0-2])")
_MONTH_AND_NUMBER = re.compile(r"([a-z]+|\d\d?)(?:[\s/.'-]+([a-z]+|\d\d?)(?:st|th)?)?\.?")
_LEAP_YEAR = 2000


def resolve_period_cells(cells: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Rewrite `period_end` cells that hold only a year, only a month, or a two-digit year."""
    if "period_end" not in cells:
        return cells
    text = map_distinct(cells["period_end"], _expand_short_year, pa.string())
    stated_years = map_distinct(text, _parse_bare_year, pa.int64())
    months = map_distinct(text, _parse_bare_month, pa.int64())
    if not stated_years.is_valid().true_count and not months.is_valid().true_count:
        return cells | {"period_end": text}

    year_text = cells.get("year", pa.nulls(len(text), pa.string()))
    year_text = pc.coalesce(pc.cast(stated_years, pa.string()), year_text)
    years = PARSERS["year"][0](year_text, LocaleFormat())
    if "tax_year" in cells:
        # A twelve-month period ends in its starting year only if it ends in December.
        offset = pc.cast(pc.not_equal(months, 12), pa.int64())
        years = pc.coalesce(
            years, pc.add(PARSERS["year"][0](cells["tax_year"], LocaleFormat()), offset)
        )
    year_month = pc.cast(pc.add(pc.multiply(years, 100), months), pa.string())
    period_end = pc.coalesce(year_month, keep_where(stated_years.is_null(), text))
    return cells | {"year": year_text, "period_end": period_end}


def find_year_conflicts(columns: dict[str, pa.Array]) -> dict[int, str]:
    """Return the rejection reason, by row index, where `year` and `period_end` disagree.

    A difference of one year is a label by the starting year. A spreadsheet causes larger ones,
    by completing "June 30" with the current year.
    """
    if not {"year", "period_end"} <= columns.keys():
        return {}
    year, period_end = columns["year"], columns["period_end"]
    is_conflict = pc.greater(pc.abs(pc.subtract(pc.year(period_end), year)), 1)
    return {
        index: f"year is {year[index]}, but period_end is {period_end[index]}"
        for index in pc.indices_nonzero(is_conflict).to_pylist()
    }


def _expand_short_year(text: str) -> str:
    """Return 9406 and Jun-94 as 199406, and any other text unchanged."""
    if _SHORT_YEAR_MONTH.fullmatch(text):
        return f"19{text}"
    match = re.fullmatch(r"([a-z]+)[-' ]+(\d\d)", text.lower())
    if match and (month := _parse_month(match[1])) and not _is_last_day(month, match[2]):
        return f"{expand_year(match[2])}{month:02}"
    return text


def _parse_bare_year(text: str) -> int | None:
    is_date = _YEAR_MONTH.fullmatch(text) or re.fullmatch(r"\d{5,}(\.0+)?|\d\d/\d\d", text)
    return None if is_date else parse_year_label(text)


def _parse_bare_month(text: str) -> int | None:
    """Return the month of "June", "6", "June 30", "06/30" or "30 June"."""
    if not (match := _MONTH_AND_NUMBER.fullmatch(text.lower())):
        return None
    if not match[2]:
        return _parse_month(match[1])
    for month_text, day_text in (match.groups(), match.groups()[::-1]):
        if (month := _parse_month(month_text)) and _is_last_day(month, day_text):
            return month
    return None


def _parse_month(text: str) -> int | None:
    for month, name in enumerate(_MONTH_NAMES, start=1):
        if text.lstrip("0") == str(month) or (len(text) >= 3 and name.startswith(text)):
            return month
    return None


def _is_last_day(month: int, day_text: str) -> bool:
    last_days = {calendar.monthrange(year, month)[1] for year in (_LEAP_YEAR, _LEAP_YEAR + 1)}
    return day_text.isdigit() and int(day_text) in last_days
