"""Joins NCCS's e-file tables on OBJECTID, into the filings that the XML returns would give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.errors import InputError
from pulse990.schemas.fields import FIELDS, FORMS, TOTALS
from pulse990.schemas.nccs import (
    COLUMNS_BY_FORM,
    HEADER_PART,
    KEY_COLUMN,
    OPTIONAL_FIELDS,
    OPTIONAL_PARTS,
    TABLES,
    Column,
    get_part,
)
from pulse990.schemas.tables import FILINGS, REJECTED
from pulse990.tasks.execution.progress import format_count, log
from pulse990.tasks.readers.cells import PARSERS, LocaleFormat, keep_where
from pulse990.tasks.readers.derived import separate_foreign_addresses
from pulse990.tasks.readers.grid import Sheet
from pulse990.tasks.readers.layout import HeaderMatcher, HeaderNotFoundError, Layout
from pulse990.tasks.readers.locale_format import infer_locale_format
from pulse990.tasks.readers.nccs_files import infer_part, parse_part, select_columns
from pulse990.tasks.readers.rows import BatchTables, add_year, build_table, parse_cells
from pulse990.tasks.readers.sheets import read_sheets
from pulse990.tasks.readers.table import clean_text, split_filings

_ROWS_PER_CHUNK = 65_536
_REQUIRED_FIELDS = ("ein", "form", "period_end", *TOTALS)


@dataclass(frozen=True)
class _Table:
    """One file's object ids, and the text of the columns that are read from it."""

    part: str
    sheet: Sheet
    object_ids: pa.Array
    cells: dict[Column, pa.Array]


class _PartMatcher(HeaderMatcher):
    accepts_statements = False

    def __init__(self, part: str | None) -> None:
        super().__init__()
        self.part = part or ""
        self.indices: dict[Column, int] = {}

    def is_header(self, cells: Sequence[str]) -> bool:
        return KEY_COLUMN in (cell.strip().upper() for cell in cells)

    def create_header_error(self, table: str) -> InputError:
        return HeaderNotFoundError(f"Cannot read {table}: it has no column {KEY_COLUMN}.")

    def recognize(
        self,
        table: str,
        header: Sequence[str],
        title_rows: Sequence[Sequence[str]] = (),
        requires_filings: bool = False,
    ) -> Layout:
        self.part = self.part or infer_part(header) or ""
        self.indices = select_columns(self.part, header)
        columns = {column[0]: [index] for column, index in self.indices.items()}
        return Layout("filings", columns, tuple(header))


def read_nccs_tables(paths: Sequence[Path], source: str) -> Iterator[BatchTables]:
    """Yield one filing per row of the header table. `source` is that table's location."""
    tables = [_read_part(path) for path in paths]
    headers = [table for table in tables if table.part == HEADER_PART]
    missing_columns = _find_missing_columns(tables)
    for name in _REQUIRED_FIELDS:
        for form, columns in COLUMNS_BY_FORM.items():
            if columns[name] in missing_columns and _has_form(headers, form):
                raise InputError(
                    f"Cannot read {source}: {_describe_missing(tables, [columns[name]])}, which "
                    f"holds the {name} of a Form {form}."
                )
    notices = [*_describe_unknown_lines(tables, missing_columns), *_describe_lost_rows(tables)]
    for notice in notices:
        log.warning("%s: %s.", source, notice)
    rejected = [{"source": source, "reason": notice} for notice in notices]
    yield {"rejected": pa.Table.from_pylist(rejected, REJECTED)}

    others = [table for table in tables if table.part != HEADER_PART]
    row_offset = 0
    for header in headers:
        row_count = len(header.object_ids)
        joined = [(header, pa.arange(0, row_count))]
        joined += [
            (t, pc.index_in(header.object_ids, t.object_ids, skip_nulls=True)) for t in others
        ]
        row_numbers = pa.array(header.sheet.row_numbers + row_offset, pa.int64())
        for start in range(0, row_count, _ROWS_PER_CHUNK):
            rows = slice(start, start + _ROWS_PER_CHUNK)
            chunk = _Chunk([(table, indices[rows]) for table, indices in joined])
            yield _build_filings(chunk, source, header.object_ids[rows], row_numbers[rows])
        # A further header table continues the row numbers, which must be unique in a source.
        row_offset += int(header.sheet.row_numbers.max(initial=0))


def _read_part(path: Path) -> _Table:
    matcher = _PartMatcher(parse_part(path.name))
    (sheet,) = read_sheets(path, path.name, matcher)
    assert isinstance(sheet, Sheet)
    cells = {column: sheet.cells[index] for column, index in matcher.indices.items()}
    keys = clean_text(cells.pop((KEY_COLUMN,)), "name")
    if rounded := keys.filter(pc.match_substring_regex(keys, r"(?i)^\d[.,]\d*e\+?\d+$")):
        raise InputError(
            f"Cannot read {path.name}: its {KEY_COLUMN} {rounded[0]} was rounded by a spreadsheet. "
            "Use the file as it was downloaded."
        )
    # Releases write an id as OID-digits, as bare digits, or as the end of a URL.
    object_ids = pc.replace_substring_regex(keys, r"^(.*/|OID-)|_public(\.xml)?$", "")
    return _Table(matcher.part, sheet, object_ids, cells)


def _has_form(headers: Sequence[_Table], form: str) -> bool:
    """Return whether any row is of `form`, which is assumed where no table states the form."""
    column = COLUMNS_BY_FORM[form]["form"]
    texts = [table.cells[column].unique() for table in headers if column in table.cells]
    parse_form = PARSERS["form"][0]
    return not texts or any(form in parse_form(text, LocaleFormat()).to_pylist() for text in texts)


