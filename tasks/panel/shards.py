"""Partitions the lake's rows into shards by EIN range, each of which fits in memory."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pulse990.tasks.execution.parallel import map_in_threads
from pulse990.tasks.panel.inputs import INPUT_SCHEMAS, read_input
from pulse990.tasks.storage.eins import parse_eins
from pulse990.tasks.storage.lake import read_usable_batch
from pulse990.tasks.storage.partitions import split_by_key
from pulse990.tasks.storage.workspace import WorkspacePaths

FILINGS_PER_SHARD = 120_000


def choose_boundaries(workspace: WorkspacePaths, batches: Sequence[str]) -> np.ndarray:
    """Return the first EIN of each shard but the first."""
    eins = np.concatenate(
        [parse_eins(read_usable_batch(workspace, name, ["ein"])["ein"]) for name in batches]
    )
    eins.sort()
    return np.unique(eins[::FILINGS_PER_SHARD])[1:]


def partition_by_ein(
    workspace: WorkspacePaths,
    batches: Sequence[str],
    boundaries: np.ndarray,
    row_filter: pc.Expression | None,
    output_directory: Path,
) -> None:
    """Write each shard's filings and directory entries, in ingestion order."""
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    for table, schema in INPUT_SCHEMAS.items():

        def split_batch(name: str, table: str = table) -> dict[int, pa.Table]:
            rows = read_input(workspace, table, name, row_filter)
            return split_by_key(rows, np.searchsorted(boundaries, parse_eins(rows["ein"]), "right"))

        with ExitStack() as stack:
            writers = [
                stack.enter_context(
                    pa.ipc.new_stream(output_directory / f"{table}-{i}", schema, options=options)
                )
                for i in range(len(boundaries) + 1)
            ]
            for parts in map_in_threads(split_batch, batches):
                for shard, part in parts.items():
                    writers[shard].write_table(part)


def read_shard_inputs(directory: Path, shard: int) -> tuple[pa.Table, pa.Table]:
    def read(table: str) -> pa.Table:
        with pa.OSFile(f"{directory / table}-{shard}") as file:
            return pa.ipc.open_stream(file).read_all()

    return read("filings"), read("directory")
