"""Reads the EINs out of a spreadsheet of grantees."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import log
from pulse990.tasks.readers.cells import PARSERS, LocaleFormat
from pulse990.tasks.readers.grid import Sheet
from pulse990.tasks.readers.layout import HeaderMatcher, HeaderNotFoundError, Layout
from pulse990.tasks.readers.sheets import read_sheets
from pulse990.tasks.readers.table import get_field_text

EIN_HEADING_PATTERN = re.compile(
    r"(\w+[ _]){0,2}(f?ein[s2]?|tin|(tax(payer)?|fed(eral|\.)?|irs|employer)[ _]?id\w*)"
    r"[\W_]*(number|no)?\W*",
    re.IGNORECASE,
)
FORMATTED_EIN_PATTERN = re.compile(r"(EIN-)?\d\d?[-\u2010-\u2015\s]\d{7}")
_UNFORMATTED_EIN = re.compile(r"\d{8,9}(\.0)?")
_TOTAL_LABEL = re.compile(r"(grand |sub-?)?totals?\b.*", re.IGNORECASE)


class _EinHeaderMatcher(HeaderMatcher):
    """Matches a column headed EIN or similar, or a column of EINs without a heading."""

    accepts_statements = False

    def is_header(self, cells: Sequence[str]) -> bool:
        return bool(_find_ein_columns(cells))

    def create_header_error(self, table: str) -> InputError:
        return HeaderNotFoundError(f"Cannot find the EINs in {table}. Head their column EIN.")

    def recognize(
        self,
        table: str,
        header: Sequence[str],
        title_rows: Sequence[Sequence[str]] = (),
        requires_filings: bool = False,
    ) -> Layout:
        index, *other_indices = _find_ein_columns(header)
        if other_indices:
            raise InputError(f"More than one column of {table} may hold the EINs. Keep one.")
        first_cell = header[index].strip()
        if not EIN_HEADING_PATTERN.fullmatch(first_cell):
            rows_above = {n: row for n, row in enumerate(title_rows, start=1) if any(row)}
            # Under an unknown heading, or beside other numbers, plain digits may be an amount.
            has_other_numbers = sum(bool(re.search(r"\d{4}", cell)) for cell in header) > 1
            has_heading = any(sum(map(bool, row)) > 1 for row in rows_above.values())
            if not FORMATTED_EIN_PATTERN.fullmatch(first_cell) and (
                has_heading or has_other_numbers
            ):
                raise self.create_header_error(table)
            for row_number, row in rows_above.items():
                _log_skipped_row(table, row_number, row)
        # Every column is read, to tell an empty row from one without an EIN.
        return Layout("list", {"ein": [index]}, tuple(header), reads_all_columns=True)


def _find_ein_columns(cells: Sequence[str]) -> list[int]:
    for pattern in (EIN_HEADING_PATTERN, FORMATTED_EIN_PATTERN, _UNFORMATTED_EIN):
        if indices := [i for i, cell in enumerate(cells) if pattern.fullmatch(cell.strip())]:
            return indices
    return []


def read_eins(path: Path) -> list[str]:
    """Return every EIN. A row without one is logged, and a malformed EIN is an error."""
    sheets = read_sheets(path, str(path), _EinHeaderMatcher())
    eins = [ein for sheet in sheets if isinstance(sheet, Sheet) for ein in _read_ein_column(sheet)]
    if not eins:
        raise InputError(f"{path} lists no EIN.")
    return eins


def _read_ein_column(sheet: Sheet) -> Iterator[str]:
    for row_number, reason in sheet.malformed_rows.items():
        raise InputError(f"{sheet.source}, row {row_number} {reason}.")
    # Without a heading, the row that was taken for the header holds the first EIN.
    heading = sheet.layout.header[sheet.layout.columns["ein"][0]].strip()
    first_cell = pa.array(
        [None if EIN_HEADING_PATTERN.fullmatch(heading) else heading], pa.string()
    )
    cells = pa.concat_arrays([first_cell, get_field_text(sheet, "ein")])
    first_ein, *eins = PARSERS["ein"][0](cells, LocaleFormat()).to_pylist()
    if first_ein:
        yield first_ein
    for index, (row_number, ein) in enumerate(zip(sheet.row_numbers, eins, strict=True)):
        if not ein or _TOTAL_LABEL.fullmatch(ein):
            row = [column[index].as_py() or "" for column in sheet.cells.values()]
            _log_skipped_row(sheet.source, row_number, row)
        elif re.fullmatch(r"[0-9]{9}", ein):
            yield ein
        else:
            raise InputError(f"{sheet.source}, row {row_number}: {ein!r} is not an EIN.")


def _log_skipped_row(source: str, row_number: int, row: Sequence[str]) -> None:
    if text := ", ".join(filter(None, map(str.strip, row))):
        log.warning("Skipped row %d of %s, which has no EIN: %r", row_number, source, text[:80])