def _find_missing_columns(tables: Sequence[_Table]) -> set[Column]:
    declared = {
        column
        for columns in COLUMNS_BY_FORM.values()
        for name, column in columns.items()
        if name not in OPTIONAL_FIELDS
    }
    return declared.difference(*(table.cells for table in tables))


def _describe_missing(tables: Sequence[_Table], columns: Sequence[Column]) -> str:
    """Describe the absence of `columns`, which all belong to one table."""
    part = get_part(columns[0])
    if all(table.part != part for table in tables):
        return f"the table {TABLES[part]} is missing"
    return f"{TABLES[part]} has no column {', '.join(column[0] for column in columns)}"


def _describe_unknown_lines(
    tables: Sequence[_Table], missing_columns: set[Column]
) -> Iterator[str]:
    present_parts = {table.part for table in tables}
    for part in TABLES:
        columns = sorted(column for column in missing_columns if get_part(column) == part)
        if columns and (part in present_parts or part not in OPTIONAL_PARTS):
            yield f"{_describe_missing(tables, columns)}, so those lines are unknown"


def _describe_lost_rows(tables: Sequence[_Table]) -> Iterator[str]:
    header_ids = pa.concat_arrays([t.object_ids for t in tables if t.part == HEADER_PART])
    for table in tables:
        for row_number, reason in table.sheet.malformed_rows.items():
            yield f"row {row_number} of {table.sheet.source} {reason}"
        if orphan_count := pc.is_in(table.object_ids.drop_null(), header_ids).false_count:
            yield (
                f"skipped {format_count(orphan_count, 'row')} of {table.sheet.source} whose "
                f"{KEY_COLUMN} is not in {TABLES[HEADER_PART]}"
            )


class _Chunk:
    """Some rows of a header table. `joined` has each table, and its row index for each of them."""

    def __init__(self, joined: Sequence[tuple[_Table, pa.Array]]) -> None:
        self._joined = joined
        self._nulls = pa.nulls(len(joined[0][1]), pa.string())
        self._no_rows = pa.repeat(False, len(self._nulls))

    def get_text(self, column: Column | None, name: str) -> pa.Array:
        texts = [
            clean_text(table.cells[column].take(indices), name)
            for table, indices in self._joined
            if column in table.cells
        ]
        return pc.coalesce(*texts) if texts else self._nulls

    def find_unknown_rows(self, column: Column | None) -> pa.Array:
        """Return a mask of the rows for which no table has `column`. A blank cell is known."""
        if not column:
            return self._no_rows
        masks = (indices.is_valid() for table, indices in self._joined if column in table.cells)
        return pc.invert(reduce(pc.or_, masks, self._no_rows))


def _build_filings(
    chunk: _Chunk, source: str, object_ids: pa.Array, row_numbers: pa.Array
) -> BatchTables:
    on_990, on_ez = (COLUMNS_BY_FORM[form] for form in FORMS)
    forms = PARSERS["form"][0](chunk.get_text(on_990["form"], "form"), LocaleFormat())
    is_ez = pc.equal(forms, "990EZ").fill_null(False)
    cells, unknown_masks = {}, {}
    for name in on_990 | on_ez:
        columns = on_ez.get(name), on_990.get(name)
        if columns[0] == columns[1]:
            cells[name] = chunk.get_text(columns[0], name)
        else:
            cells[name] = pc.if_else(is_ez, *(chunk.get_text(column, name) for column in columns))
        is_unknown = pc.if_else(is_ez, *map(chunk.find_unknown_rows, columns))
        if FIELDS[name].kind == "money" and is_unknown.true_count:
            unknown_masks[name] = is_unknown
    cells |= _parse_exempt_type(cells)

    values, reasons = parse_cells(cells, infer_locale_format(source, cells, row_numbers))
    for name in sorted(unknown_masks.keys() & TOTALS):
        for index in pc.indices_nonzero(unknown_masks[name]).to_pylist():
            column = (on_ez if is_ez[index].as_py() else on_990)[name]
            reasons[index] = f"its {KEY_COLUMN} has no row in {TABLES[get_part(column)]}"
    # As in the XML, a territory that the filer gives as a country is foreign.
    values = add_year(separate_foreign_addresses(values, cells, us_names=["US"])) | {
        "filing_id": object_ids,
        "is_xml": pa.repeat(True, len(object_ids)),
        "source": pa.repeat(source, len(object_ids)),
        "source_row": row_numbers,
    }
    if unknown_masks:
        names = (pc.if_else(mask, f"{name} ", "") for name, mask in unknown_masks.items())
        text = pc.ascii_rtrim_whitespace(pc.binary_join_element_wise(*names, ""))
        values["unknown_lines"] = keep_where(pc.not_equal(text, ""), text)
    is_filled = pc.or_(object_ids.is_valid(), cells["ein"].is_valid())
    return split_filings(build_table(values, FILINGS), reasons, is_filled)


def _parse_exempt_type(cells: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Split 501c3, 501c6, 527 and so on into the XML's check box and subsection number."""
    exempt_type = pc.ascii_lower(cells["subsection"])
    is_501c3 = pc.equal(exempt_type, "501c3")
    has_number = pc.and_not(pc.match_substring_regex(exempt_type, r"^501c\d+$"), is_501c3)
    return {
        "is_501c3": pc.coalesce(pc.if_else(is_501c3, "X", None), cells["is_501c3"]),
        "subsection": keep_where(has_number, pc.replace_substring(exempt_type, "501c", "")),
    }
