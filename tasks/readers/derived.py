"""Derives stored fields from other columns of a table: line sums, final returns, addresses."""

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.parts import PARTS_ON_EZ, SUMS_ON_990
from pulse990.tasks.readers.amounts import ROUNDING_TOLERANCE
from pulse990.tasks.readers.cells import keep_where

type Columns = dict[str, pa.Array]

_EZ_ONLY_LINES = ("dues", "sale_income", "inventory_income")
# Without spaces or punctuation. RQ and VQ are the IRS's codes; its AS is Australia.
_US_COUNTRY_NAMES = [
    *("US", "USA", "UNITEDSTATES", "UNITEDSTATESOFAMERICA", "UNITEDSTATESUS", "AMERICA", "840"),
    *("DOMESTIC", "PR", "RQ", "PUERTORICO", "GU", "GUAM", "VQ", "USVIRGINISLANDS"),
    *("AMERICANSAMOA", "NORTHERNMARIANAISLANDS"),
]


def derive_lines(columns: Columns) -> Columns:
    """Fill each line from its parts, in the rows where its own column is blank or zero."""
    is_ez = _find_ez_rows(columns)
    parts = _drop_duplicated_bond_income(columns)
    null_column = pa.nulls(len(is_ez), pa.int64())
    lines = {}
    for name in SUMS_ON_990 | PARTS_ON_EZ:
        on_ez = parts.get(PARTS_ON_EZ.get(name, ""), null_column)
        on_990 = _sum_parts(parts, name) if name in SUMS_ON_990 else null_column
        derived = pc.if_else(is_ez, on_ez, on_990)
        own = columns.get(name, null_column)
        lines[name] = pc.coalesce(keep_where(pc.not_equal(own, 0), own), derived, own)
    return columns | lines


def _find_ez_rows(columns: Columns) -> pa.Array:
    """Use the form; where it is unknown, a line that only an EZ has."""
    is_ez = pa.repeat(False, len(columns["ein"]))
    for name in columns.keys() & _EZ_ONLY_LINES:
        is_ez = pc.or_(is_ez, columns[name].is_valid())
    if "other_revenue_total_11e" in columns:
        is_ez = pc.and_(is_ez, columns["other_revenue_total_11e"].is_null())
    return pc.coalesce(pc.equal(columns["form"], "990EZ"), is_ez) if "form" in columns else is_ez


def _sum_parts(columns: Columns, name: str) -> pa.Array:
    """Return the line's sum, or null where a missing part may hold some of it."""
    line = SUMS_ON_990[name]
    null_column = pa.nulls(len(columns["ein"]), pa.int64())
    parts = [columns[part] for part in (*line.required, *line.optional) if part in columns]
    if not parts:
        return null_column
    is_complete = reduce(pc.and_, (columns.get(p, null_column).is_valid() for p in line.required))
    if name == "other_revenue":
        is_complete = pc.or_(is_complete, _is_near_zero(_compute_revenue_residual(columns)))
    has_part = reduce(pc.or_, (part.is_valid() for part in parts))
    return keep_where(
        pc.and_(is_complete, has_part), reduce(pc.add, (p.fill_null(0) for p in parts))
    )


def _compute_revenue_residual(columns: Columns) -> pa.Array:
    """Return total revenue less all of its Part VIII lines that the table has."""
    names = ["contributions", "program_revenue"]
    for line in (SUMS_ON_990["investment_income"], SUMS_ON_990["other_revenue"]):
        names += [*line.required, *line.optional]
    amounts = (columns[name].fill_null(0) for name in names if name in columns)
    return reduce(pc.subtract, amounts, columns["revenue"])


def _is_near_zero(amounts: pa.Array) -> pa.Array:
    return pc.less_equal(pc.abs(amounts), ROUNDING_TOLERANCE).fill_null(False)


def _drop_duplicated_bond_income(columns: Columns) -> Columns:
    """Tables built from NCCS Core before 2012 repeat line VIII-3, or some of it, as line VIII-4."""
    if not {"bond_proceeds_income", "interest_and_dividends"} <= columns.keys():
        return columns
    bond_income, residual = columns["bond_proceeds_income"], _compute_revenue_residual(columns)
    is_duplicate = pc.or_(
        pc.equal(bond_income, columns["interest_and_dividends"]).fill_null(False),
        _is_near_zero(pc.add(residual, bond_income)),
    )
    is_duplicate = pc.and_not(is_duplicate, _is_near_zero(residual))
    return columns | {"bond_proceeds_income": pc.if_else(is_duplicate, 0, bond_income)}


def derive_termination_flags(columns: Columns) -> Columns:
    """Derive `final_return` from 990 line IV-31 and EZ line 36, and `ceased_operations` from both.

    EZ line 36 also covers a large disposal, so it is final only when no assets remain.
    """
    null_column = pa.nulls(len(columns["ein"]), pa.bool_())
    line_31 = columns.get("ceased_operations", null_column)
    line_36 = columns.get("liquidated_terminated_cd", null_column)
    is_final = keep_where(pc.or_kleene(pc.invert(line_36), pc.equal(columns["assets"], 0)), line_36)
    stated = pc.coalesce(columns.get("final_return", null_column), line_31)
    return columns | {
        "final_return": _or_ignoring_nulls(stated, is_final),
        "ceased_operations": _or_ignoring_nulls(line_31, line_36),
    }


def _or_ignoring_nulls(left: pa.Array, right: pa.Array) -> pa.Array:
    return pc.coalesce(pc.or_kleene(left, right), left, right)


def separate_foreign_addresses(
    columns: Columns, cells: Columns, us_names: Sequence[str] = _US_COUNTRY_NAMES
) -> Columns:
    """Move a foreign address out of the US fields. `cells` holds the unparsed text."""
    if (country := columns.get("foreign_country")) is None:
        return columns
    normalized = pc.replace_substring_regex(pc.utf8_upper(country), r"^THE |[^A-Z0-9]", "")
    is_foreign = pc.and_not(country.is_valid(), pc.is_in(normalized, pa.array(us_names)))
    updates = {"foreign_country": keep_where(is_foreign, country)}
    for name in columns.keys() & {"state", "zip", "county"}:
        updates[name] = keep_where(pc.invert(is_foreign), columns[name])
    for name, foreign_name in (("state", "foreign_province"), ("zip", "foreign_postal_code")):
        if name in cells:
            moved = keep_where(is_foreign, cells[name])
            updates[foreign_name] = pc.coalesce(columns.get(foreign_name, moved), moved)
    return columns | updates
