"""Finds a stored output to update, and the organizations whose inputs have changed since it."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pulse990.tasks.execution.parallel import count_workers
from pulse990.tasks.panel.inputs import INPUT_SCHEMAS, read_input
from pulse990.tasks.panel.provenance import Provenance
from pulse990.tasks.panel.shards import FILINGS_PER_SHARD
from pulse990.tasks.storage.catalog import find_corrupt_batch_file
from pulse990.tasks.storage.checksums import find_corrupt_file
from pulse990.tasks.storage.eins import parse_eins
from pulse990.tasks.storage.patches import Patch, ShardIndex, split_into_patches
from pulse990.tasks.storage.workspace import PROVENANCE, WorkspacePaths, get_table_path

# Beyond this share of the organizations, a rebuild is faster.
_MAX_CHANGED_SHARE = 0.5
# Updates keep the shard boundaries. Beyond this size, a rebuild chooses new ones.
_MAX_ROWS_PER_SHARD = 3 * FILINGS_PER_SHARD
# These hash alike whether or not the column has a null.
_NULLABLE_TYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


@dataclass(frozen=True)
class Increment:
    base_directory: Path
    # As integers. An organization that is new, or has left the lake, is among them.
    changed_eins: np.ndarray
    changed_share: float

    def split_into_patches(self, table: str) -> list[Patch] | None:
        """Return patches of about a shard's changed rows each, or None if a rebuild is due."""
        directory = get_table_path(self.base_directory, table)
        index = ShardIndex.read(directory)
        if index.row_counts.max() > _MAX_ROWS_PER_SHARD:
            return None
        job_count = self.count_jobs(len(index.shards))
        return split_into_patches(directory, index, self.changed_eins, job_count)

    def count_jobs(self, shard_count: int) -> int:
        """Return into how many parts to split the changed rows: at most a shard's worth each."""
        round_count = max(1, math.ceil(self.changed_share * shard_count / count_workers()))
        return min(shard_count, round_count * count_workers())


def find_increment(
    workspace: WorkspacePaths, directories: Iterable[Path], provenance: Provenance
) -> Increment | None:
    """Return how `provenance` differs from that of the closest usable output in `directories`."""
    candidates = {
        directory: base
        for directory in directories
        if (directory / PROVENANCE).exists()
        and not find_corrupt_file(directory, PROVENANCE)
        and (base := Provenance.load(directory)).derivation == provenance.derivation
    }
    if not candidates:
        return None
    directory = min(
        candidates, key=lambda d: len(candidates[d].batches.keys() ^ provenance.batches)
    )
    base_batches = candidates[directory].batches
    if find_corrupt_file(directory) or any(
        find_corrupt_batch_file(workspace.locate_batch_file, name, crcs)
        for name, crcs in base_batches.items()
        if name not in provenance.batches
    ):
        return None
    eins, share = _find_changed_eins(workspace, tuple(base_batches), tuple(provenance.batches))
    return Increment(directory, eins, share) if share <= _MAX_CHANGED_SHARE else None


# The panel, the features and the forecasts each ask. A batch's name identifies its content.
@lru_cache(maxsize=1)
def _find_changed_eins(
    workspace: WorkspacePaths, before: tuple[str, ...], after: tuple[str, ...]
) -> tuple[np.ndarray, float]:
    """Return the filers whose input rows differ, and their share of all filers."""
    filers = _read_eins(workspace, ["filings"], {*before, *after})
    common_count = len(list(takewhile(bool, map(operator.eq, before, after, strict=False))))
    before, after = before[common_count:], after[common_count:]
    if before and after:
        hashes = {name: _hash_rows(workspace, name) for name in {*before, *after}}
        old, new = (_combine_hashes([hashes[n] for n in names]) for names in (before, after))
        changed = pd.concat([old, new]).drop_duplicates(keep=False).ein.to_numpy()
    else:
        changed = _read_eins(workspace, list(INPUT_SCHEMAS), before + after)
    eins = filers[np.isin(filers, changed)]
    return eins, len(eins) / len(filers)


def _read_eins(
    workspace: WorkspacePaths, tables: Sequence[str], batches: Iterable[str]
) -> np.ndarray:
    eins = [
        parse_eins(read_input(workspace, table, name, columns=["ein"])["ein"])
        for name in batches
        for table in tables
    ]
    return pd.unique(np.concatenate([np.empty(0, np.int64), *eins]))


def _hash_rows(workspace: WorkspacePaths, batch: str) -> pd.DataFrame:
    tables = []
    for table in INPUT_SCHEMAS:
        rows = read_input(workspace, table, batch)
        frame = rows.to_pandas(date_as_object=False, types_mapper=_NULLABLE_TYPES.get)
        hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
        tables.append(pd.DataFrame({"ein": parse_eins(rows["ein"]), "hash": hashes}))
    return pd.concat(tables)


def _combine_hashes(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Return one hash for each EIN. It depends on the order of the rows, which breaks ties."""
    rows = pd.concat(tables, ignore_index=True)
    positions = rows.groupby("ein").cumcount().to_numpy(np.uint64)
    return (rows.hash * (2 * positions + 1)).groupby(rows.ein).sum().rename("hash").reset_index()
