"""Writes a printable sheet of paragraphs and small tables, from top to bottom."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import xlsxwriter

from pulse990.tasks.export.workbook import (
    HEADER_STYLE,
    LINE_HEIGHT_POINTS,
    fit_row_height,
    write_cells,
)


class SummarySheet:
    def __init__(self, book: xlsxwriter.Workbook, title: str, widths: Sequence[int]) -> None:
        self._book, self._widths, self._row_index = book, widths, 0
        self._sheet = sheet = book.add_worksheet("Summary")
        for index, width in enumerate(widths):
            sheet.set_column(index, index, width)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        self._add_line(title, {"bold": True, "font_size": 16}, 26)

    def add_heading(self, text: str) -> None:
        self._row_index += 1
        self._add_line(text, {"bold": True, "font_size": 12}, 20)

    def add_paragraph(self, text: str) -> None:
        style = {"text_wrap": True, "valign": "top"}
        last_index, line_count = len(self._widths) - 1, math.ceil(len(text) / sum(self._widths))
        self._sheet.merge_range(self._row_index, 0, self._row_index, last_index, "", None)
        self._add_line(text, style, LINE_HEIGHT_POINTS * line_count)

    def add_table(
        self, number_formats: dict[str, str], rows: Iterable[Sequence[Any]], has_total: bool = False
    ) -> None:
        """`number_formats` maps each heading to its column's format; `@` is text."""
        alignments = [
            {"align": "left", "indent": int(index > 0)}
            if number_format == "@"
            else {"align": "right"}
            for index, number_format in enumerate(number_formats.values())
        ]
        self._add_row(list(number_formats), [HEADER_STYLE | style for style in alignments])
        styles = [
            style | {"num_format": number_format, "text_wrap": True, "valign": "top"}
            for style, number_format in zip(alignments, number_formats.values(), strict=True)
        ]
        rows = list(rows)
        for row in rows:
            is_total = has_total and row is rows[-1]
            self._add_row(
                row, [style | {"bold": is_total, "top": int(is_total)} for style in styles]
            )

    def _add_row(self, values: Sequence[Any], styles: Sequence[dict[str, Any]]) -> None:
        fit_row_height(self._sheet, self._row_index, values, self._widths)
        write_cells(self._sheet, self._row_index, values, map(self._book.add_format, styles))
        self._row_index += 1

    def _add_line(self, text: str, style: dict[str, Any], height_points: int) -> None:
        self._sheet.set_row(self._row_index, height_points)
        self._sheet.write_string(self._row_index, 0, text, self._book.add_format(style))
        self._row_index += 1
