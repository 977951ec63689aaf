"""Pivots a financial statement, with one column per year, into one row per year."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from pulse990.schemas.directory import ALL_FIELDS
from pulse990.schemas.errors import InputError
from pulse990.schemas.fields import TOTALS
from pulse990.tasks.execution.progress import log
from pulse990.tasks.readers.cells import LocaleFormat, parse_datetime, parse_year_label
from pulse990.tasks.readers.grid import Sheet, build_sheet
from pulse990.tasks.readers.layout import HeaderMatcher, IncompleteTableError, normalize_heading
from pulse990.tasks.readers.units import find_stated_scale, split_heading_unit

type Row = Sequence[str]

# A statement's totals must start within this many rows.
STATEMENT_SEARCH_ROW_COUNT = 300
PROJECTION = re.compile(
    r"\b(budget(s|ed)?|forecasts?|project(ed|ions?)|proposed|plan(ned)?|estimated?|ytd)\b",
    re.IGNORECASE,
)

_QUALIFIER = re.compile(
    r"\b(actuals?|(un)?audited|restated|totals?|for the|as (of|at)|(fiscal )?year end(ed|ing)?)\b"
    r"|[()*$]",
    re.IGNORECASE,
)
_YEAR_IN_HEADING = re.compile(r"(?:FY ?)?(?:19|20)\d\d(?:[-/]\d{2,4})?|FY ?\d\d", re.IGNORECASE)
_PERIOD_FIELDS = ("year", "tax_year", "period_end")
_LABEL_HEADINGS = {"line", "lineitem", "item", "metric", "measure", "account"}
_EIN_IN_TITLE = re.compile(
    r"(?<![\d-])\d\d[-\u2010-\u2015]\d{7}\b|(?i:\b(?:f?ein|tax id)\W*)(\d{9})\b"
)
_DOCUMENT_TITLE = re.compile(
    r"(?i)^(consolidated |audited )?(statements? of|balance sheet|(income|financial) (stat|summ)"
    r"|for the|(fiscal )?years? end|as of|profit (and|&) loss)"
)
_STARTING_YEAR = re.compile(r"(?i)\btax y(ea)?rs?\b(?! end)|\byears? (beginning|starting)\b")


@dataclass
class _Record:
    """One organization and year: the identifying cells, and the cells under each line label."""

    identity: dict[str, str]
    lines: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def read_statement(
    source: str,
    head: Sequence[Row],
    load_rows: Callable[[], Iterable[Row]],
    matcher: HeaderMatcher,
) -> Sheet | None:
    """Return the pivoted statement, or None if `head`, the table's first rows, is not one."""
    if not matcher.accepts_statements:
        return None
    if (label_index := _find_label_column(head, matcher)) is not None:
        return _StatementParser(source, matcher, label_index).parse(_pad_rows(load_rows()))
    for row_index, row in enumerate(head):
        lines = {matcher.find_field(label) for _, label, _ in _split_year_headings(row, matcher)}
        if len(lines & set(TOTALS)) > 1:
            return _pivot_year_headings(source, _pad_rows(load_rows()), row_index, matcher)
    return None


def _pad_rows(rows: Iterable[Row]) -> list[Row]:
    stripped = [[cell.strip() for cell in row] for row in rows]
    width = max(map(len, stripped))
    return [row + [""] * (width - len(row)) for row in stripped]


def _find_label_column(head: Sequence[Row], matcher: HeaderMatcher) -> int | None:
    """Return the index of the column that names the lines."""
    totals_by_column = defaultdict(set)
    for row in head:
        for index, cell in enumerate(row):
            if (name := matcher.find_field(cell)) in TOTALS:
                totals_by_column[index].add(name)
    if indices := [index for index, names in totals_by_column.items() if len(names) > 1]:
        return max(indices, key=lambda index: len(totals_by_column[index]))
    for row in head:
        for index, cell in enumerate(row):
            if normalize_heading(cell) in _LABEL_HEADINGS and _find_periods(row, index):
                return index
    return None


def _parse_period(heading: str) -> tuple[str, str] | None:
    """Return ("year", "2023") or ("period_end", "2023-06-30") for the heading of a year column."""
    text = PROJECTION.sub("", _QUALIFIER.sub("", split_heading_unit(heading)[0])).strip(" ,-\n")
    if year := parse_year_label(text):
        return ("year", str(year)) if 1980 <= year < 2080 else None
    if re.search(r"[a-zA-Z]{3}|\d([-/.])\d\d?\1\d", text):
        parsed = parse_datetime(re.sub(r"(?i)^FYE? ", "", text), LocaleFormat())
        return ("period_end", parsed.date().isoformat()) if parsed else None
    return None


def _find_periods(row: Row, label_index: int) -> dict[int, tuple[str, str]]:
    return {
        index: period
        for index, cell in enumerate(row)
        if index > label_index and cell and (period := _parse_period(cell))
    }


