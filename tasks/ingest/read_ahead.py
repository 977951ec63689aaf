"""Stages several small archives and tables in worker processes, while earlier ones are validated.

A large source is split among the cores by its reader. For a small one alone, starting workers
costs more than it saves.
"""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from logging.handlers import BufferingHandler
from sys import maxsize

from pulse990.tasks.execution.parallel import count_workers, map_in_processes
from pulse990.tasks.execution.progress import log
from pulse990.tasks.ingest.staging import StagedBatch, get_batch_name, stage_source
from pulse990.tasks.readers.file_types import TEXT_SUFFIXES, get_suffix
from pulse990.tasks.sources.local import Source
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.workspace import WorkspacePaths

# About 12,000 of the IRS's returns, from which the reader starts workers itself.
_SMALL_SOURCE_BYTES = 75_000_000
# These bytes hold the name of the first member, also after a directory's entry.
_HEAD_BYTES = 512

# A batch or an error, and the level and text of each message that the worker logged.
type _WorkerResult = tuple[StagedBatch | Exception, list[tuple[int, str]]]


class ReadAhead:
    """Starts the workers. Call `stage` for each source in `locations`, in that order."""

    def __init__(self, workspace: WorkspacePaths, sources: Sequence[Source]) -> None:
        sizes = {source.location: _get_small_source_size(source) for source in sources}
        is_worthwhile = count_workers() > 1 and sum(sizes.values()) >= _SMALL_SOURCE_BYTES
        selected = [source for source in sources if is_worthwhile and sizes[source.location]]
        if len(selected) % count_workers() == 1:
            # The last would be read with the other cores idle, so the caller reads the first.
            del selected[0]
        self._workspace = workspace
        self.locations = [source.location for source in selected]
        self._results: Iterator[_WorkerResult] = iter([])
        if selected:
            log.info("Reading %d files in parallel", len(selected))
            self._results = map_in_processes(
                partial(_stage_in_worker, workspace), selected, use_processes=True
            )

    def stage(self, source: Source) -> StagedBatch:
        """Return what `stage_source` would return now, or raise its error."""
        staged, messages = next(self._results)
        if isinstance(staged, StagedBatch) and self._depends_on_catalog(staged):
            if staged.directory:
                shutil.rmtree(staged.directory)
            return stage_source(self._workspace, source)
        for level, message in messages:
            log.log(level, "%s", message)
        if isinstance(staged, Exception):
            raise staged
        return staged

    def _depends_on_catalog(self, staged: StagedBatch) -> bool:
        """Since the worker loaded the catalog, a commit may have added or removed this batch."""
        name = get_batch_name(staged.source.location, staged.record)
        return bool(staged.record.batch) or name in Catalog.load(self._workspace).batches


def _get_small_source_size(source: Source) -> int:
    """Return the size of a small text table or archive of XML returns, and 0 for other sources."""
    suffix = get_suffix(source.path.name)
    if suffix in (".zip", *TEXT_SUFFIXES) and not source.parts:
        # `stage_source` reports a file that cannot be opened.
        with suppress(OSError), source.path.open("rb") as file:
            size = source.path.stat().st_size
            if size < _SMALL_SOURCE_BYTES and (
                suffix != ".zip" or b".xml" in file.read(_HEAD_BYTES).lower()
            ):
                return size
    return 0


def _stage_in_worker(workspace: WorkspacePaths, source: Source) -> _WorkerResult:
    """Return an error instead of raising it, which would cancel the other sources."""
    handler, level = BufferingHandler(maxsize), log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    result: StagedBatch | Exception
    try:
        result = stage_source(workspace, source)
    except Exception as error:
        result = error
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return result, [(record.levelno, record.getMessage()) for record in handler.buffer]
