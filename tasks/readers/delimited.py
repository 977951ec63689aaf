"""Reads the cells of a delimited text file, whatever its encoding and separator."""

import csv
import io
import re
from functools import partial
from itertools import chain, islice
from mmap import mmap
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.readers.grid import NOTE_ROW_COUNT, Sheet
from pulse990.tasks.readers.layout import HEADER_SEARCH_ROW_COUNT, HeaderMatcher, Layout
from pulse990.tasks.readers.statement import STATEMENT_SEARCH_ROW_COUNT, read_statement
from pulse990.tasks.readers.threads import map_columns
from pulse990.tasks.readers.units import select_notes

_DELIMITERS = ",;\t| "
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_BYTES = 1 << 20
_NOTE_BYTES = 1 << 14

# The IRS's list of revocations has no header, and quotes nothing.
_REVOCATION = re.compile(r"\d{9}(\|[^|]*){8}(\|\d\d-\w{3}-\d{4}){2}\|[^|]*")
_REVOCATION_HEADER = "ein|name|||city|state|zip|country|subsection|revoked_on||reinstated_on"


class _Header(NamedTuple):
    cells: list[str]
    delimiter: str
    # The header's row number, and its byte range.
    row: int
    start: int
    end: int
    is_quoted: bool = True


def convert_to_utf8(source: str, raw: bytes) -> bytes:
    decoded = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if decoded is None:
        raise InputError(f"Cannot read {source}: it is not text. Save it as CSV in UTF-8.")
    return raw if decoded.encoding == "utf_8" and not decoded.bom else str(decoded).encode()


def read_delimited(source: str, raw: bytes | mmap, matcher: HeaderMatcher) -> Sheet:
    content = raw if _is_ascii_text(raw) else convert_to_utf8(source, bytes(raw))
    header = _find_header(content[:_HEAD_BYTES], matcher)
    if (not header or not matcher.has_totals(header.cells)) and (
        statement := _find_statement(source, content, matcher)
    ):
        return statement
    if not header:
        raise matcher.create_header_error(source)
    title_rows = _split_rows(source, content[: header.start], header.delimiter)
    layout = matcher.recognize(source, header.cells, title_rows)
    # Without quotes, Arrow can split the file at any line end, and parses it a third faster.
    header = header._replace(is_quoted=header.is_quoted and content.find(b'"') >= 0)
    try:
        body = memoryview(content)[header.end :]
        # On a small file, the threads can outlive a process that exits at once, and abort it.
        table, malformed = _parse_body(body, header, layout, use_threads=len(body) > 1 << 24)
    except pa.ArrowInvalid:
        raise _create_quote_error(source) from None
    row_numbers = np.arange(len(table) + len(malformed)) + header.row + 1
    row_numbers = row_numbers[~np.isin(row_numbers, list(malformed))]

    notes = [*chain.from_iterable(title_rows), *_find_footnotes(body, header.delimiter)]
    sheet = Sheet(source, layout, {}, row_numbers, notes=notes)
    padded_rows = _pad_ragged_rows(sheet, header, malformed)
    row_numbers = np.concatenate([row_numbers, np.array(list(padded_rows), int)])
    order = np.argsort(row_numbers, kind="stable")

    def build_column(column_index: int) -> pa.Array:
        column = table[str(column_index)].combine_chunks()
        if not padded_rows:
            return column
        padded_cells = [cells[column_index] or None for cells in padded_rows.values()]
        return pa.concat_arrays([column, pa.array(padded_cells, pa.string())]).take(order)

    sheet.row_numbers = row_numbers[order]
    sheet.cells = map_columns(build_column, layout.column_indices, len(table))
    return sheet


def _is_ascii_text(raw: bytes | mmap) -> bool:
    """ASCII needs no decoding. UTF-16 without a byte-order mark differs by its NUL bytes."""
    return int(np.frombuffer(raw, np.uint8).max(initial=0)) < 128 and b"\0" not in raw[:_HEAD_BYTES]


