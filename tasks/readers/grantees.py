"""Reads a funder's table of grantees whole: every row and column, with the cells' own types."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pulse990.schemas.errors import InputError, suggest_closest
from pulse990.tasks.execution.progress import log
from pulse990.tasks.readers.delimited import convert_to_utf8
from pulse990.tasks.readers.ein_list import EIN_HEADING_PATTERN, FORMATTED_EIN_PATTERN
from pulse990.tasks.readers.file_types import EXCEL_SUFFIXES, get_suffix
from pulse990.tasks.readers.grid import format_cell
from pulse990.tasks.readers.layout import HEADER_SEARCH_ROW_COUNT
from pulse990.tasks.readers.sheets import require_valid_size
from pulse990.tasks.readers.units import parse_unit_cell, select_notes

ROLES = ("ein", "name", "grant")

_GRANTEE = "grantee|organi[sz]ation|org|recipient|non-?profit|applicant|agency|charity|payee"
# For each role that can be recognized, its headings, best first.
_HEADING_PATTERNS = {
    "ein": [re.compile("(?i)ein"), EIN_HEADING_PATTERN],
    "name": [
        re.compile(rf"(?i)({_GRANTEE})([ _]legal)?([ _]?name)?|name of ({_GRANTEE})"),
        re.compile("(?i)(legal[ _])?name"),
    ],
}

type Grid = list[list[Any]]


@dataclass(frozen=True)
class GranteeTable:
    # Distinct and non-empty.
    headings: list[str]
    # Without empty rows. An empty cell is None.
    rows: Grid
    row_numbers: list[int]
    # The column index of each of `ROLES` that the table has.
    column_indices: dict[str, int]
    # Titles, footnotes and the grant's cell in a row of units, which may state its unit.
    notes: list[str]

    def get_cells(self, role: str) -> list[Any]:
        index = self.column_indices.get(role)
        return [None if index is None else row[index] for row in self.rows]


def read_grantee_table(path: Path, columns: Mapping[str, str]) -> GranteeTable:
    """`columns` maps any of `ROLES` to its heading. The first sheet that has them is read."""
    for role in columns.keys() - ROLES:
        raise InputError(
            f"A portfolio has no column role {role!r}.{suggest_closest(role, ROLES)} "
            f"--column takes {', '.join(ROLES)}."
        )
    grids = _read_grids(path)
    located = {
        name: location for name, grid in grids.items() if (location := _find_header(grid, columns))
    }
    if not located:
        for heading in columns.values():
            cells = [
                _get_text(c) for g in grids.values() for r in g[:HEADER_SEARCH_ROW_COUNT] for c in r
            ]
            if _normalize(heading) not in map(_normalize, cells):
                hint = suggest_closest(heading, cells)
                raise InputError(f"Cannot read {path}: no column is headed {heading!r}.{hint}")
        raise InputError(
            f"Cannot find the grantees in {path}: no column near its top is headed EIN or Name. "
            'Name them, as in --column ein="Tax number" or --column name="Partner".'
        )
    # A sheet with EINs goes before one with names only.
    name = min(located, key=lambda name: "ein" not in located[name][1])
    for other_name in located.keys() - {name}:
        log.warning("Only the sheet %r is read, and not %r.", name, other_name)
    return _build_table(path, grids[name], *located[name])


def _build_table(
    path: Path, grid: Grid, header_index: int, candidates: dict[str, list[int]]
) -> GranteeTable:
    header = list(map(_get_text, grid[header_index])) if header_index >= 0 else []
    for role, indices in candidates.items():
        if len(indices) > 1 and role != "name":
            headings = " and ".join(repr(header[index]) for index in indices)
            raise InputError(
                f"Cannot read {path}: the {role} may be in the columns {headings}. Give them "
                f"distinct headings, and name one with --column {role}=HEADING."
            )
    numbered_rows = {
        row_number: row
        for row_number, row in enumerate(grid[header_index + 1 :], start=header_index + 2)
        if any(map(_get_text, row))
    }
    notes = [text for row in grid[: max(header_index, 0)] for text in map(_get_text, row) if text]
    notes += _pop_units_row(numbered_rows, candidates) + _find_footnotes(numbered_rows)
    if not numbered_rows:
        raise InputError(f"{path} has no row under its header.")
    for row_number, row in numbered_rows.items():
        if header and any(map(_get_text, row[len(header) :])):
            raise InputError(
                f"{path}, row {row_number} has {len(row)} cells where the header has "
                f"{len(header)}. Put quotation marks around a cell that contains the delimiter."
            )
    width = max(map(len, [header, *numbered_rows.values()]))
    header, *rows = (
        [*row, *[""] * (width - len(row))] for row in (header, *numbered_rows.values())
    )
    kept = [i for i in range(width) if header[i] or any(_get_text(row[i]) for row in rows)]
    return GranteeTable(
        list(_make_distinct([header[index] or f"Column {index + 1}" for index in kept])),
        [[None if row[index] == "" else row[index] for index in kept] for row in rows],
        list(numbered_rows),
        {role: kept.index(indices[0]) for role, indices in candidates.items()},
        notes,
    )


def _pop_units_row(rows: dict[int, list[Any]], candidates: dict[str, list[int]]) -> list[str]:
    """Remove a first row that has a unit and no grantee, and return its cell for the grant."""
    row_number = min(rows, default=0)
    cells = dict(enumerate(map(_get_text, rows.get(row_number, []))))
    by_role = {role: cells.get(indices[0], "") for role, indices in candidates.items()}
    if by_role.get("ein") or by_role.get("name") or not any(map(parse_unit_cell, cells.values())):
        return []
    del rows[row_number]
    return [by_role.get("grant", "")]


def _find_footnotes(rows: dict[int, list[Any]]) -> list[str]:
    """Return the last rows that have a single cell each."""
    texts = ([text for text in map(_get_text, row) if text] for row in reversed(rows.values()))
    footnotes: Iterator[list[str]] = takewhile(lambda cells: len(cells) == 1, texts)
    return select_notes(footnotes)


def _make_distinct(headings: Sequence[str]) -> Iterator[str]:
    used: set[str] = set()
    for heading in headings:
        distinct, count = heading, 1
        while distinct in used:
            distinct = f"{heading} ({(count := count + 1)})"
        used.add(distinct)
        yield distinct


def _find_header(grid: Grid, columns: Mapping[str, str]) -> tuple[int, dict[str, list[int]]] | None:
    """Return the header's row index (-1 without one), and the candidate columns of each role."""
    head = [list(map(_get_text, row)) for row in grid[:HEADER_SEARCH_ROW_COUNT]]
    headers = {
        index: roles
        for index, row in enumerate(head)
        if (roles := _match_roles(row, columns)).keys() >= columns.keys()
        and roles.keys() - {"grant"}
    }
    if headers:
        # A title such as "Grantee EINs" is alone in its row.
        index = min(headers, key=lambda i: (sum(map(bool, head[i])) < 2, "ein" not in headers[i]))
        return index, headers[index]
    first_row = next((row for row in head if any(row)), [])
    is_bare_list = sum(map(bool, first_row)) == 1
    indices = [
        index
        for index, text in enumerate(first_row)
        if FORMATTED_EIN_PATTERN.fullmatch(text)
        or (is_bare_list and re.fullmatch(r"\d{7,9}", text))
    ]
    return (-1, {"ein": indices}) if len(indices) == 1 and not columns else None


