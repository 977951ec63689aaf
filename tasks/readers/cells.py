"""Parses text cells into typed columns, for XML and tables.

Each parser first tries an Arrow cast, and falls back to the formats of people and spreadsheets.
A cell that cannot be parsed becomes null, and `parse_cells` reports it.
"""

import calendar
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as date_parser

from pulse990.schemas.field import MAX_AMOUNT, Kind
from pulse990.schemas.states import STATE_CODES
from pulse990.schemas.tables import ARROW_TYPES


@dataclass(frozen=True)
class LocaleFormat:
    """One file's conventions for ambiguous numbers and dates."""

    decimal_comma: bool = False
    day_first: bool = False
    # Dollars per unit of an amount, for the whole column or per row.
    scale: int | pa.Array = 1


Parser = Callable[[pa.Array, LocaleFormat], pa.Array]

_FLAGS = {
    **dict.fromkeys(["X", "1", "1.0", "TRUE", "T", "Y", "YES"], True),
    **dict.fromkeys(["0", "0.0", "FALSE", "F", "N", "NO"], False),
}
# ProPublica numbers the forms; the IRS's older indexes add an O for a non-501(c)(3).
_FORM_NAMES = {
    **dict.fromkeys(["0", "990O", "PC"], "990"),
    **dict.fromkeys(["1", "990EO", "EZ"], "990EZ"),
    **dict.fromkeys(["2", "990PR", "PF"], "990PF"),
    **{form: form for form in ("990", "990EZ", "990PF", "990T", "990N")},
}
_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_YEAR_LABEL = re.compile(
    r"(FYE?|CY|fiscal(?: year)?)?[\s'’-]*(\d{4}|\d\d)(?:\.0+|\s?[-\u2010-\u2015/]\s?(\d{4}|\d\d))?",
    re.IGNORECASE,
)
_SAMPLE_SIZE = 64
# With thousands points, or in scientific notation that kept every digit.
_EIN_AS_NUMBER = (
    r"(?i)^(\d{1,3})\.(\d{3})\.(\d{3})$|^(\d)[.,](\d{8})e\+?0?8$|^(\d)[.,](\d{7})e\+?0?7$"
)
_NUMBER = r"^[+-]?((\d+|\d{1,3}(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$"


