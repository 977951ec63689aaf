"""Infers a table's decimal separator and date order from all of its cells."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.directory import ALL_FIELDS
from pulse990.schemas.errors import InputError
from pulse990.tasks.readers.cells import LocaleFormat, is_plain_digits


class _AmbiguityPatterns(NamedTuple):
    """Patterns of cells that fit only the US format, only the other format, or both."""

    us_pattern: str
    non_us_pattern: str
    ambiguous_pattern: str
    remedy: str


_END = r"[^\d.,]*$"
_DECIMAL_COMMA = _AmbiguityPatterns(
    # Money never has three decimals, so 1,234 is the US format; 1.234 may be a rounding error.
    us_pattern=rf"\.(\d{{1,2}}|\d{{4,}}){_END}|\d{{4}}\.\d|^[^\d.,]*\d{{1,3}},\d{{3}}(\D|$)",
    non_us_pattern=rf"^[^,]*,(\d{{1,2}}|\d{{4,}}){_END}|\.\d{{3}}[.,]\d",
    ambiguous_pattern=rf"^[^\d.,]*[1-9]\d{{0,2}}\.\d{{3}}{_END}",
    remedy="Save the amounts without thousands separators.",
)
_DAY = r"(1[3-9]|[23]\d)"
_DAY_FIRST = _AmbiguityPatterns(
    us_pattern=rf"^\d\d?[/.-]{_DAY}[/.-]",
    non_us_pattern=rf"^{_DAY}[/.-]\d\d?[/.-]",
    ambiguous_pattern=r"^\d\d?[/.-]\d\d?[/.-]\d",
    remedy="Write the dates as YYYY-MM-DD.",
)


def infer_locale_format(
    table: str, cells: dict[str, pa.Array], row_numbers: pa.Array
) -> LocaleFormat:
    def is_non_us_format(patterns: _AmbiguityPatterns, kinds: Iterable[str]) -> bool:
        columns = {
            name: column
            for name, column in cells.items()
            if ALL_FIELDS[name].kind in kinds and not is_plain_digits(column)
        }

        def count_matches(pattern: str) -> tuple[int, str]:
            count, example = 0, ""
            for name, column in columns.items():
                row_indices = pc.indices_nonzero(pc.match_substring_regex(column, pattern))
                count += len(row_indices)
                if len(row_indices) and not example:
                    row_index = row_indices[0].as_py()
                    example = (
                        f"{name} {column[row_index].as_py()!r} in row {row_numbers[row_index]}"
                    )
            return count, example

        (us_count, _), (non_us_count, _) = (
            count_matches(patterns.us_pattern),
            count_matches(patterns.non_us_pattern),
        )
        if us_count == non_us_count and (example := count_matches(patterns.ambiguous_pattern)[1]):
            raise InputError(
                f"Cannot read {table}: {example} can be read two ways. {patterns.remedy}"
            )
        # Cells in the minority format are errors, and reject only their own rows.
        return non_us_count > us_count

    return LocaleFormat(
        decimal_comma=is_non_us_format(_DECIMAL_COMMA, ("money", "count")),
        day_first=is_non_us_format(_DAY_FIRST, ("date", "timestamp")),
    )
