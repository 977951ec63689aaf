"""Converts a table's text into filings, or into entries of the directory."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.directory import ALL_FIELDS
from pulse990.schemas.fields import FORMS, TOTALS
from pulse990.schemas.tables import DIRECTORY, FILINGS, REJECTED, SKIPPED
from pulse990.tasks.readers.amounts import find_scales, find_sign_conventions
from pulse990.tasks.readers.cells import is_plain_digits, keep_where, try_cast
from pulse990.tasks.readers.derived import (
    derive_lines,
    derive_termination_flags,
    separate_foreign_addresses,
)
from pulse990.tasks.readers.grid import Sheet, SkippedSheet
from pulse990.tasks.readers.layout import HeaderMatcher
from pulse990.tasks.readers.locale_format import infer_locale_format
from pulse990.tasks.readers.periods import find_year_conflicts, resolve_period_cells
from pulse990.tasks.readers.release import parse_release_year
from pulse990.tasks.readers.rows import BatchTables, add_year, build_table, parse_cells
from pulse990.tasks.readers.sheets import read_sheets
from pulse990.tasks.readers.threads import map_columns
from pulse990.tasks.readers.units import split_heading_unit

# How R, pandas and databases write a blank. Anything else in a total rejects its row.
_BLANKS = ["", "NA", "NULL", "null", "None", "NaN", "nan", "<NA>", "NaT"]
_BLANKS_IN_OPTIONAL_AMOUNTS = [
    *_BLANKS,
    *("N/A", "n/a", "N/a", "#N/A", "n.a.", "N.A.", "na", "unknown", "Unknown"),
]
_BLANKS_OUTSIDE_AMOUNTS = [*_BLANKS_IN_OPTIONAL_AMOUNTS, "-"]
_BLANKS_IN_TEXT = [*_BLANKS_OUTSIDE_AMOUNTS, "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NULL!"]
_ZEROS = ["0", "0.0", "0.00"]


def read_table(path: Path, source: str, mapping: Mapping[str, str]) -> Iterator[BatchTables]:
    for sheet in read_sheets(path, source, HeaderMatcher(mapping)):
        yield _convert_sheet(sheet) if isinstance(sheet, Sheet) else _record_skipped_sheet(sheet)


def get_field_text(sheet: Sheet, name: str) -> pa.Array:
    """Return, for each row, the first of the field's columns that is not blank."""
    layout = sheet.layout
    scales = {i: split_heading_unit(layout.header[i])[1] for i in layout.columns[name]}
    first_scale = next(iter(scales.values()))
    texts = [
        clean_text(sheet.cells[index], name)
        for index, scale in scales.items()
        if scale == first_scale
    ]
    if len(texts) > 1 and ALL_FIELDS[name].kind == "money" and "form" in layout.columns:
        # A table of both forms may fill the other form's columns with zeros.
        texts[:0] = [
            keep_where(pc.invert(pc.is_in(text, pa.array(_ZEROS))), text) for text in texts
        ]
    return pc.coalesce(*texts)


def clean_text(text: pa.Array, name: str) -> pa.Array:
    """Trim the cells of the field `name`, and replace the blank ones with null."""
    kind = ALL_FIELDS[name].kind
    if is_plain_digits(text):
        return text
    if pc.string_is_ascii(text).false_count:
        # Non-breaking spaces anywhere; outside free text, full-width digits too.
        text = pc.replace_substring(text, "\xa0", " ")
        text = text if kind == "text" else pc.utf8_normalize(text, "NFKC")
    # Fixed-width exports pad with NUL.
    text = pc.utf8_trim_whitespace(pc.ascii_trim(text, "\0"))
    if kind == "text":
        # Undo the apostrophe that keeps a spreadsheet from taking text for a formula.
        text = pc.replace_substring_regex(text, r"^'([=+@-])", r"\1")
    elif kind in ("ein", "zip"):
        text = pc.utf8_trim(text, "=\"'")
    if kind == "money":
        blanks = _BLANKS if name in TOTALS else _BLANKS_IN_OPTIONAL_AMOUNTS
    else:
        blanks = _BLANKS_IN_TEXT if kind in ("text", "state") else _BLANKS_OUTSIDE_AMOUNTS
    is_blank = pc.is_in(text, pa.array(blanks))
    return keep_where(pc.invert(is_blank), text) if is_blank.true_count else text


def _record_skipped_sheet(sheet: SkippedSheet) -> BatchTables:
    name = sheet.source.rpartition("!")[2]
    row = {"source": sheet.source, "filing_id": name, "reason": sheet.describe()}
    return {"rejected": pa.Table.from_pylist([row], REJECTED)}


def _get_field_cells(sheet: Sheet, name: str) -> pa.Array:
    """Return the field's text or, for a single column of plain amounts, its integers."""
    first_index, *other_indices = sheet.layout.columns[name]
    is_single_amount = ALL_FIELDS[name].kind == "money" and not other_indices
    integers = try_cast(sheet.cells[first_index], pa.int64()) if is_single_amount else None
    return get_field_text(sheet, name) if integers is None else integers


