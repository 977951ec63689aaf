"""CRC-32 checksums of stored files, which detect corruption before a file is read."""

import fnmatch
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deflate

from pulse990.schemas.errors import InputError

# Parquet dataset readers ignore names that start with an underscore.
_CHECKSUMS_FILE = "_checksums.json"
_BUFFER_BYTES, _THREAD_COUNT = 1 << 18, 2


def compute_crc(path: Path) -> int | None:
    crc, buffer = 0, memoryview(bytearray(_BUFFER_BYTES))
    try:
        with path.open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                crc = deflate.crc32(buffer[:size], crc)
    except FileNotFoundError:
        return None
    return crc


def _compute_crcs(directory: Path, names: list[str]) -> dict[str, int | None]:
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        crcs = executor.map(compute_crc, (directory / name for name in names))
        return dict(zip(names, crcs, strict=True))


def write_checksums(directory: Path) -> None:
    files = (
        path for path in directory.rglob("*") if path.is_file() and path.name != _CHECKSUMS_FILE
    )
    crcs = _compute_crcs(directory, [p.relative_to(directory).as_posix() for p in sorted(files)])
    (directory / _CHECKSUMS_FILE).write_text(json.dumps(crcs))


def find_corrupt_file(directory: Path, pattern: str = "*") -> Path | None:
    try:
        crcs = json.loads((directory / _CHECKSUMS_FILE).read_bytes())
    except FileNotFoundError, ValueError:
        return directory / _CHECKSUMS_FILE
    actual_crcs = _compute_crcs(directory, fnmatch.filter(crcs, pattern))
    return next((directory / name for name, crc in actual_crcs.items() if crc != crcs[name]), None)


def verify_checksums(directory: Path, pattern: str = "*") -> Path:
    """Return `directory`, or raise if one of its files that match `pattern` is corrupt."""
    if path := find_corrupt_file(directory, pattern):
        raise InputError(f"{path} is damaged or missing. `pulse990 run` builds it again.")
    return directory
