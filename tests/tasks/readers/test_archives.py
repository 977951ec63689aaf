import shutil
import struct
import zipfile

import inflate64
import pytest

from pulse990.schemas.errors import InputError
from pulse990.tasks.readers import returns
from pulse990.tasks.storage.catalog import Catalog
from tests.support import (
    HEADER,
    build_return_xml,
    ingest_paths,
    read_export,
    write_archive,
    write_file,
)

EINS = [f"00{number:07}" for number in range(1, 8)]
RETURNS = [build_return_xml(ein) for ein in EINS]


class Deflate64:
    def __init__(self):
        deflater = inflate64.Deflater()
        self.compress, self.flush = deflater.deflate, deflater.flush


def test_deflate64(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "_check_compression", lambda _: None)
    monkeypatch.setattr(zipfile, "_get_compressor", lambda *_: Deflate64())
    with zipfile.ZipFile(tmp_path / "a.zip", "w", 9) as file:
        for ein, content in zip(EINS, RETURNS, strict=True):
            file.writestr(f"folder/{ein}_public.xml", content)
    ingest_paths(workspace, tmp_path / "a.zip")
    assert read_export(workspace, "filings").filing_id.tolist() == EINS


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_table_in_another_zip_method_is_read(workspace, tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as file:
        file.writestr("a/t.csv", f"{HEADER}\n123456789,2020,4,3,2,1")
    ingest_paths(workspace, tmp_path / "a.zip")
    assert read_export(workspace, "filings").revenue.tolist() == [4]


def test_zip64_with_surplus_bytes_after_its_end(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    content = write_archive(tmp_path / "a.zip", RETURNS).read_bytes()
    assert b"PK\x06\x06" in content
    ingest_paths(workspace, write_file(tmp_path / "a.zip", content + bytes(76)))
    assert read_export(workspace, "filings").ein.tolist() == EINS


@pytest.mark.parametrize(("offset", "cause"), [(16, "CRC"), (24, "damaged")])
def test_member_with_invalid_crc_or_size_is_rejected(workspace, tmp_path, offset, cause):
    content = bytearray(write_archive(tmp_path / "a.zip", RETURNS).read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + offset, 100)
    ingest_paths(workspace, write_file(tmp_path / "a.zip", content))
    assert read_export(workspace, "filings").ein.tolist() == EINS[1:]
    assert cause in read_export(workspace, "rejected").reason.item()


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_invalid_archive_is_rejected(workspace, tmp_path, content):
    with pytest.raises(InputError, match=r"a\.zip is not a whole zip archive"):
        ingest_paths(workspace, write_file(tmp_path / "a.zip", content))


def test_several_workers_read_the_same_as_one(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(returns, "_FILES_PER_CHUNK", 2)
    monkeypatch.setattr(returns, "_MIN_FILES_FOR_WORKERS", 0)
    ingest_paths(workspace, write_archive(tmp_path / "a.zip", RETURNS))
    assert read_export(workspace, "filings")[["ein", "source_row"]].values.tolist() == [
        [ein, index] for index, ein in enumerate(EINS, 1)
    ]


def test_reading_a_source_twice_or_under_another_name_changes_nothing(workspace, tmp_path):
    path = write_archive(tmp_path / "a.zip", RETURNS)
    ingest_paths(workspace, path)
    before, contents = read_export(workspace, "filings"), Catalog.load(workspace).list_batches()
    ingest_paths(workspace, path, shutil.copy(path, tmp_path / "copy.zip"))
    assert read_export(workspace, "filings").equals(before)
    assert Catalog.load(workspace).list_batches() == contents


def test_directory_retains_returns_of_deleted_files(workspace, tmp_path):
    first = write_file(tmp_path / "loose/deep/one.xml", RETURNS[0])
    ingest_paths(workspace, tmp_path / "loose")
    first.unlink()
    write_file(tmp_path / "loose/two.XML", RETURNS[1])
    ingest_paths(workspace, tmp_path / "loose")
    assert read_export(workspace, "filings").filing_id.tolist() == ["one", "two"]


@pytest.mark.parametrize("offset_from_end", [10, 6])
def test_archive_with_wrong_directory_size_or_offset_is_read(workspace, tmp_path, offset_from_end):
    content = bytearray(write_archive(tmp_path / "a.zip", RETURNS).read_bytes())
    struct.pack_into("<I", content, len(content) - offset_from_end, 99_999_999)
    ingest_paths(workspace, write_file(tmp_path / "a.zip", content))
    assert read_export(workspace, "filings").ein.tolist() == EINS
