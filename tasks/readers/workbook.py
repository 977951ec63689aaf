"""Reads the visible sheets of an Excel or OpenDocument workbook."""

import io
from collections.abc import Iterator
from itertools import chain, islice

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from pulse990.schemas.errors import InputError
from pulse990.tasks.readers.grid import Sheet, SkippedSheet, build_sheet, format_cell
from pulse990.tasks.readers.layout import (
    HEADER_SEARCH_ROW_COUNT,
    HeaderMatcher,
    HeaderNotFoundError,
    IncompleteTableError,
)
from pulse990.tasks.readers.statement import PROJECTION, STATEMENT_SEARCH_ROW_COUNT, read_statement
from pulse990.tasks.readers.units import find_stated_scale


def read_workbook(
    source: str, content: bytes, matcher: HeaderMatcher
) -> list[Sheet | SkippedSheet]:
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return _WorkbookReader(source, workbook, matcher).read_sheets()
    except CalamineError as error:
        raise InputError(f"Cannot read {source} as a workbook: {error}. Save it as CSV.") from None


class _WorkbookReader:
    def __init__(self, source: str, workbook: CalamineWorkbook, matcher: HeaderMatcher) -> None:
        self._source, self._workbook, self._matcher = source, workbook, matcher
        # The first rows of each visible sheet, as text.
        self._heads: dict[str, list[list[str]]] = {}

    def read_sheets(self) -> list[Sheet | SkippedSheet]:
        sheets: dict[str, Sheet] = {}
        errors: dict[str, HeaderNotFoundError] = {}
        skip_reasons = self._find_excluded_sheets()
        for title in self._list_titles():
            if title not in skip_reasons:
                try:
                    sheets[title] = self._read_sheet(title)
                except HeaderNotFoundError as error:
                    if any(map(any, self._heads[title])):
                        errors[title] = error
        if not any(sheet.layout.kind == "filings" for sheet in sheets.values()):
            if len(errors) > 1 and (statement := self._read_split_statement(list(errors))):
                sheets[""], errors = statement, {}
            elif incomplete := [e for e in errors.values() if isinstance(e, IncompleteTableError)]:
                raise incomplete[0]
        if not sheets:
            cause = next(iter(errors.values()), self._matcher.create_header_error(self._source))
            skipped = "".join(
                f" Skipped {title!r}: {reason}." for title, reason in skip_reasons.items()
            )
            raise HeaderNotFoundError(f"{cause}{skipped}")
        self._require_own_units(sheets, list(errors))
        skip_reasons |= {title: str(error) for title, error in errors.items()}
        return [
            *sheets.values(),
            *(
                SkippedSheet(self._get_source(title), reason)
                for title, reason in skip_reasons.items()
            ),
        ]

    def _list_titles(self) -> list[str]:
        return [s.name for s in self._workbook.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]

    def _find_excluded_sheets(self) -> dict[str, str]:
        """Return the reason for each hidden sheet, and each budget beside other sheets."""
        reasons = {
            sheet.name: "the sheet is hidden"
            for sheet in self._workbook.sheets_metadata
            if sheet.visible != SheetVisibleEnum.Visible
        }
        visible = [title for title in self._list_titles() if title not in reasons]
        budgets = [t for t in visible if PROJECTION.search(t) and "actual" not in t.lower()]
        if self._matcher.accepts_statements and len(budgets) < len(visible):
            reasons |= dict.fromkeys(budgets, "its name marks it as a budget or projection")
        return reasons

    def _get_source(self, title: str) -> str:
        return f"{self._source}!{title}" if len(self._workbook.sheet_names) > 1 else self._source

    def _iterate_rows(self, title: str) -> Iterator[list]:
        sheet = self._workbook.get_sheet_by_name(title, load_merged_cells=False)
        return sheet.iter_rows(preserve_errors=True) if sheet.height else iter([])

    def _load_text(self, *titles: str) -> list[list[str]]:
        return [list(map(format_cell, row)) for t in titles for row in self._iterate_rows(t)]

    def _read_sheet(self, title: str) -> Sheet:
        source, matcher, rows = self._get_source(title), self._matcher, self._iterate_rows(title)
        first_rows = list(islice(rows, STATEMENT_SEARCH_ROW_COUNT))
        head = self._heads[title] = [list(map(format_cell, row)) for row in first_rows]
        index = next(
            (i for i, r in enumerate(head[:HEADER_SEARCH_ROW_COUNT]) if matcher.is_header(r)), None
        )
        if (index is None or not matcher.has_totals(head[index])) and (
            statement := read_statement(source, head, lambda: self._load_text(title), matcher)
        ):
            return statement
        if index is None:
            raise matcher.create_header_error(source)
        layout = matcher.recognize(source, head[index], head[:index])
        body = enumerate(chain(first_rows[index + 1 :], rows), start=index + 2)
        return build_sheet(source, layout, body, chain.from_iterable(head[:index]))

    def _read_split_statement(self, titles: list[str]) -> Sheet | None:
        """Read sheets as one statement: revenue and the balance sheet often have one each."""
        scales = {find_stated_scale(self._source, chain(*self._heads[title])) for title in titles}
        if len(scales) > 1:
            return None
        rows = self._load_text(*titles)
        try:
            return read_statement(self._source, rows, lambda: rows, self._matcher)
        except HeaderNotFoundError:
            return None

    def _require_own_units(self, sheets: dict[str, Sheet], skipped_titles: list[str]) -> None:
        """A unit on a sheet of notes may or may not apply to a table that states none."""
        for sheet in sheets.values():
            notes = [*sheet.notes, *sheet.layout.header]
            if sheet.layout.kind != "filings" or any(find_stated_scale("", [n]) for n in notes):
                continue
            for title in skipped_titles:
                if scale := find_stated_scale(self._source, chain(*self._heads[title])):
                    raise InputError(
                        f"Cannot read {sheet.source}: the sheet {title!r} states a unit of "
                        f"{scale:,} dollars. Repeat it above the header, or remove it."
                    )