def _is_identifying(name: str) -> bool:
    """Return whether the field has the same value in every year of a statement."""
    return ALL_FIELDS[name].kind in ("ein", "text", "state", "zip", "form") or name == "subsection"


def _is_amount(cell: str) -> bool:
    return bool(re.fullmatch(r"[-−($\s]*\d[\d,. ]*(e-9)?\)?", cell))


class _StatementParser:
    """Reads a statement whose rows are lines. Its header may recur, once per section."""

    def __init__(self, source: str, matcher: HeaderMatcher, label_index: int) -> None:
        self._source, self._matcher, self._label_index = source, matcher, label_index
        self._periods: dict[int, tuple[str, str]] = {}
        self._skipped_indices: set[int] = set()
        self._identity_columns: dict[int, str] = {}
        self._identity: dict[str, str] = {}
        self._records: dict[tuple[str | None, str], _Record] = {}

    def parse(self, rows: list[Row]) -> Sheet:
        text_rows = []
        for row_index, row in enumerate(rows):
            name = self._matcher.find_field(row[self._label_index])
            if self._is_header(row, name):
                self._read_header(rows, row_index)
                text_rows.append(row)
            elif self._periods and name and name != "ein" and self._has_values(row):
                self._read_line(row, name)
            elif name == "ein" or not any(_is_amount(row[index]) for index in self._periods):
                text_rows.append(row)
        if not self._periods:
            if not any(_is_amount(cell) for row in rows for cell in row[self._label_index :]):
                if any(_find_periods(row, -1) for row in rows[:1]):
                    raise IncompleteTableError(
                        f"Cannot read {self._source} as a statement: its labels are to the right "
                        "of its years. Move them to the first column."
                    )
                raise self._matcher.create_header_error(self._source)
            raise IncompleteTableError(
                f"Cannot read {self._source} as a statement: no row above its lines has a year "
                "for each column. Head each column with the year in which its period ends."
            )
        notes = [cell for row in text_rows for cell in row if cell]
        self._require_ending_years(notes)
        has_ein_column = "ein" in self._identity_columns.values()
        identity = {} if has_ein_column else self._read_titles(text_rows)
        return _build_pivot(self._source, self._records.values(), identity, notes, self._matcher)

    def _has_values(self, row: Row) -> bool:
        return any(row[index] for index in self._periods)

    def _is_header(self, row: Row, name: str | None) -> bool:
        # A header's first cell may name its section, as in "Assets, 2023, 2022".
        if name and ALL_FIELDS[name].kind != "money" and name not in _PERIOD_FIELDS:
            return False
        periods = _find_periods(row, self._label_index)
        cells = enumerate(row[self._label_index + 1 :], self._label_index + 1)
        if not periods or any(_is_amount(cell) for i, cell in cells if i not in periods):
            return False
        # An amount can look like a year, so a later header must repeat a known one.
        years = {text[:4] for _, text in periods.values()}
        known_years = {text[:4] for _, text in self._periods.values()}
        if years >= known_years or (len(years) > 1 and years <= known_years):
            return True
        # Before the first line, what was taken for the header may have been a title.
        is_unambiguous = not any(_is_amount(row[index]) for index in periods)
        is_wider = len(periods) > len(self._periods)
        return (is_unambiguous or is_wider) and not self._records

    def _read_header(self, rows: list[Row], row_index: int) -> None:
        header = rows[row_index]
        self._periods = _find_periods(header, self._label_index)
        # "Budget" may stand in the heading, or in the row above or below it.
        adjacent_rows = rows[max(row_index - 1, 0) : row_index + 2]
        self._skipped_indices = {
            index
            for index in self._periods
            if any(PROJECTION.search(r[index]) for r in adjacent_rows)
        }
        for index in sorted(self._skipped_indices):
            log.warning(
                "Skipped column %d (%s) of %s: it is a projection",
                *(index + 1, header[index], self._source),
            )
        self._identity_columns = {
            index: name
            for index, cell in enumerate(header)
            if index != self._label_index
            and (name := self._matcher.find_field(cell))
            and _is_identifying(name)
        } or self._identity_columns

    def _read_line(self, row: Row, name: str) -> None:
        identity = {key: row[index] for index, key in self._identity_columns.items() if row[index]}
        # A merged cell has its value only in its first row.
        is_same = identity.get("ein") in (None, self._identity.get("ein"))
        self._identity = self._identity | identity if is_same else identity
        # On a statement, "Interest" is as often income as expense.
        if name == "interest" and normalize_heading(row[self._label_index]) == "interest":
            return
        for index, (period_field, period) in self._periods.items():
            if index not in self._skipped_indices and row[index]:
                key = (self._identity.get("ein"), period[:4])
                record = self._records.setdefault(key, _Record({}))
                record.identity |= self._identity | {period_field: period}
                record.lines[row[self._label_index]].add(row[index])

    def _require_ending_years(self, notes: Iterable[str]) -> None:
        has_dates = all(name == "period_end" for name, _ in self._periods.values())
        if not has_dates and (note := next(filter(_STARTING_YEAR.search, notes), None)):
            raise IncompleteTableError(
                f"Cannot read {self._source}: {note!r} labels its columns by the year in which the "
                "period begins. Head each column with the date on which its period ends."
            )

    def _read_titles(self, rows: Sequence[Row]) -> dict[str, str]:
        """Return the EIN, the name and other identifying fields from the rows of text."""
        identity: dict[str, str] = {}
        eins: set[str] = set()
        names: list[str] = []
        for row in rows:
            cells = [cell for cell in row if cell]
            eins |= {match[1] or match[0] for match in _EIN_IN_TITLE.finditer(" ".join(cells))}
            tokens = [token.strip() for cell in cells for token in cell.split(":", 1) if token]
            for label, value in pairwise(tokens):
                name = self._matcher.find_field(label)
                if name and _is_identifying(name) and not _parse_period(value):
                    identity.setdefault(name, value)
            if cells and not names and not cells[0].startswith("sep="):
                names = [self._parse_name(cells[0])]
        eins = {re.sub(r"\D", "", ein) for ein in eins} or {identity.get("ein", "")} - {""}
        if len(eins) != 1:
            raise IncompleteTableError(
                f"Cannot read {self._source} as a statement: it has {len(eins)} EINs in its titles "
                "and no EIN column. Add one title row such as 'EIN: 12-3456789', or a column EIN."
            )
        return {"name": names[0]} | identity | {"ein": eins.pop()}

    def _parse_name(self, title: str) -> str:
        """Return the organization's name in the first title, or "" if that is another title."""
        name = re.split(r"(?i)\W*\b(?:f?ein|tax id)\b|\W*\d\d-\d{7}", title)[0]
        is_label = ":" in name or normalize_heading(name) in _LABEL_HEADINGS
        if is_label or self._matcher.find_field(name) or _parse_period(name):
            return ""
        return "" if _DOCUMENT_TITLE.match(name) or find_stated_scale("", [name]) else name