def keep_where(condition: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(condition, values, pa.scalar(None, values.type))


def is_plain_digits(cells: pa.Array) -> bool:
    """Return whether every non-null cell is digits with an optional minus sign."""
    if pa.types.is_integer(cells.type):
        return True
    # A sample is tested first, which avoids the full scan of a text column.
    for part in (cells[:_SAMPLE_SIZE], cells):
        others = part.filter(pc.invert(pc.ascii_is_decimal(part)))
        if len(others) and pc.match_substring_regex(others, r"^-\d+$").false_count:
            return False
    return True


def try_cast(cells: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    """Return `cells` as `arrow_type`, or None if any of them is in another format."""
    try:
        # A sample is cast first, because a failing cast raises only after the last cell.
        pc.cast(cells[:_SAMPLE_SIZE], arrow_type)
        return pc.cast(cells, arrow_type)
    except pa.ArrowInvalid:
        return None


def _keep_matching(cells: pa.Array, pattern: str) -> pa.Array:
    return keep_where(pc.match_substring_regex(cells, pattern), cells)


def _map_values(cells: pa.Array, mapping: dict[str, str]) -> pa.Array:
    return pc.take(pa.array(mapping.values()), pc.index_in(cells, pa.array(mapping)))


def _parse_text(cells: pa.Array, _: LocaleFormat) -> pa.Array:
    return cells


def _parse_ein(cells: pa.Array, _: LocaleFormat) -> pa.Array:
    """Restore the leading zeros that a spreadsheet dropped. Invalid text is left for validation."""
    if pc.all(pc.and_(pc.equal(pc.binary_length(cells), 9), pc.ascii_is_decimal(cells))).as_py():
        return cells
    digits = pc.replace_substring_regex(cells, _EIN_AS_NUMBER, r"\1\2\3\4\5\6\7")
    digits = pc.replace_substring_regex(digits, r"(?i)^EIN:?|\.0+$|[\pZ\p{Pd}',]", "")
    # A real EIN has at most two leading zeros, so a shorter outlier is a typing error.
    median_length = pc.approximate_median(pc.binary_length(digits)).as_py() or 0
    min_length = 7 if median_length >= 7 else 1
    return pc.coalesce(
        pc.utf8_lpad(_keep_matching(digits, rf"^\d{{{min_length},9}}$"), 9, "0"), cells
    )


def _parse_zip(cells: pa.Array, _: LocaleFormat) -> pa.Array:
    digits = _keep_matching(
        pc.replace_substring_regex(cells, r"(\.0+|[- ]\d{0,4})$", ""), r"^\d{3,12}$"
    )
    has_plus_four = pc.greater(pc.binary_length(digits), 5)
    padded = pc.if_else(has_plus_four, pc.utf8_lpad(digits, 9, "0"), pc.utf8_lpad(digits, 5, "0"))
    return pc.utf8_slice_codeunits(padded, 0, 5)


def _parse_state(cells: pa.Array, _: LocaleFormat) -> pa.Array:
    upper = pc.utf8_upper(pc.replace_substring(cells, ".", ""))
    return pc.coalesce(_map_values(upper, STATE_CODES), upper)


def _parse_form(cells: pa.Array, _: LocaleFormat) -> pa.Array:
    stripped = pc.replace_substring_regex(pc.ascii_upper(cells), r"\.0+$|FORM|[^0-9A-Z]", "")
    return _map_values(stripped, _FORM_NAMES)


def _parse_flag(cells: pa.Array, _: LocaleFormat) -> pa.Array:
    return map_distinct(cells, lambda text: _FLAGS.get(text.upper()), pa.bool_())


def _parse_number(cells: pa.Array, locale_format: LocaleFormat) -> pa.Array:
    """`cells` are text, or integers that were cast from it."""
    numbers = None
    if isinstance(locale_format.scale, int) and locale_format.scale == 1:
        numbers = try_cast(cells, pa.int64())
    if numbers is None:
        text = pc.cast(cells, pa.string())
        scaled = pc.multiply(_parse_formatted_number(text, locale_format), locale_format.scale)
        numbers = pc.round(scaled, round_mode="half_towards_infinity")
    extremes = pc.min_max(numbers).as_py()
    if max(-(extremes["min"] or 0), extremes["max"] or 0) > MAX_AMOUNT:
        is_in_range = pc.and_(
            pc.less_equal(numbers, MAX_AMOUNT), pc.greater_equal(numbers, -MAX_AMOUNT)
        )
        numbers = keep_where(is_in_range, numbers)
    return pc.cast(numbers, pa.int64())


def _parse_formatted_number(cells: pa.Array, locale_format: LocaleFormat) -> pa.Array:
    stripped = pc.replace_substring_regex(cells, r"US\$|USD|[$'’\pZ]", "")
    stripped = pc.replace_substring_regex(stripped, r"[\p{Pd}−]", "-")
    # Accountants write a negative as (500) or 500-, and zero as a dash.
    stripped = pc.replace_substring_regex(stripped, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    stripped = pc.if_else(pc.equal(stripped, "-"), "0", stripped)
    if locale_format.decimal_comma:
        for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
            stripped = pc.replace_substring(stripped, old, new)
    return pc.cast(pc.replace_substring(_keep_matching(stripped, _NUMBER), ",", ""), pa.float64())


def _parse_count(cells: pa.Array, locale_format: LocaleFormat) -> pa.Array:
    if pc.all(pc.ascii_is_decimal(cells)).as_py():
        return _parse_number(cells, locale_format)
    stripped = pc.replace_substring_regex(cells, r"(?i)^501 ?\(?c\)? ?\(?(\d+)\)?$", r"\1")
    stripped = pc.replace_substring_regex(
        stripped, r"(?i)\b ?(FTEs?|staff|employees?|volunteers?)$", ""
    )
    return _parse_number(stripped, locale_format)


def map_distinct(
    cells: pa.Array, convert: Callable[[str], object], arrow_type: pa.DataType
) -> pa.Array:
    """Apply `convert` to a column, once per distinct non-null cell."""
    encoded = cells.dictionary_encode()
    return pa.array(map(convert, encoded.dictionary.to_pylist()), arrow_type).take(encoded.indices)


def expand_year(digits: str) -> int:
    """Return a two-digit year in the range 1980 to 2079, and a four-digit year unchanged."""
    return int(digits) if len(digits) == 4 else 1980 + (int(digits) - 80) % 100


def parse_year_label(text: str) -> int | None:
    """Return the ending year of a label such as 2021, FY21 or 1999-2000."""
    if not (match := _YEAR_LABEL.fullmatch(text.strip())):
        return None
    prefix, first, last = match.groups()
    if not last:
        return expand_year(first) if prefix or len(first) == 4 else None
    end_year = expand_year(first) + 1
    return end_year if str(end_year).endswith(last) else None


def _parse_year(cells: pa.Array, locale_format: LocaleFormat) -> pa.Array:
    def parse_year(text: str) -> int | None:
        if year := parse_year_label(text):
            return year
        if _YEAR_LABEL.fullmatch(text) or text.isdigit():
            return None
        parsed = parse_datetime(text, locale_format)
        return parsed.year if parsed else None

    years = try_cast(cells, pa.int64())
    return map_distinct(cells, parse_year, pa.int64()) if years is None else years


def _parse_leading_year(cells: pa.Array, _: LocaleFormat) -> pa.Array:
    """Read the year of 1987, 198706 or 1987-06-01. The IRS writes 000000 for unknown."""
    return pc.cast(
        pc.utf8_slice_codeunits(_keep_matching(cells, r"^(1[89]|20)\d\d"), 0, 4), pa.int64()
    )


def _create_datetime_parser(kind: Kind) -> Parser:
    def parse_cell(text: str, locale_format: LocaleFormat) -> date | None:
        parsed = parse_datetime(text, locale_format)
        return parsed.date() if parsed and kind == "date" else parsed

    def parse(cells: pa.Array, locale_format: LocaleFormat) -> pa.Array:
        # A timestamp without a zone is taken as UTC.
        naive_types = [pa.timestamp("us")] if kind == "timestamp" else []
        for arrow_type in (ARROW_TYPES[kind], *naive_types):
            if (values := try_cast(cells, arrow_type)) is not None:
                return values.cast(ARROW_TYPES[kind])
        return map_distinct(cells, lambda text: parse_cell(text, locale_format), ARROW_TYPES[kind])

    return parse


def parse_datetime(text: str, locale_format: LocaleFormat) -> datetime | None:
    try:
        if match := re.fullmatch(r"(\d{4})[-/]?(\d\d)(\.0+)?", text):
            year, month = int(match[1]), int(match[2])
            return datetime(year, month, calendar.monthrange(year, month)[1], tzinfo=UTC)
        if re.fullmatch(r"\d{5}(\.0+)?", text):
            return _EXCEL_EPOCH + timedelta(float(text))
        day_first = locale_format.day_first and not text[:4].isdigit()
        # dateutil fills missing parts from `default`, so two defaults reveal a partial date.
        first, second = (
            date_parser.parse(text, default=datetime(year, month, 31), dayfirst=day_first)
            for year, month in ((2000, 1), (2001, 3))
        )
    except ValueError, OverflowError:
        return None
    return first.replace(tzinfo=first.tzinfo or UTC) if first == second else None


# Each kind's parser and expected format. With None, an invalid cell is nulled and its row is kept.
PARSERS: dict[Kind, tuple[Parser, str | None]] = {
    "text": (_parse_text, None),
    "ein": (_parse_ein, None),
    "zip": (_parse_zip, None),
    "state": (_parse_state, None),
    "form": (_parse_form, "a form that pulse990 knows"),
    "flag": (_parse_flag, "yes or no"),
    "date": (_create_datetime_parser("date"), "a date"),
    "timestamp": (_create_datetime_parser("timestamp"), "a date and time"),
    "year": (_parse_year, "a year"),
    "leading_year": (_parse_leading_year, None),
    "count": (_parse_count, "a number"),
    "money": (_parse_number, "an amount in dollars"),
}
