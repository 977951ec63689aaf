"""Inserts tables' rows into a saved workbook, as XML that Arrow generates a column at a time."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from xml.sax.saxutils import escape
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter.utility import xl_col_to_name, xl_rowcol_to_cell

_BATCH_CELL_COUNT = 300_000
_COMPRESSION_LEVEL = 2
_MAX_CELL_MARKUP_BYTES = 80
_MAX_TEXT_LENGTH = 32_767
# Excel's serial number of 1970-01-01. From 60 on, its numbers count a 29 February 1900.
_UNIX_EPOCH_SERIAL, _LEAP_DAY_SERIAL = 25_569, 60
_MICROSECONDS_PER_DAY = 86_400_000_000.0
# Excel writes these as `_xHHHH_`: what XML forbids, and the start of text that looks like that.
_FORBIDDEN_CHARACTERS = "[\\x00-\\x08\\x0b-\\x1f\ufffe\uffff]"
_ESCAPE_SUFFIX = "x[0-9a-fA-F]{4}_"


def insert_rows(workbook: IO[bytes], tables: Mapping[int, pa.Table], output_path: Path) -> None:
    """Copy `workbook`. `tables` is keyed by the index of a sheet that has only its header row."""
    by_member = {f"xl/worksheets/sheet{index + 1}.xml": table for index, table in tables.items()}
    with (
        ZipFile(workbook) as source,
        ZipFile(output_path, "w", ZIP_DEFLATED, compresslevel=_COMPRESSION_LEVEL) as target,
    ):
        for name in source.namelist():
            if (table := by_member.get(name)) is None:
                target.writestr(name, source.read(name))
                continue
            max_size = len(table) * table.num_columns * _MAX_CELL_MARKUP_BYTES + 2 * table.nbytes
            with target.open(name, "w", force_zip64=max_size > ZIP64_LIMIT) as member:
                _write_in_thread(member, _generate_sheet(source.read(name), table))


def _write_in_thread(file: IO[bytes], chunks: Iterator[bytes]) -> None:
    """Compress each chunk while the next is generated."""
    with ThreadPoolExecutor(1) as executor:
        pending: Future[int] = executor.submit(file.write, next(chunks))
        for chunk in chunks:
            pending.result()
            pending = executor.submit(file.write, chunk)
        pending.result()


def _generate_sheet(template: bytes, table: pa.Table) -> Iterator[bytes]:
    styles = {
        index: column.get("style", "0")
        for column in ElementTree.fromstring(template).iterfind("{*}cols/{*}col")
        for index in range(int(column.attrib["min"]) - 1, int(column.attrib["max"]))
    }
    head, end_tag, tail = template.partition(b"</sheetData>")
    dimension = f'<dimension ref="A1:{xl_rowcol_to_cell(len(table), table.num_columns - 1)}"/>'
    yield re.sub(rb"<dimension [^>]*>", dimension.encode(), head, count=1)
    batch_size = _BATCH_CELL_COUNT // table.num_columns
    for start in range(0, len(table), batch_size):
        batch = table.slice(start, batch_size)
        row_numbers = pa.arange(start + 2, start + 2 + len(batch)).cast(pa.string())
        cells = [
            _join(
                f'<c r="{xl_col_to_name(index)}',
                row_numbers,
                f'" s="{styles[index]}"',
                *_format_cells(column.combine_chunks()),
            ).fill_null("")
            for index, column in enumerate(batch.columns)
        ]
        rows = _join('<row r="', row_numbers, '">', *cells, "</row>")
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "")[0].as_buffer()
    yield end_tag + tail


def _join(*parts: pa.Array | str) -> pa.Array:
    """Concatenate by row. A row with a null part is null."""
    return pc.binary_join_element_wise(*parts, "")


def _format_cells(values: pa.Array) -> tuple[pa.Array | str, ...]:
    """Return the parts of each cell's XML after its style. One is null for an empty cell."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_boolean(values.type):
        return ' t="b"><v>', pc.if_else(values, "1", "0"), "</v></c>"
    if pa.types.is_temporal(values.type):
        values = _convert_to_serial_numbers(values)
    texts = values.cast(pa.string())
    if pa.types.is_floating(values.type) and not pc.all(pc.is_finite(values), min_count=0).as_py():
        is_finite = pc.is_finite(values)
        texts = pc.if_else(is_finite, texts, pc.if_else(pc.is_nan(values), "#NUM!", "#DIV/0!"))
        return pc.if_else(is_finite, "><v>", ' t="e"><v>'), texts, "</v></c>"
    if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
        return "><v>", texts, "</v></c>"
    # An inline string is text whatever it starts with. A formula would need an `f` element.
    has_outer_space = pc.any(pc.not_equal(pc.utf8_trim_whitespace(texts), texts)).as_py()
    start_tag = '<t xml:space="preserve">' if has_outer_space else "<t>"
    return f' t="inlineStr"><is>{start_tag}', _escape_text(texts), "</t></is></c>"


def _convert_to_serial_numbers(values: pa.Array) -> pa.Array:
    """Return dates or timestamps as Excel's days, in their own time zone."""
    if pa.types.is_timestamp(values.type):
        values = pc.local_timestamp(values)
    microseconds = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    days = pc.divide(microseconds.cast(pa.float64(), safe=False), _MICROSECONDS_PER_DAY)
    serials = pc.add(days, _UNIX_EPOCH_SERIAL)
    return pc.if_else(pc.less(serials, _LEAP_DAY_SERIAL + 1), pc.subtract(serials, 1), serials)


def _escape_text(texts: pa.Array) -> pa.Array:
    """Return the texts as XML content, and null for an empty one."""
    lengths = pc.binary_length(texts)
    if (pc.max(lengths).as_py() or 0) > _MAX_TEXT_LENGTH:
        texts = pc.utf8_slice_codeunits(texts, 0, _MAX_TEXT_LENGTH)
    is_special = pc.match_substring_regex(texts, f"[&<>]|{_FORBIDDEN_CHARACTERS}|_{_ESCAPE_SUFFIX}")
    is_special = is_special.fill_null(False)
    if special_texts := texts.filter(is_special).to_pylist():
        pattern = re.compile(f"{_FORBIDDEN_CHARACTERS}|_(?={_ESCAPE_SUFFIX})")
        escaped = [
            escape(pattern.sub(lambda match: f"_x{ord(match[0]):04X}_", text))
            for text in special_texts
        ]
        texts = pc.replace_with_mask(texts, is_special, pa.array(escaped, pa.string()))
    return pc.if_else(pc.greater(lengths, 0), texts, None)
