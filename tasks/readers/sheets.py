"""Reads the text of a table's known columns, from any supported file type."""

import mmap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import log
from pulse990.tasks.readers import archive
from pulse990.tasks.readers.delimited import read_delimited
from pulse990.tasks.readers.file_types import (
    EXCEL_SUFFIXES,
    TABLE_SUFFIXES,
    TEXT_SUFFIXES,
    get_suffix,
    is_hidden,
)
from pulse990.tasks.readers.grid import Sheet, SkippedSheet, format_cell
from pulse990.tasks.readers.layout import HeaderMatcher, HeaderNotFoundError, IncompleteTableError
from pulse990.tasks.readers.propublica import read_propublica

MAX_TABLE_BYTES = 4 << 30
# A smaller file is copied, which is safe while another program rewrites it.
_MIN_MAPPED_BYTES = 1 << 24


def read_sheets(path: Path, source: str, matcher: HeaderMatcher) -> Iterator[Sheet | SkippedSheet]:
    """Yield each table in the file, and log each sheet or member that is skipped."""
    for sheet in _read_file(path, source, matcher):
        if isinstance(sheet, SkippedSheet):
            log.warning("%s", sheet.describe())
        yield sheet


def _read_file(path: Path, source: str, matcher: HeaderMatcher) -> Iterator[Sheet | SkippedSheet]:
    if (suffix := get_suffix(path.name)) == ".zip":
        yield from _read_members(path, source, matcher)
        return
    require_valid_size(source, size := path.stat().st_size)
    if suffix in TEXT_SUFFIXES and size >= _MIN_MAPPED_BYTES:
        yield read_delimited(source, _map_file(path), matcher)
    else:
        yield from _read_content(source, suffix, path.read_bytes(), matcher)


def _map_file(path: Path) -> mmap.mmap:
    """The mapping is closed with its last reference, which Arrow's threads may hold."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def require_valid_size(source: str, size: int) -> None:
    if not size:
        raise HeaderNotFoundError(f"Cannot read {source}: it is empty. Save or export it again.")
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{source} is over the limit of {MAX_TABLE_BYTES >> 30} GB. Split it.")


def _read_members(
    path: Path, source: str, matcher: HeaderMatcher
) -> Iterator[Sheet | SkippedSheet]:
    members = [
        member
        for member in archive.list_members(path)
        if get_suffix(member.name) in TABLE_SUFFIXES and not is_hidden(member.name)
    ]
    if not members:
        raise InputError(f"{source} holds no .xml return and no table.")
    errors: dict[str, HeaderNotFoundError] = {}
    has_filings = False
    for member in members:
        name = f"{source}!{member.path}"
        try:
            require_valid_size(name, member.size)
            with archive.map_archive(path) as mapped:
                content = bytes(archive.decompress_member(mapped, member, MAX_TABLE_BYTES))
            sheets = _read_content(name, get_suffix(name), content, matcher)
            del content
        except archive.UnreadableFileError as error:
            raise InputError(f"Cannot read {name}: it {error}.") from None
        except HeaderNotFoundError as error:
            errors[name] = error
        else:
            has_filings |= any(isinstance(s, Sheet) and s.layout.kind == "filings" for s in sheets)
            yield from sheets
    incomplete = [error for error in errors.values() if isinstance(error, IncompleteTableError)]
    if len(errors) == len(members) or (incomplete and not has_filings):
        raise next(iter(incomplete or errors.values()))
    yield from (SkippedSheet(name, str(error)) for name, error in errors.items())


def _read_content(
    source: str, suffix: str, content: bytes, matcher: HeaderMatcher
) -> list[Sheet | SkippedSheet]:
    if suffix in EXCEL_SUFFIXES:
        from pulse990.tasks.readers.workbook import read_workbook

        return read_workbook(source, content, matcher)
    read = {".parquet": _read_parquet, ".json": read_propublica}.get(suffix, read_delimited)
    return [read(source, content, matcher)]


def _read_parquet(source: str, content: bytes, matcher: HeaderMatcher) -> Sheet:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        names = file.schema_arrow.names
        if not matcher.is_header(names):
            raise matcher.create_header_error(source)
        layout = matcher.recognize(source, names)
        table = file.read([names[column_index] for column_index in layout.column_indices])
        cells = {
            index: _cast_to_text(table[names[index]].combine_chunks())
            for index in layout.column_indices
        }
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {source} as Parquet: {error}") from None
    return Sheet(source, layout, cells, np.arange(len(table)) + 1)


def _cast_to_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        values = pc.cast(column, pa.float64()).to_pylist()
        return pa.array(map(format_cell, values), pa.string())
    return pc.cast(column, pa.string())