def _parse_body(
    body: memoryview, header: _Header, layout: Layout, use_threads: bool
) -> tuple[pa.Table, dict[int, str]]:
    """Return the rows that are as wide as the header, and the text of the others by number."""
    column_names = [str(column_index) for column_index in layout.column_indices]
    malformed: dict[int, str] = {}

    def record_malformed_row(row: arrow_csv.InvalidRow) -> str:
        malformed[header.row + row.number] = row.text
        return "skip"

    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body or b"\n"),
            arrow_csv.ReadOptions(
                use_threads=use_threads,
                block_size=1 << 22,
                column_names=[str(column_index) for column_index in range(layout.width)],
            ),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter,
                quote_char=header.is_quoted and '"',
                newlines_in_values=header.is_quoted,
                ignore_empty_lines=False,
                invalid_row_handler=None if use_threads else record_malformed_row,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                strings_can_be_null=True,
                null_values=[""],
                include_columns=column_names,
                column_types=dict.fromkeys(column_names, pa.string()),
            ),
        )
    except pa.ArrowInvalid:
        if not use_threads:
            raise
        # Only on one thread does Arrow know the number of a malformed row.
        return _parse_body(body, header, layout, use_threads=False)
    return table, malformed


def _pad_ragged_rows(
    sheet: Sheet, header: _Header, malformed: dict[int, str]
) -> dict[int, list[str]]:
    """Return the rows that only lack or add empty cells at the end, and record the others."""
    padded_rows, width = {}, len(header.cells)
    for row_number, text in malformed.items():
        try:
            cells = next(csv.reader([text], delimiter=header.delimiter, strict="\n" in text), [])
        except csv.Error:
            raise _create_quote_error(sheet.source, row_number) from None
        if not any(cell.strip() for cell in cells):
            continue
        if any(cell.strip() for cell in cells[width:] + header.cells[len(cells) :]):
            sheet.malformed_rows[row_number] = (
                f"has {format_count(len(cells), 'cell')} where the header has {width}"
            )
        else:
            padded_rows[row_number] = (cells + [""] * width)[:width]
    return padded_rows


def _split_rows(source: str, content: bytes | mmap, delimiter: str) -> list[list[str]]:
    lines = io.StringIO(str(content, errors="ignore"), newline="")
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        raise _create_quote_error(source) from None


def _find_statement(source: str, content: bytes | mmap, matcher: HeaderMatcher) -> Sheet | None:
    lines = content[:_HEAD_BYTES].splitlines(keepends=True)[:STATEMENT_SEARCH_ROW_COUNT]
    head = b"".join(lines)[: csv.field_size_limit()]
    for delimiter in _DELIMITERS.strip(" "):
        if delimiter.encode() in head:
            load_rows = partial(_split_rows, source, content, delimiter)
            head_rows = _split_rows(source, head, delimiter)
            if statement := read_statement(source, head_rows, load_rows, matcher):
                return statement
    return None


def _find_footnotes(body: memoryview, delimiter: str) -> list[str]:
    first_lines, last_lines = (
        bytes(part).decode(errors="ignore").splitlines()
        for part in (body[:_NOTE_BYTES], body[-_NOTE_BYTES:])
    )
    if len(body) > _NOTE_BYTES:
        # These two lines are truncated.
        del first_lines[-1], last_lines[0]
    lines = [*first_lines[:NOTE_ROW_COUNT], *last_lines[-NOTE_ROW_COUNT:]]
    return select_notes(
        [line] if delimiter == " " else next(csv.reader([line], delimiter=delimiter), [])
        for line in lines
    )


def _find_header(head: bytes, matcher: HeaderMatcher) -> _Header | None:
    lines = list(
        islice(io.StringIO(head.decode(errors="ignore"), newline=""), HEADER_SEARCH_ROW_COUNT)
    )
    if any(_REVOCATION.fullmatch(line) for line in lines):
        return _Header(_REVOCATION_HEADER.split("|"), "|", 0, 0, 0, is_quoted=False)
    for delimiter in _DELIMITERS:
        for index in range(len(lines)):
            reader = csv.reader(lines[index:], delimiter=delimiter, skipinitialspace=True)
            try:
                cells = next(reader)
            except csv.Error:
                continue
            if matcher.is_header(cells):
                end = len("".join(lines[: index + reader.line_num]).encode())
                start = len("".join(lines[:index]).encode())
                return _Header(cells, delimiter, index + 1, start, end)
    return None


def _create_quote_error(source: str, row: int | None = None) -> InputError:
    location = f" in row {row}" if row else ""
    return InputError(f"Cannot read {source}: a quotation mark{location} is never closed.")
