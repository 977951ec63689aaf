"""Downloads selected columns of a remote Parquet file, by range requests."""

import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import ProgressCallback
from pulse990.tasks.sources.remote import RangeNotSupportedError, RemoteFile
from pulse990.tasks.storage.outputs import write_atomically

# Columns this close together are requested as one range.
_MAX_GAP_BYTES = 1 << 13

type _Range = tuple[int, int]


class _RangeReader(io.RawIOBase):
    """A seekable file that reads from `buffers`, by their start, or else requests the range.

    Arrow's own `pre_buffer` would request from threads that outlive a failure or an interrupt.
    """

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._position = file, 0
        self.buffers: dict[int, bytes] = {}

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size or 0)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, file_size = self._position, self._file.size or 0
        end = self._position = file_size if size < 0 else min(start + size, file_size)
        for offset, content in self.buffers.items():
            if offset <= start and end <= offset + len(content):
                return content[start - offset : end - offset]
        return self._file.read_range(start, end)


class ColumnDownload:
    """Copies the selected columns of a Parquet file to `path`, and any other file whole.

    `select_names` takes the file's column names, and returns those to download.
    Each row group is saved as it arrives, so a later attempt resumes after it.
    """

    def __init__(
        self, file: RemoteFile, path: Path, select_names: Callable[[Sequence[str]], list[str]]
    ) -> None:
        self.file, self.path, self.select_names = file, path, select_names
        self._reader = _RangeReader(file)

    def estimate_size(self) -> int:
        """Return the bytes that `fetch` has yet to transfer. This reads the Parquet footer."""
        if self.path.exists():
            return 0
        if not self._parquet:
            return self.file.size or 0
        ranges = chain.from_iterable(map(self._list_ranges, self._list_missing_row_groups()))
        return sum(end - start for start, end in ranges)

    def fetch(self, progress: ProgressCallback) -> None:
        if self.path.exists():
            return
        if not (parquet := self._parquet):
            self.file.download(self.path, progress)
            return
        names = self.select_names(parquet.schema_arrow.names)
        try:
            for index in self._list_missing_row_groups():
                for start, end in self._list_ranges(index):
                    self._reader.buffers[start] = self.file.read_range(start, end)
                table = parquet.read_row_group(index, names, use_threads=False)
                with write_atomically(self._get_checkpoint(index)) as temporary_path:
                    pq.write_table(table, temporary_path, compression="zstd")
                progress(sum(map(len, self._reader.buffers.values())))
                self._reader.buffers.clear()
        except pa.ArrowException as error:
            raise InputError(f"Cannot read {self.file.location} as Parquet: {error}") from None
        except RangeNotSupportedError:
            self.file.download(self.path, progress)
            return
        checkpoints = [self._get_checkpoint(index) for index in range(parquet.num_row_groups)]
        schema = parquet.schema_arrow.empty_table().select(names).schema
        with (
            write_atomically(self.path) as temporary_path,
            pq.ParquetWriter(temporary_path, schema, compression="zstd") as writer,
        ):
            for checkpoint in checkpoints:
                writer.write_table(pq.read_table(checkpoint, schema=schema))
        for checkpoint in checkpoints:
            checkpoint.unlink()

    @cached_property
    def _parquet(self) -> pq.ParquetFile | None:
        """The file, opened by range requests; None if it must be downloaded whole."""
        if self.path.suffix != ".parquet" or not self.file.size:
            return None
        # The reader reports a file that is not Parquet.
        with suppress(RangeNotSupportedError, pa.ArrowException):
            return pq.ParquetFile(self._reader, pre_buffer=False)
        return None

    def _list_missing_row_groups(self) -> list[int]:
        assert self._parquet
        indices = range(self._parquet.num_row_groups)
        return [index for index in indices if not self._get_checkpoint(index).exists()]

    def _list_ranges(self, index: int) -> list[_Range]:
        """Return the byte ranges of the selected columns in one row group."""
        assert self._parquet
        names = set(self.select_names(self._parquet.schema_arrow.names))
        row_group = self._parquet.metadata.row_group(index)
        ranges: list[_Range] = []
        for chunk in map(row_group.column, range(row_group.num_columns)):
            if chunk.path_in_schema in names:
                start = chunk.dictionary_page_offset or chunk.data_page_offset
                end = start + chunk.total_compressed_size
                if ranges and 0 <= start - ranges[-1][1] <= _MAX_GAP_BYTES:
                    start = ranges.pop()[0]
                ranges.append((start, end))
        return ranges

    def _get_checkpoint(self, index: int) -> Path:
        return self.path.with_name(f".row-group-{index}.parquet")
