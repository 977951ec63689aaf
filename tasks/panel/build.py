"""Writes the panel: from all filings, or as an earlier panel with some organizations replaced."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pulse990.schemas.geography import list_counties
from pulse990.tasks.execution.parallel import map_in_processes, map_in_threads
from pulse990.tasks.execution.progress import create_progress_logger, format_count, log
from pulse990.tasks.panel.derive import derive_panel, select_latest_years
from pulse990.tasks.panel.increments import find_increment
from pulse990.tasks.panel.provenance import Provenance
from pulse990.tasks.panel.shards import choose_boundaries, partition_by_ein, read_shard_inputs
from pulse990.tasks.storage.eins import parse_eins
from pulse990.tasks.storage.outputs import create_temporary_directory
from pulse990.tasks.storage.parquet import open_writer
from pulse990.tasks.storage.partitions import convert_to_arrow, write_shard
from pulse990.tasks.storage.patches import Patch, create_ein_filter
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path

# With fewer shards, starting processes costs more than it saves.
MIN_PARALLEL_SHARD_COUNT = 4
_ROW_GROUP_SIZE = 1 << 14
_DICTIONARY_COLUMNS = ["state", "county", "ntee", "filed_ntee", "form", "source"]


def build_panel(workspace: WorkspacePaths, provenance: Provenance, output_directory: Path) -> None:
    batches, input_directory = list(provenance.batches), create_temporary_directory(workspace)
    increment = find_increment(workspace, workspace.list_outputs("panel"), provenance)
    if increment and (patches := increment.split_into_patches("panel")):
        log.info(
            "Updating the panel for %s", format_count(len(increment.changed_eins), "organization")
        )
        boundaries = np.array([patch.min_ein for patch in patches[1:]])
        row_filter = create_ein_filter(increment.changed_eins)
        with ThreadPoolExecutor(1) as executor:
            # A second of Python, which overlaps with Arrow's reading.
            executor.submit(list_counties)
            partition_by_ein(workspace, batches, boundaries, row_filter, input_directory)
        # Threads suffice, because most of the work is Arrow's.
        latest_rows = map_in_threads(
            partial(_update_shards, input_directory, increment.base_directory, output_directory),
            enumerate(patches),
        )
    else:
        log.info("Building the panel")
        boundaries = choose_boundaries(workspace, batches)
        partition_by_ein(workspace, batches, boundaries, None, input_directory)
        latest_rows = map_in_processes(
            partial(_build_shard, input_directory, output_directory),
            range(len(boundaries) + 1),
            len(boundaries) + 1 >= MIN_PARALLEL_SHARD_COUNT,
        )
    _write_organizations(latest_rows, len(boundaries) + 1, output_directory)
    shutil.rmtree(input_directory)
    provenance.save(output_directory)


def _write_organizations(tables: Iterator[pa.Table], table_count: int, directory: Path) -> None:
    report_progress, first = create_progress_logger("Panel", table_count), next(tables)
    path = get_table_path(directory, "organizations")
    with open_writer(path, first.schema, _DICTIONARY_COLUMNS) as writer:
        for table in filter(len, chain([first], tables)):
            writer.write_table(table, _ROW_GROUP_SIZE)
            report_progress(1)


def _build_shard(input_directory: Path, output_directory: Path, shard: int) -> pa.Table:
    """Write one shard, and return its organizations' latest rows."""
    panel = derive_panel(*read_shard_inputs(input_directory, shard))
    write_shard(convert_to_arrow(panel), get_table_path(output_directory, "panel"), shard)
    latest = select_latest_years(panel).assign(part=shard)
    return pa.Table.from_pandas(latest, preserve_index=False)


def _update_shards(
    input_directory: Path, base_directory: Path, output_directory: Path, job: tuple[int, Patch]
) -> pa.Table:
    """Write one patch's shards, and return all their organizations' latest rows."""
    patch_index, patch = job
    latest = pq.read_table(
        get_table_path(base_directory, "organizations"), filters=patch.create_range_filter()
    )
    is_kept = ~np.isin(parse_eins(latest["ein"]), patch.eins)
    filings, directory = read_shard_inputs(input_directory, patch_index)
    if not len(filings):
        patch.apply(None, get_table_path(output_directory, "panel"))
        return latest.filter(is_kept)
    panel = derive_panel(filings, directory)
    patch.apply(convert_to_arrow(panel), get_table_path(output_directory, "panel"))
    changed = select_latest_years(panel)
    changed = changed.assign(part=patch.index.assign_shards(parse_eins(changed.ein)))
    changed_rows = pa.Table.from_pandas(changed, latest.schema, preserve_index=False)
    latest = pa.concat_tables([latest, changed_rows])
    indices = np.flatnonzero(np.append(is_kept, np.ones(len(changed), bool)))
    return latest.take(indices[np.argsort(parse_eins(latest["ein"])[indices], kind="stable")])
