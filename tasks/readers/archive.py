"""Lists and decompresses the members of a zip archive.

`zipfile` reads the directory. It lacks Deflate64 and inflates at a third of libdeflate's speed,
so members are decompressed here.
"""

import io
import lzma
import mmap
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import deflate
import inflate64

from pulse990.schemas.errors import InputError

MAX_RETURN_BYTES = 1 << 30

_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_LOCAL_SIGNATURE, _DIRECTORY_SIGNATURE = b"PK\x03\x04", b"PK\x01\x02"
_ENCRYPTED_FLAG, _DATA_DESCRIPTOR_FLAG = 1, 8
_ZIP64_MARKER = 0xFFFFFFFF
_DEFLATE_64 = 9
_MAX_DEFLATE_RATIO = 1032
_DECOMPRESSION_ERRORS = (
    *(deflate.DeflateError, lzma.LZMAError, ZstdError),
    *(struct.error, ValueError, OverflowError, OSError, EOFError),
)


class UnreadableFileError(Exception):
    """One file or member is rejected; the others are read. The message follows its name."""


class Member(NamedTuple):
    # Counted from 1, in the archive's order.
    row_number: int
    # Only a label: nothing is written to it.
    path: str
    flags: int
    method: int
    crc: int
    compressed_size: int
    size: int
    offset: int

    @property
    def name(self) -> str:
        return self.path.replace("\\", "/").rpartition("/")[2]


def require_size_within_limit(size: int, max_bytes: int = MAX_RETURN_BYTES) -> None:
    if size > max_bytes:
        raise UnreadableFileError(f"is larger than the limit of {max_bytes >> 30} GB")


def list_members(path: Path) -> list[Member]:
    """Return the members from the directory or, where that is misplaced, from local headers."""
    with path.open("rb") as file:
        with suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            entries = zipfile.ZipFile(file).infolist()
            file.seek(min((entry.header_offset for entry in entries), default=0))
            if not entries or file.read(4) == _LOCAL_SIGNATURE:
                return [
                    Member(n, e.filename, e.flag_bits, e.compress_type, e.CRC, e.compress_size,
                           e.file_size, e.header_offset)
                    for n, e in enumerate(entries, start=1)
                ]  # fmt: skip
        with suppress(struct.error, OverflowError, OSError):
            if members := _scan_local_headers(file):
                return members
    raise InputError(
        f"{path} is not a whole zip archive: it may be truncated, or be an error page saved "
        "under that name. Download it again."
    )


def _scan_local_headers(file: BinaryIO) -> list[Member] | None:
    """Return the members in file order, or None unless the directory follows the last one."""
    members: list[Member] = []
    offset = file.seek(0)
    while True:
        signature, flags, method, crc, compressed_size, size, name_size, extra_size = (
            _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        )
        if signature != _LOCAL_SIGNATURE or flags & _DATA_DESCRIPTOR_FLAG:
            return members if signature == _DIRECTORY_SIGNATURE else None
        path, extra = file.read(name_size).decode(errors="replace"), file.read(extra_size)
        if _ZIP64_MARKER in (size, compressed_size):
            while (extra_header := struct.unpack_from("<HH", extra))[0] != 1:
                extra = extra[4 + extra_header[1] :]
            size, compressed_size = struct.unpack_from("<QQ", extra, 4)
        members.append(
            Member(len(members) + 1, path, flags, method, crc, compressed_size, size, offset)
        )
        offset = file.seek(compressed_size, os.SEEK_CUR)


@contextmanager
def map_archive(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        yield mapped


def decompress_member(
    archive: mmap.mmap, member: Member, max_bytes: int = MAX_RETURN_BYTES
) -> bytes | bytearray:
    """Return a member's content, verified against its stated size and CRC."""
    if member.flags & _ENCRYPTED_FLAG:
        raise UnreadableFileError("is encrypted")
    require_size_within_limit(member.size, max_bytes)
    max_size = _MAX_DEFLATE_RATIO * member.compressed_size
    if member.method == zipfile.ZIP_DEFLATED and member.size > max_size:
        raise UnreadableFileError("is damaged: its stated size is impossible")
    try:
        compressed = _read_compressed(archive, member, min(member.compressed_size, max_bytes))
        content = _decompress(compressed, member) if member.size else b""
    except NotImplementedError:
        raise UnreadableFileError(f"uses zip method {member.method}: use Deflate") from None
    except _DECOMPRESSION_ERRORS:
        raise UnreadableFileError("is damaged: it cannot be decompressed") from None
    if len(content) != member.size or deflate.crc32(content) != member.crc:
        raise UnreadableFileError("is damaged: it fails its CRC check")
    return content


def decompress_prefix(archive: mmap.mmap, member: Member, size: int) -> bytes:
    """Return up to `size` leading bytes of a Deflate member, unverified; b"" on any error."""
    try:
        return zlib.decompressobj(-15).decompress(_read_compressed(archive, member, size), size)
    except struct.error, zlib.error, OverflowError:
        return b""


def _read_compressed(archive: mmap.mmap, member: Member, size: int) -> bytes:
    *_, name_size, extra_size = _LOCAL_HEADER.unpack_from(archive, member.offset)
    start = member.offset + _LOCAL_HEADER.size + name_size + extra_size
    return archive[start : start + size]


def _decompress(compressed: bytes, member: Member) -> bytes | bytearray:
    if member.method == zipfile.ZIP_DEFLATED:
        return deflate.deflate_decompress(compressed, member.size)
    if member.method == _DEFLATE_64:
        # In small steps, because this inflater takes no limit and the stated size may be false.
        inflater, content = inflate64.Inflater(), bytearray()
        for start in range(0, len(compressed), 4096):
            content += inflater.inflate(compressed[start : start + 4096])
            if len(content) > member.size:
                break
        return content
    entry = zipfile.ZipInfo()
    entry.compress_type, entry.compress_size = member.method, len(compressed)
    entry.file_size = member.size
    return zipfile.ZipExtFile(io.BytesIO(compressed), "r", entry).read(member.size)
