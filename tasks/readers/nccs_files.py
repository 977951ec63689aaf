"""Recognizes the files of NCCS's e-file tables, and groups those that are joined."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from pulse990.schemas.nccs import HEADER_PART, KEY_COLUMN, TABLES, Column, list_part_columns
from pulse990.tasks.readers.file_types import get_suffix

_PUBLISHED_NAME = re.compile(
    r"F9-P(\d\d)-T00-|(?:F9|S[A-R])-P\d\d-T\d\d-|IRS-BATCH-COVERAGE|COUNT-OF-ROWS-BY-TABLE",
    re.IGNORECASE,
)
_TAX_YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")
_SUFFIXES = (".parquet", ".csv", ".tsv", ".txt")
_HEADER_BYTES = 1 << 14
# The part of a file that belongs to a release, but is not read.
_UNUSED_PART = "unused"


def parse_part(location: str) -> str | None:
    """Return the part of the form that a file's published name states."""
    if get_suffix(location) not in _SUFFIXES:
        return None
    match = _PUBLISHED_NAME.search(PurePath(location).name)
    return (match[1] or _UNUSED_PART) if match else None


def infer_part(headings: Iterable[str]) -> str | None:
    """Return the one part of the form that `headings` belong to, if they include the key."""
    normalized = {heading.strip().upper() for heading in headings}
    parts = {heading[3:5] for heading in normalized if re.match(r"F9_\d\d_", heading)}
    return parts.pop() if KEY_COLUMN in normalized and len(parts) == 1 else None


def detect_part(path: str) -> str | None:
    """Return the part of a local file, from its name or else from its headings."""
    if (part := parse_part(path)) or get_suffix(path) not in _SUFFIXES:
        return part
    # The reader reports a file that cannot be opened or parsed.
    with suppress(OSError, ValueError):
        if get_suffix(path) == ".parquet":
            import pyarrow.parquet as pq

            return infer_part(pq.read_schema(path).names)
        with Path(path).open("rb") as file:
            # Without the zero bytes, the ASCII names of a UTF-16 file match too.
            first_line = file.readline(_HEADER_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
        return infer_part(re.findall(r"\w+", first_line.partition("\r")[0]))
    return None


def parse_tax_year(location: str) -> str | None:
    years = _TAX_YEAR.findall(PurePath(location).name)
    return years[-1] if years else None


def group_tables(
    locations: Iterable[str], get_part: Callable[[str], str | None]
) -> tuple[list[list[str]], set[str]]:
    """Return the files to join for each directory and tax year, and all files that they replace.

    A group starts with its header table. Of a table in both formats, it has the Parquet file.
    """
    parts = {location: part for location in locations if (part := get_part(location))}
    candidates = defaultdict[tuple[PurePath, str | None], dict[str, str]](dict)
    for location in sorted(parts, key=lambda name: (parts[name], _get_format_rank(name), name)):
        if parts[location] in TABLES:
            path = PurePath(location)
            candidates[path.parent, parse_tax_year(location)].setdefault(path.stem, location)
    groups = {
        key: list(files.values())
        for key, files in candidates.items()
        if {parts[location] for location in files.values()} > {HEADER_PART}
    }
    directories = {directory for directory, _ in groups}
    replaced = {
        location
        for location, part in parts.items()
        if (PurePath(location).parent, parse_tax_year(location)) in groups
        or (part not in TABLES and PurePath(location).parent in directories)
    }
    return list(groups.values()), replaced


def _get_format_rank(location: str) -> int:
    return _SUFFIXES.index(get_suffix(location))


def select_columns(part: str, headings: Sequence[str]) -> dict[Column, int]:
    """Return the index in `headings` of each column that is read from this part's table."""
    indices = {heading.strip().upper(): index for index, heading in enumerate(headings)}
    return {
        column: indices[names[0]]
        for column in list_part_columns(part)
        if (names := [name for name in column if name in indices])
    }
