"""The text of a table's recognized columns, built from rows of cell values."""

import math
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pulse990.tasks.readers.layout import Layout
from pulse990.tasks.readers.units import select_notes

# A unit may be stated in this many rows at either end of a table's body.
NOTE_ROW_COUNT = 20


@dataclass
class Sheet:
    """The text of a table's known columns, by index, with each row's number in the file."""

    source: str
    layout: Layout
    cells: dict[int, pa.Array]
    row_numbers: np.ndarray
    malformed_rows: dict[int, str] = field(default_factory=dict)
    # Titles and footnotes, which may state the unit of the amounts.
    notes: list[str] = field(default_factory=list)


class SkippedSheet(NamedTuple):
    """A sheet or an archive member that was not read."""

    source: str
    reason: str

    def describe(self) -> str:
        cause = re.sub(rf"^Cannot read {re.escape(self.source)}[^:]*: ", "", self.reason)
        return f"Skipped {self.source}: {cause}"


def build_sheet(
    source: str,
    layout: Layout,
    numbered_rows: Iterable[tuple[int, Sequence[object]]],
    titles: Iterable[str] = (),
) -> Sheet:
    """Keep the known columns of the non-empty rows."""
    row_numbers, texts = [], {index: list[str]() for index in layout.column_indices}
    first_rows: list[Sequence[object]] = []
    last_rows: deque[Sequence[object]] = deque(maxlen=NOTE_ROW_COUNT)
    for row_number, row in numbered_rows:
        if row.count("") < len(row):
            row_numbers.append(row_number)
            (first_rows if len(first_rows) < NOTE_ROW_COUNT else last_rows).append(row)
            for index, column in texts.items():
                column.append(format_cell(row[index]))
    cells = {index: pa.array(column, pa.string()) for index, column in texts.items()}
    footnotes = select_notes(map(format_cell, row) for row in (*first_rows, *last_rows))
    return Sheet(source, layout, cells, np.array(row_numbers, int), notes=[*titles, *footnotes])


def format_cell(value: object) -> str:
    match value:
        case str():
            return value
        case float() if math.isfinite(value):
            # An exponent instead of a decimal point, which a locale could read as a separator.
            return f"{value:z.0f}" if value.is_integer() else f"{value * 1e9:z.0f}e-9"
        case datetime():
            return value.isoformat()
        case None:
            return ""
    # A workbook's error cell has its text, such as #REF!, in `value`.
    return str(getattr(value, "value", value))
