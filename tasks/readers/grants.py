"""Parses the EIN, name and grant of each row of a grantee table."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from pulse990.schemas.errors import InputError
from pulse990.tasks.readers.cells import PARSERS
from pulse990.tasks.readers.grantees import GranteeTable
from pulse990.tasks.readers.grid import Sheet, format_cell
from pulse990.tasks.readers.layout import Layout
from pulse990.tasks.readers.locale_format import infer_locale_format
from pulse990.tasks.readers.table import get_field_text
from pulse990.tasks.readers.units import find_stated_scale, split_heading_unit

# The cells of each role are parsed as this field's are.
_FIELD_NAMES = {"ein": "ein", "name": "name", "grant": "grants_paid"}
# "Total Health Center" is a name.
_TOTAL_LABEL_PATTERN = re.compile(
    r"(?i)((.*\s)?(sub-?)?totals?|totals?\s+(all\s+)?(grant\w*|award\w*|amount|paid|for\s.*|fy.*|\d.*))\W*"
)


def parse_grants(table: GranteeTable, source: str) -> pd.DataFrame:
    """Return `ein_text`, `ein` (if valid), `name`, `grant_text`, `grant` and `is_total` by row."""
    cells = {
        index: pa.array(map(format_cell, table.get_cells(role)), pa.string())
        for index, role in enumerate(_FIELD_NAMES)
    }
    column_indices = {name: [index] for index, name in enumerate(_FIELD_NAMES.values())}
    layout = Layout("list", column_indices, tuple(_FIELD_NAMES))
    sheet = Sheet(source, layout, cells, np.array(table.row_numbers))
    ein_text, names, grant_text = (get_field_text(sheet, name) for name in _FIELD_NAMES.values())
    locale_format = infer_locale_format(
        source, {_FIELD_NAMES["grant"]: grant_text}, pa.array(table.row_numbers)
    )
    amounts = PARSERS["money"][0](
        grant_text, replace(locale_format, scale=_find_scale(table, source))
    )
    eins = pd.Series(PARSERS["ein"][0](ein_text, locale_format), dtype="str")
    grants = pd.DataFrame(
        {
            "ein_text": pd.Series(ein_text, dtype="str"),
            "ein": eins.where(eins.str.fullmatch("[0-9]{9}") & (eins != "0" * 9)),
            "name": pd.Series(names, dtype="str"),
            "grant_text": pd.Series(grant_text, dtype="str"),
            "grant": pd.array(amounts.to_pylist(), "Int64"),
        }
    )
    if "grant" in table.column_indices and grants.grant.isna().all():
        heading = table.headings[table.column_indices["grant"]]
        raise InputError(
            f"The column {heading!r} of {source} has no amount in dollars. Name another."
        )
    return grants.assign(is_total=list(_find_total_rows(table, grants)))


def _find_scale(table: GranteeTable, source: str) -> int:
    if (index := table.column_indices.get("grant")) is None:
        return 1
    heading_scale = split_heading_unit(table.headings[index])[1]
    return heading_scale or find_stated_scale(source, table.notes) or 1


def _find_total_rows(table: GranteeTable, grants: pd.DataFrame) -> Iterator[bool]:
    """A total has no EIN, and either a label or no name and the sum of the grants above it."""
    total = subtotal = 0
    for cells, row in zip(table.rows, grants.itertuples(), strict=True):
        amount = 0 if pd.isna(row.grant) else row.grant
        has_label = any(
            isinstance(cell, str) and _TOTAL_LABEL_PATTERN.fullmatch(cell.strip())
            for cell in (cells if pd.isna(row.name) else [row.name, row.ein_text])
        )
        is_sum = pd.isna(row.name) and amount > 0 and amount in (total, subtotal)
        yield (is_total := pd.isna(row.ein) and (has_label or is_sum))
        total, subtotal = (total, 0) if is_total else (total + amount, subtotal + amount)