def _split_year_headings(row: Row, matcher: HeaderMatcher) -> Iterator[tuple[int, str, int]]:
    """Yield the index, the line label and the year of each heading such as "Revenue 2021"."""
    for index, cell in enumerate(row):
        if (match := _YEAR_IN_HEADING.search(cell)) and (year := parse_year_label(match[0])):
            label = cell.replace(match[0], "").replace("()", "").strip()
            if matcher.find_field(label):
                yield index, label, year


def _pivot_year_headings(
    source: str, rows: list[Row], header_index: int, matcher: HeaderMatcher
) -> Sheet:
    """Pivot a table that has one row per organization, and one column per line and year."""
    header = rows[header_index]
    year_columns = list(_split_year_headings(header, matcher))
    identity_columns = {
        index: name
        for index, cell in enumerate(header)
        if (name := matcher.find_field(cell)) and _is_identifying(name)
    }
    notes = [cell for row in rows[:header_index] for cell in row]
    records: list[_Record] = []
    for row in rows[header_index + 1 :]:
        identity = {name: row[index] for index, name in identity_columns.items()}
        by_year: dict[int, _Record] = {}
        for index, label, year in year_columns:
            if row[index]:
                record = by_year.setdefault(year, _Record(identity | {"year": str(year)}))
                record.lines[label].add(row[index])
        records += by_year.values()
        if not by_year:
            notes += row
    return _build_pivot(source, records, {}, notes, matcher)


def _build_pivot(
    source: str,
    records: Iterable[_Record],
    shared_identity: dict[str, str],
    notes: list[str],
    matcher: HeaderMatcher,
) -> Sheet:
    """Return the records as a table. Its row numbers count the records, from 1."""
    labels: dict[str, str] = {}
    rows = []
    for record in records:
        row = {
            matcher.get_heading(name): value
            for name, value in (shared_identity | record.identity).items()
        }
        values_by_label = defaultdict[str, set[str]](set)
        for label, values in record.lines.items():
            values_by_label[labels.setdefault(normalize_heading(label), label)] |= values
        for label, values in values_by_label.items():
            if len(values) == 1:
                (row[label],) = values
            elif matcher.find_field(label) in TOTALS:
                raise InputError(
                    f"Cannot read {source}: {label!r} has several amounts for one year "
                    f"({', '.join(sorted(values))}). Keep one row and one column for it."
                )
        rows.append(row)
    header = list(dict.fromkeys(heading for row in rows for heading in row))
    layout = matcher.recognize(source, header, requires_filings=True)
    grid = ([row.get(heading, "") for heading in header] for row in rows)
    return build_sheet(source, layout, enumerate(grid, start=1), notes)
