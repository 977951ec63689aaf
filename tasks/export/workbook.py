"""Writes tables as sheets of an Excel workbook, in which text is never taken for a formula."""

import io
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from pulse990.schemas.columns import TEXT, Column
from pulse990.schemas.errors import InputError
from pulse990.tasks.export.sheet_rows import insert_rows

MAX_ROWS = 1_048_575
HEADER_STYLE = {
    "bold": True,
    "text_wrap": True,
    "valign": "top",
    "bg_color": "#E8EEF2",
    "bottom": 1,
}

LINE_HEIGHT_POINTS = 15

_MAX_LINE_COUNT = 20
_OPTIONS = {"constant_memory": True, "remove_timezone": True, "nan_inf_to_errors": True}
_WRITER_NAMES = {
    str: "write_string",
    bool: "write_boolean",
    int: "write_number",
    float: "write_number",
    **dict.fromkeys([date, datetime, time, timedelta], "write_datetime"),
}


class Workbook(xlsxwriter.Workbook):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, _OPTIONS)
        # By sheet index: the rows that `create_workbook` inserts, far faster than cell by cell.
        self.arrow_tables: dict[int, pa.Table] = {}


@contextmanager
def create_workbook(path: Path) -> Iterator[Workbook]:
    """The rows of each sheet must be written from top to bottom."""
    with Workbook(buffer := io.BytesIO()) as book:
        yield book
    insert_rows(buffer, book.arrow_tables, path)


def write_workbook(
    table: pa.Table, path: Path, title: str, definitions: Mapping[str, Column]
) -> None:
    """Write the table and, if `definitions` is not empty, a sheet that defines its columns."""
    with create_workbook(path) as book:
        add_table_sheet(book, title, table, definitions)
        if definitions:
            add_definitions_sheet(
                book,
                {name: definitions[name] for name in table.column_names if name in definitions},
            )


def add_table_sheet(
    book: Workbook, title: str, table: pa.Table, definitions: Mapping[str, Column]
) -> None:
    if len(table) > MAX_ROWS:
        raise InputError(
            f"The table has {len(table):,} rows, and an Excel sheet holds {MAX_ROWS:,}. "
            "Export it as .csv or .parquet."
        )
    columns = [definitions.get(field.name) or _infer_column(field) for field in table.schema]
    sheet = add_sheet(book, title, columns, len(table))
    sheet.freeze_panes(1, 2 if definitions else 0)
    book.arrow_tables[sheet.index] = table


def add_sheet(
    book: xlsxwriter.Workbook, title: str, columns: Sequence[Column], row_count: int
) -> Worksheet:
    """Add a sheet with its header row, column widths and filter."""
    sheet = book.add_worksheet(title)
    header_format = book.add_format(HEADER_STYLE | {"align": "center"})
    sheet.set_row(0, 46)
    for index, column in enumerate(columns):
        column_format = book.add_format({"num_format": column.number_format})
        sheet.set_column(index, index, column.width + 2, column_format)
        sheet.write_string(0, index, column.heading, header_format)
    sheet.autofilter(0, 0, row_count, len(columns) - 1)
    sheet.set_landscape()
    sheet.repeat_rows(0)
    return sheet


def write_cells(
    sheet: Worksheet, row_index: int, values: Iterable[Any], formats: Iterable[Any]
) -> None:
    for index, (value, cell_format) in enumerate(zip(values, formats, strict=False)):
        if value is not None and value != "":
            getattr(sheet, _WRITER_NAMES[type(value)])(row_index, index, value, cell_format)


def fit_row_height(
    sheet: Worksheet, row_index: int, values: Iterable[Any], widths: Iterable[int]
) -> None:
    """Fit the row to its wrapped text, which not every spreadsheet program does by itself."""
    line_counts = [
        sum(len(textwrap.wrap(line, width)) for line in value.splitlines())
        for value, width in zip(values, widths, strict=False)
        if isinstance(value, str)
    ]
    sheet.set_row(row_index, LINE_HEIGHT_POINTS * min(max([1, *line_counts]), _MAX_LINE_COUNT))


def add_definitions_sheet(book: xlsxwriter.Workbook, definitions: Mapping[str, Column]) -> None:
    sheet = book.add_worksheet("Definitions")
    wrapped = book.add_format({"text_wrap": True, "valign": "top"})
    sheet.set_column(0, 1, 32, wrapped)
    sheet.set_column(2, 2, 100, wrapped)
    header = ["Heading", "Name in CSV and Parquet", "Meaning"]
    sheet.write_row(0, 0, header, book.add_format(HEADER_STYLE))
    for row_index, (name, column) in enumerate(definitions.items(), start=1):
        fit_row_height(sheet, row_index, [column.description], [100])
        sheet.write_row(row_index, 0, [column.heading, name, column.description])
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)


def _infer_column(field: pa.Field) -> Column:
    if pa.types.is_timestamp(field.type):
        return Column(field.name, "", "yyyy-mm-dd hh:mm:ss", 18)
    if pa.types.is_temporal(field.type):
        return Column(field.name, "", "yyyy-mm-dd")
    is_text = pa.types.is_string(field.type) or pa.types.is_large_string(field.type)
    return Column(field.name, "", TEXT if is_text else "General")
