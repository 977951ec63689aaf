"""Reads many e-file returns, from an archive or from XML files, on all cores."""

import mmap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.tables import FILINGS, REJECTED, SKIPPED
from pulse990.tasks.execution.parallel import map_in_processes
from pulse990.tasks.execution.progress import create_progress_logger
from pulse990.tasks.readers import archive
from pulse990.tasks.readers.archive import Member, UnreadableFileError
from pulse990.tasks.readers.cells import LocaleFormat
from pulse990.tasks.readers.efile import (
    COLUMNS,
    HEADER_BYTES,
    SEPARATOR,
    ReturnReader,
    UnsupportedFormError,
    check_header_form,
)
from pulse990.tasks.readers.file_types import is_hidden
from pulse990.tasks.readers.rows import BatchTables, add_year, build_table, parse_cells

_FILES_PER_CHUNK = 4096
# Below this, starting the worker processes takes longer than reading.
_MIN_FILES_FOR_WORKERS = 3 * _FILES_PER_CHUNK

_OTHER_FORM_CODES = ("93491", "93393")


def list_return_members(path: Path) -> list[Member]:
    """Return the XML members and nested archives; nothing if the archive has no XML member."""
    members = [
        member
        for member in archive.list_members(path)
        if member.path.lower().endswith((".xml", ".zip")) and not is_hidden(member.name)
    ]
    return members if any(member.path.lower().endswith(".xml") for member in members) else []


def read_archive(path: Path, source: str, members: Sequence[Member] = ()) -> Iterator[BatchTables]:
    members = members or list_return_members(path)
    return _read_in_chunks(partial(_read_members, path, source), path.name, members)


def read_xml_files(name: str, files: Mapping[str, str]) -> Iterator[BatchTables]:
    return _read_in_chunks(_read_files, name, files.items())


def _read_in_chunks[Item](
    read: Callable[[tuple[Item, ...]], BatchTables], name: str, items: Collection[Item]
) -> Iterator[BatchTables]:
    """Start any workers at once, before the first result is requested."""
    chunks = batched(items, _FILES_PER_CHUNK, strict=False)
    results = map_in_processes(read, chunks, len(items) > _MIN_FILES_FOR_WORKERS)
    return _log_progress(results, name, len(items))


def _log_progress(
    results: Iterator[BatchTables], name: str, file_count: int
) -> Iterator[BatchTables]:
    advance = create_progress_logger(f"Reading {name}", file_count)
    for tables in results:
        advance(_FILES_PER_CHUNK)
        yield tables


def _read_members(path: Path, source: str, members: Sequence[Member]) -> BatchTables:
    # Mapped once per chunk, so that the pages already read are released.
    with archive.map_archive(path) as mapped:
        return _read_returns(
            ((source, member.row_number, member.name, member) for member in members),
            partial(_load_member, mapped),
        )


def _load_member(mapped: mmap.mmap, member: Member) -> bytes | bytearray:
    # An object id encodes the form, so the header only has to confirm it.
    if member.name[8:13] in _OTHER_FORM_CODES:
        check_header_form(archive.decompress_prefix(mapped, member, HEADER_BYTES))
    return archive.decompress_member(mapped, member)


def _read_files(files: Sequence[tuple[str, str]]) -> BatchTables:
    return _read_returns(
        ((source, 1, PurePath(source).name, Path(file)) for source, file in files), _load_file
    )


def _load_file(path: Path) -> bytes:
    try:
        archive.require_size_within_limit(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise UnreadableFileError(f"cannot be opened: {error.strerror}") from None


def _read_returns[Item](
    files: Iterable[tuple[str, int, str, Item]], load: Callable[[Item], bytes | bytearray]
) -> BatchTables:
    reader = ReturnReader()
    texts: list[str] = []
    origins: list[tuple[str, int, str]] = []
    rejected: list[tuple[str, int | None, str, str]] = []
    skipped: list[tuple[str, int, str, str]] = []
    for source, row_number, name, item in files:
        filing_id = name[:-4].removesuffix("_public")
        try:
            if name[-4:].lower() == ".zip":
                raise UnreadableFileError("is an archive inside an archive: unpack it first")
            texts.append(reader.read(load(item)))
            origins.append((source, row_number, filing_id))
        except UnsupportedFormError as error:
            skipped.append((source, row_number, filing_id, error.args[0]))
        except UnreadableFileError as error:
            rejected.append((source, None, filing_id, f"{name} {error}"))

    tables = {}
    if texts:
        columns, reasons = parse_cells(_split_cells(texts), LocaleFormat())
        rejected += [(*origins[row_index], reason) for row_index, reason in reasons.items()]
        for name, values in zip(REJECTED.names, zip(*origins, strict=True), strict=False):
            columns[name] = pa.array(values)
        columns["is_xml"] = pa.repeat(True, len(texts))
        tables["filings"] = build_table(add_year(columns), FILINGS)
    return tables | {
        "rejected": _build_table_from_rows(rejected, REJECTED),
        "skipped": _build_table_from_rows(skipped, SKIPPED),
    }


def _split_cells(texts: list[str]) -> dict[str, pa.Array]:
    cells = pc.split_pattern(pa.array(texts, pa.string()), SEPARATOR).flatten()
    # One row of indices for each column. A null index gives a null for an empty cell.
    indices = np.arange(len(cells), dtype=np.int32).reshape(len(texts), -1).T.ravel()
    is_empty = pc.binary_length(cells).to_numpy()[indices] == 0
    cells = cells.take(pa.array(indices, mask=is_empty))
    return {name: cells.slice(index * len(texts), len(texts)) for index, name in enumerate(COLUMNS)}


def _build_table_from_rows(rows: Sequence[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()