def _convert_sheet(sheet: Sheet) -> BatchTables:
    layout, row_numbers = sheet.layout, pa.array(sheet.row_numbers, pa.int64())
    cells = resolve_period_cells(
        map_columns(partial(_get_field_cells, sheet), layout.columns, len(row_numbers))
    )
    locale_format = infer_locale_format(sheet.source, cells, row_numbers)
    columns, reasons = parse_cells(cells, locale_format, find_scales(sheet, cells))
    if not layout.is_own_export:
        columns = separate_foreign_addresses(columns, cells)
    columns |= {"source": pa.repeat(sheet.source, len(row_numbers)), "source_row": row_numbers}
    is_filled = reduce(pc.or_, (column.is_valid() for column in cells.values()))
    if layout.kind != "filings":
        return _build_directory(sheet, columns, is_filled)
    columns = dict.fromkeys(TOTALS, pa.nulls(len(row_numbers), pa.int64())) | columns
    if layout.form:
        columns["form"] = pa.repeat(layout.form, len(row_numbers))
    reasons = find_sign_conventions(layout, columns) | find_year_conflicts(columns) | reasons
    columns = add_year(columns)
    with ThreadPoolExecutor(1) as pool:
        filing_ids = pool.submit(_build_filing_ids, columns["ein"], columns["year"])
        columns = derive_lines(columns)
        if not layout.is_own_export:
            columns = derive_termination_flags(columns)
    columns["filing_id"] = filing_ids.result()
    return _build_filings(sheet, columns, reasons, is_filled)


def _build_filings(
    sheet: Sheet, columns: dict[str, pa.Array], reasons: dict[int, str], is_filled: pa.Array
) -> BatchTables:
    if "release_year" not in columns and (release_year := parse_release_year(sheet.source)):
        columns["release_year"] = pa.repeat(release_year, len(is_filled))
    columns["is_xml"] = pa.repeat(False, len(is_filled))
    tables = split_filings(build_table(columns, FILINGS), reasons, is_filled)
    malformed = [
        {"source": sheet.source, "source_row": n, "filing_id": f"row_{n}", "reason": reason}
        for n, reason in sheet.malformed_rows.items()
    ]
    rejected = pa.concat_tables([tables["rejected"], pa.Table.from_pylist(malformed, REJECTED)])
    return tables | {"rejected": rejected}


def split_filings(filings: pa.Table, reasons: dict[int, str], is_filled: pa.Array) -> BatchTables:
    """Separate the other forms, and list the rows that `reasons` rejects by index."""
    is_supported_form = pc.is_in(filings["form"], pa.array([*FORMS, None]))
    rejected_indices = pa.array(reasons, pa.int64())
    rejected = filings.select(REJECTED.names[:-1]).take(rejected_indices)
    rejected = rejected.append_column("reason", pa.array(reasons.values(), pa.string()))
    is_kept = pc.and_(is_supported_form, is_filled)
    return {
        "filings": filings if pc.all(is_kept).as_py() else filings.filter(is_kept),
        "rejected": rejected.filter(is_kept.take(rejected_indices)),
        "skipped": filings.select(SKIPPED.names).filter(pc.invert(is_supported_form)),
    }


def _build_directory(
    sheet: Sheet, columns: dict[str, pa.Array], is_filled: pa.Array
) -> BatchTables:
    columns["origin"] = pa.repeat(sheet.layout.kind, len(is_filled))
    entries = build_table(columns, DIRECTORY).filter(is_filled)
    has_ein = pc.match_substring_regex(entries["ein"], "^[0-9]{9}$").fill_null(False)
    without_ein = entries["source_row"].filter(pc.invert(has_ein)).to_pylist()
    reasons = dict.fromkeys(without_ein, "ein is not nine digits") | sheet.malformed_rows
    # With no `source_row`, which would count them as filings.
    rejected = [
        {"source": sheet.source, "filing_id": f"row_{n}", "reason": f"row {n}: {reason}"}
        for n, reason in reasons.items()
    ]
    return {
        "directory": entries.filter(has_ein),
        "rejected": pa.Table.from_pylist(rejected, REJECTED),
    }


def _build_filing_ids(ein: pa.Array, year: pa.Array) -> pa.Array:
    """Name each row by EIN and year, so that it keeps its id when rows are added around it."""
    names = pc.binary_join_element_wise(
        ein, pc.cast(year, pa.string()), "_", null_handling="replace", null_replacement="unknown"
    )
    codes = names.dictionary_encode().indices.to_numpy()
    # Codes count up in order of first appearance, so a repeat does not raise their maximum.
    is_repeat = np.diff(np.maximum.accumulate(codes), prepend=-1) == 0
    repeats = pd.Series(codes[is_repeat])
    suffix = pc.cast(pa.array(repeats.groupby(repeats).cumcount() + 2, pa.int64()), pa.string())
    suffixed = pc.binary_join_element_wise(names.filter(is_repeat), suffix, "_")
    return pc.replace_with_mask(names, is_repeat, suffixed)