def _match_roles(row: Sequence[str], columns: Mapping[str, str]) -> dict[str, list[int]]:
    roles = {
        role: [index for index, text in enumerate(row) if _normalize(text) == _normalize(heading)]
        for role, heading in columns.items()
    }
    for role in _HEADING_PATTERNS.keys() - columns.keys():
        for pattern in _HEADING_PATTERNS[role]:
            roles[role] = roles.get(role) or [
                i for i, text in enumerate(row) if pattern.fullmatch(text)
            ]
    return {role: indices for role, indices in roles.items() if indices}


def _normalize(heading: str) -> str:
    return " ".join(heading.casefold().split())


def _get_text(cell: Any) -> str:
    return format_cell(cell).strip()


def _read_grids(path: Path) -> dict[str, Grid]:
    require_valid_size(str(path), path.stat().st_size)
    suffix = get_suffix(path.name)
    if suffix in EXCEL_SUFFIXES:
        return _read_workbook(path)
    if suffix != ".parquet":
        return {"": _read_delimited(path)}
    try:
        table = pq.read_table(pa.BufferReader(path.read_bytes()))
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return {"": [table.column_names, *map(list, rows)]}


def _read_workbook(path: Path) -> dict[str, Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    def convert_cell(cell: Any) -> Any:
        return (
            int(cell)
            if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
            else cell
        )

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        return {
            sheet.name: [
                list(map(convert_cell, row))
                for row in workbook.get_sheet_by_name(
                    sheet.name, load_merged_cells=False
                ).to_python(skip_empty_area=False)
            ]
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it as CSV.") from None


def _read_delimited(path: Path) -> Grid:
    text = convert_to_utf8(str(path), path.read_bytes()).decode()

    def create_reader(delimiter: str, strict: bool) -> Any:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def count_split_rows(delimiter: str) -> int:
        return sum(len(row) > 1 for row in create_reader(delimiter, strict=False))

    try:
        return list(create_reader(max("\t;,|", key=count_split_rows), strict=True))
    except csv.Error as error:
        raise InputError(f"Cannot read {path}: a quotation mark is misplaced ({error}).") from None
