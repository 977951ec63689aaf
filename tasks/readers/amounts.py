"""Determines the scale of a table's amounts, and finds rows that use a sign convention."""

import re

import numpy as np
import pyarrow as pa

from pulse990.schemas.directory import ALL_FIELDS
from pulse990.schemas.errors import InputError
from pulse990.schemas.fields import FIELDS, TOTALS
from pulse990.tasks.readers.cells import map_distinct
from pulse990.tasks.readers.grid import Sheet
from pulse990.tasks.readers.layout import Layout, normalize_heading
from pulse990.tasks.readers.units import (
    DOLLARS_PATTERN,
    find_stated_scale,
    has_label,
    parse_unit_cell,
    split_heading_unit,
)

# Filers round each line to a dollar.
ROUNDING_TOLERANCE = 2
# A negative total below this share of revenue or assets can be a refund or an overpayment.
_MIN_MATERIAL_SHARE = 0.1
_PUBLIC_HEADINGS = {
    normalize_heading(heading) for heading in FIELDS["assets"].columns if heading != "total assets"
}


def find_scales(sheet: Sheet, cells: dict[str, pa.Array]) -> dict[str, int | pa.Array]:
    """Return dollars per unit for each amount: from its heading, a `units` column or a note."""
    layout = sheet.layout
    headings = {
        name: layout.header[indices[0]]
        for name, indices in layout.columns.items()
        if ALL_FIELDS[name].kind == "money"
    }
    if not headings:
        return {}
    _require_one_unit_in_row(sheet, headings)
    # A heading that is only a unit describes the whole table.
    unit_headings = [text for text in layout.header if not has_label(text)]
    default_scale: int | pa.Array | None = find_stated_scale(
        sheet.source, [*sheet.notes, *unit_headings]
    )
    if "units" in cells:
        row_scales = map_distinct(cells["units"], _parse_units_column, pa.int64())
        unknown = cells["units"].filter(row_scales.is_null()).drop_null().to_pylist()
        # A column of numbers counts something else, such as housing units.
        if unknown := [text for text in unknown if not re.fullmatch(r"(?!10{3,}$)\d+", text)]:
            raise InputError(
                f"Cannot read {sheet.source}: its unit {unknown[0]!r} is not dollars, thousands "
                "or millions. Rename the column if it does not describe the amounts."
            )
        default_scale = row_scales.fill_null(default_scale or 1)
    scales = {name: split_heading_unit(heading)[1] for name, heading in headings.items()}
    if default_scale is None:
        scaled = [name for name in headings if scales[name]]
        unstated = [
            n for n in headings if not scales[n] and not DOLLARS_PATTERN.search(headings[n])
        ]
        if scaled and unstated:
            raise InputError(
                f"Cannot read {sheet.source}: the heading {headings[scaled[0]]!r} states a unit "
                f"and {headings[unstated[0]]!r} does not. State it in every heading or in a title."
            )
        default_scale = 1
    return {name: scale or default_scale for name, scale in scales.items()}


def _require_one_unit_in_row(sheet: Sheet, headings: dict[str, str]) -> None:
    """A row of units under the header is read as a note, which applies to every amount."""
    units = {}
    for name, heading in headings.items():
        for cell in sheet.cells[sheet.layout.columns[name][0]][:1].drop_null().to_pylist():
            if not cell.isdigit() and (scale := parse_unit_cell(cell)):
                units[scale] = f"{cell!r} under {heading!r}"
    if len(units) > 1:
        raise InputError(
            f"Cannot read {sheet.source}: it states several units ({', '.join(units.values())}). "
            "Write all amounts in one unit, or move each unit into its heading."
        )


def _parse_units_column(text: str) -> int | None:
    return 1 if DOLLARS_PATTERN.fullmatch(text) else split_heading_unit(text)[1]


def find_sign_conventions(layout: Layout, columns: dict[str, pa.Array]) -> dict[int, str]:
    """Return the rejection reason, by row index, where a negative sign marks a deduction.

    That is so where the total is negative in most rows. Outside the public layouts, which hold
    amounts as filed, it is also so where both totals are negative or the amount is material.
    Negative liabilities that net assets confirm are kept.
    """
    if layout.is_own_export:
        return {}
    is_public_layout = not _PUBLIC_HEADINGS.isdisjoint(map(normalize_heading, layout.header))
    revenue, expenses, assets, liabilities = (_to_floats(columns[name]) for name in TOTALS)
    is_negative = {"expenses": expenses < 0, "liabilities": liabilities < 0}
    if "net_assets" in columns:
        imbalance = np.abs(assets - liabilities - _to_floats(columns["net_assets"]))
        is_negative["liabilities"] &= ~(imbalance <= ROUNDING_TOLERANCE)
    reasons: dict[int, str] = {}
    for name, amounts, reference in (
        ("expenses", expenses, revenue),
        ("liabilities", liabilities, assets),
    ):
        is_majority = np.count_nonzero(amounts < 0) > np.count_nonzero(amounts > 0)
        is_material = -amounts >= _MIN_MATERIAL_SHARE * np.abs(reference)
        are_both_negative = is_negative["expenses"] & is_negative["liabilities"]
        is_convention = is_majority or (not is_public_layout and is_material | are_both_negative)
        for index in np.flatnonzero(is_negative[name] & is_convention).tolist():
            reasons.setdefault(
                index,
                f"{name} is {amounts[index]:,.0f}, which is a negative sign convention: "
                "write expenses and liabilities as positive amounts",
            )
    return reasons


def _to_floats(column: pa.Array) -> np.ndarray:
    return column.to_numpy(zero_copy_only=False).astype(float)
