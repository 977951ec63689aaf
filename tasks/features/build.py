"""Derives features from a stored panel: the whole table to train on, or only the rows to score."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pulse990.schemas.fields import ADDRESS
from pulse990.tasks.execution.parallel import map_in_processes, map_in_threads
from pulse990.tasks.execution.progress import create_progress_logger, log
from pulse990.tasks.features.derive import derive_features
from pulse990.tasks.panel.build import MIN_PARALLEL_SHARD_COUNT
from pulse990.tasks.panel.increments import Increment, find_increment
from pulse990.tasks.panel.provenance import Provenance
from pulse990.tasks.storage.partitions import (
    convert_to_arrow,
    list_shards,
    read_partitioned_table,
    read_shard,
    write_shard,
)
from pulse990.tasks.storage.patches import Patch, ShardIndex, create_ein_filter
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path

# No formula may use these: they can come from later years or from the directory.
_DESCRIPTIVE_COLUMNS = {*ADDRESS, "name", "county_fips", "foreign_country", "filing_id"}
_DESCRIPTIVE_COLUMNS |= {"ntee", "subsection", "ruling_year", "revoked"}

type Derive = Callable[[pa.Table], pa.Table]


def build_features(
    workspace: WorkspacePaths,
    panel_directory: Path,
    horizon: int,
    extra_inputs: Sequence[str],
    output_directory: Path,
) -> None:
    provenance = Provenance.load(panel_directory).extend("features", [horizon, extra_inputs])
    panel_path = get_table_path(panel_directory, "panel")
    output_path, shards = get_table_path(output_directory, "features"), list_shards(panel_path)
    derive = partial(_derive_table, horizon, extra_inputs)
    increment = find_increment(workspace, workspace.list_outputs("features"), provenance)
    if increment and (patches := increment.split_into_patches("features")):
        log.info("Updating features and outcomes")
        list(map_in_threads(partial(_update_shards, derive, panel_path, output_path), patches))
    else:
        log.info("Deriving features and outcomes")
        report_progress = create_progress_logger("Features", len(shards))
        build_shard = partial(_build_shard, derive, panel_path, output_path)
        for _ in map_in_processes(build_shard, shards, len(shards) >= MIN_PARALLEL_SHARD_COUNT):
            report_progress(1)
    provenance.save(output_directory)


def derive_latest_features(
    panel_directory: Path, horizon: int, input_names: Sequence[str], increment: Increment | None
) -> pd.DataFrame | None:
    """Return the latest row of each changed organization, or of every one; None for no rows."""
    panel_path = get_table_path(panel_directory, "panel")
    index, columns = ShardIndex.read(panel_path), _list_input_columns(panel_path)
    shards = index.shards

    def read_changed_rows(shard: int) -> pa.Table:
        if not increment:
            return read_shard(panel_path, shard, columns)
        eins = increment.changed_eins[index.assign_shards(increment.changed_eins) == shard]
        return read_shard(panel_path, shard, columns, create_ein_filter(eins))

    def derive_shards(job: np.ndarray) -> pa.Table | None:
        if not len(panel := pa.concat_tables(map(read_changed_rows, job))):
            return None
        features = derive_features(panel.to_pandas(), horizon, input_names)
        return convert_to_arrow(features[features.is_latest])

    jobs = np.array_split(shards, increment.count_jobs(len(shards)) if increment else len(shards))
    tables = list(filter(None, map_in_threads(derive_shards, jobs)))
    return pa.concat_tables(tables).to_pandas() if tables else None


def _list_input_columns(panel_path: Path) -> list[str]:
    names = pq.read_schema(next(panel_path.glob("*/*.parquet"))).names
    return [name for name in names if name not in _DESCRIPTIVE_COLUMNS]


def _derive_table(horizon: int, extra_inputs: Sequence[str], panel: pa.Table) -> pa.Table:
    return convert_to_arrow(derive_features(panel.to_pandas(), horizon, extra_inputs))


def _build_shard(derive: Derive, panel_path: Path, output_path: Path, shard: int) -> None:
    write_shard(
        derive(read_shard(panel_path, shard, _list_input_columns(panel_path))), output_path, shard
    )


def _update_shards(derive: Derive, panel_path: Path, output_path: Path, patch: Patch) -> None:
    panel = read_partitioned_table(
        panel_path, _list_input_columns(panel_path), create_ein_filter(patch.eins)
    )
    patch.apply(derive(panel) if len(panel) else None, output_path)
