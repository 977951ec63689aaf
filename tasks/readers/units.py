"""Finds the unit that a table states for its amounts, such as "in thousands"."""

import re
from collections.abc import Iterable

from pulse990.schemas.errors import InputError

DOLLARS_PATTERN = re.compile(r"\$|usd|dollars", re.IGNORECASE)

_CURRENCY = r"(?:US ?\$|USD|\$)"
_WORD = r"(?:thousand|million|billion)s?\b"
_ZEROS = r"(?<!\d)(?<!\d,)['’]?000(?:,000)?(?:['’]?s)?(?![\d.])"
_OF_DOLLARS = rf" of (?:U\.?S\.? )?(?:dollars|{_CURRENCY})"
_UNIT = re.compile(
    rf"""
    \bin\ {_CURRENCY}?\ ?(?:{_WORD}|{_ZEROS}|1,?000['’]?s\b)(?:(?-x:{_OF_DOLLARS})|(?!\ of\b))
    | \b{_WORD}(?-x:{_OF_DOLLARS})
    | \b{_WORD}\ (?:USD|dollars)\b
    | (?:\bin\ )?{_CURRENCY}[\ ,]*(?:{_WORD}|{_ZEROS}|(?:k|mm|mn|m|bn)\b)
    | (?:^|\(|\bunits?\ ?[:=]\ ?)(?:{_WORD}|{_ZEROS})(?:\ omitted)?\ ?(?:\)|$)
    | (?<!\d)(?<!\d,)000['’]?s\b(?:\ omitted)?
    | \bx\ ?\$?1,?000(?:,?000)?\b
    """.replace("US ?", r"US\ ?"),
    re.IGNORECASE | re.VERBOSE,
)
# In a heading, a trailing word is a unit by itself: "revenue_k", "Revenue (M)".
_HEADING_SUFFIX = re.compile(rf"(?:^|[ (])(?:{_WORD}|000|k|mm|m)\)?$", re.IGNORECASE)
_SCALES = {
    r"billion|bn\b": 10**9,
    r"million|000,?000|(?<![a-z])m[mn]?\b": 10**6,
    r"thousand|000|k\b": 10**3,
}
_EIN_DIGITS = re.compile(r"\d{7}")


def split_heading_unit(heading: str) -> tuple[str, int | None]:
    """Return `heading` without its unit, and the unit's scale if it states one."""
    text = heading.replace("_", " ").strip()
    if match := _UNIT.search(text) or _HEADING_SUFFIX.search(text):
        return text[: match.start()] + text[match.end() :], _get_scale(match[0])
    return heading, None


def parse_unit_cell(text: str) -> int | None:
    """Return the scale of a cell that holds only a unit, such as `$` or `($000)`."""
    label, scale = split_heading_unit(text)
    if has_label(DOLLARS_PATTERN.sub("", label)):
        return None
    return scale or (1 if DOLLARS_PATTERN.search(text) else None)


def has_label(heading: str) -> bool:
    """Return whether `heading` says more than a unit."""
    return bool(re.sub(r"(?i)all|amounts|figures|dollars|\W", "", split_heading_unit(heading)[0]))


def select_notes(rows: Iterable[Iterable[str]]) -> list[str]:
    """Return the cells of the body rows that hold no EIN, such as a footnote."""
    return [
        cell
        for row in map(list, rows)
        if not any(_EIN_DIGITS.search(cell) for cell in row)
        for cell in row
    ]


def find_stated_scale(table: str, notes: Iterable[str]) -> int | None:
    """Return the scale that `notes` state, and raise if they state several."""
    phrases = {
        _get_scale(match[0]): match[0]
        for note in notes
        for match in _UNIT.finditer(" ".join(note.split()))
    }
    if len(phrases) > 1:
        raise InputError(
            f"Cannot read {table}: it states several units "
            f"({', '.join(map(repr, phrases.values()))}). Write all amounts in one unit."
        )
    return next(iter(phrases), None)


def _get_scale(phrase: str) -> int:
    return next(scale for pattern, scale in _SCALES.items() if re.search(pattern, phrase.lower()))
