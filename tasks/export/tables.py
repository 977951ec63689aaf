"""Reads a named table from the lake or from a run's results, and exports it."""

from pathlib import Path
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.errors import InputError, suggest_closest
from pulse990.schemas.table_names import TABLE_NAMES, LakeTableName
from pulse990.schemas.tables import REJECTED
from pulse990.tasks.export.files import require_safe_output, require_table_suffix, write_table
from pulse990.tasks.panel.current import get_current_panel, plan_panel
from pulse990.tasks.regions.registry import DEFAULT_REGION, load_region, normalize_region_name
from pulse990.tasks.runs.record import load_run
from pulse990.tasks.runs.selection import find_region_run
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.checksums import verify_checksums
from pulse990.tasks.storage.lake import drop_duplicate_filings, read_all
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path


def export_table(
    workspace: WorkspacePaths,
    table_name: str,
    output_path: Path,
    region: str | None,
    run_id: str | None,
    horizon: int | None = None,
) -> int:
    """Write the table to `output_path`, and return its row count."""
    require_table_suffix(output_path)
    require_safe_output(workspace, output_path)
    table = read_table(workspace, table_name, region, run_id, horizon)
    write_table(table, table_name, output_path)
    return len(table)


def read_table(
    workspace: WorkspacePaths,
    table_name: str,
    region: str | None,
    run_id: str | None,
    horizon: int | None = None,
) -> pa.Table:
    if table_name not in TABLE_NAMES:
        raise InputError(
            f"There is no table {table_name!r}.{suggest_closest(table_name, TABLE_NAMES)} "
            f"The tables are: {', '.join(TABLE_NAMES)}."
        )
    region = region and normalize_region_name(workspace, region)
    if table_name in get_args(LakeTableName):
        if horizon is not None:
            raise InputError(f"--horizon does not apply to {table_name}, which has no forecasts.")
        table = _read_lake_table(workspace, table_name, run_id)
        table = _filter_by_region(workspace, table, table_name, region)
    elif table_name == "track_record":
        table = _filter_by_horizon(_read_track_record(workspace, region, run_id), horizon)
    else:
        table = _read_result_table(workspace, table_name, region, run_id, horizon)
    return table.replace_schema_metadata()


def _read_result_table(
    workspace: WorkspacePaths,
    table_name: str,
    region: str | None,
    run_id: str | None,
    horizon: int | None,
) -> pa.Table:
    run, region = find_region_run(workspace, region, run_id)
    directory = verify_checksums(run.get_region_directory(workspace, region))
    if not (path := get_table_path(directory, table_name)).exists():
        raise InputError(
            f"Run {run.id} has no {table_name} table, because an earlier version of pulse990 made "
            f"it. `pulse990 run {region}` makes one."
        )
    if table_name in ("forecasts", "range_backtest"):
        return _filter_by_horizon(pq.read_table(path), horizon)
    assert run.training
    if horizon is None or horizon == run.training.horizon:
        return pq.read_table(path)
    if table_name == "scores":
        raise InputError(
            f"scores has only the horizon {run.training.horizon}. Export forecasts for the others."
        )
    paths = {int(path.stem.partition("-")[2]): path for path in directory.glob("backtest-*")}
    _require_horizon(horizon, [run.training.horizon, *paths])
    return pq.read_table(paths[horizon])


def _read_track_record(
    workspace: WorkspacePaths, region: str | None, run_id: str | None
) -> pa.Table:
    from pulse990.tasks.runs.track_record import read_track_record
    from pulse990.tasks.storage.partitions import convert_to_arrow

    table = read_track_record(workspace, region, run_id)
    # A pruned run has no record any more, but its forecasts are still in the log.
    if run_id and table.empty and not load_run(workspace, run_id).published:
        raise InputError(f"Run {run_id} was not published, so it has no track record.")
    return convert_to_arrow(table)


def _filter_by_horizon(table: pa.Table, horizon: int | None) -> pa.Table:
    if horizon is None or not len(table):
        return table
    _require_horizon(horizon, table["horizon"].unique().to_pylist())
    return table.filter(pc.field("horizon") == horizon)


def _require_horizon(horizon: int, horizons: list[int]) -> None:
    if horizon not in horizons:
        raise InputError(
            f"There is no horizon {horizon} in these results, only "
            f"{', '.join(map(str, sorted(horizons)))}. A run forecasts one, two and three times "
            "its own horizon, as far as the lake has the years to backtest them."
        )


def _read_lake_table(workspace: WorkspacePaths, table_name: str, run_id: str | None) -> pa.Table:
    from pulse990.tasks.storage.partitions import read_partitioned_table

    if run_id and table_name != "panel":
        raise InputError(f"--run does not apply to {table_name}, which always comes from the lake.")
    if run_id:
        if "panel" not in (run := load_run(workspace, run_id)).stages:
            raise InputError(f"Run {run_id} built no panel. Choose another from `pulse990 status`.")
        directory = run.get_output_directory(workspace, "panel")
        if run.batches and not directory.exists():
            directory = plan_panel(workspace, run.batches).execute().directory
        verify_checksums(directory)
        return read_partitioned_table(get_table_path(directory, "panel"))
    catalog = Catalog.load(workspace)
    if not catalog.sources:
        raise InputError(
            f"The lake in {workspace.root} is empty. Start with `pulse990 ingest SOURCE`."
        )
    catalog.verify_checksums(workspace)
    if table_name == "panel":
        return read_partitioned_table(get_table_path(get_current_panel(workspace), "panel"))
    table = read_all(workspace, catalog, table_name)
    if table_name == "filings":
        sort_keys = [(name, "ascending") for name in ("ein", "year", "filing_id")]
        return drop_duplicate_filings(table).sort_by(sort_keys)
    rejected_sources = [
        {"source": location, "reason": record.rejection_reason}
        for location, record in catalog.sources.items()
        if record.rejection_reason
    ]
    return pa.concat_tables([table, pa.Table.from_pylist(rejected_sources, REJECTED)])


def _filter_by_region(
    workspace: WorkspacePaths, table: pa.Table, table_name: str, region: str | None
) -> pa.Table:
    if region is None or region == DEFAULT_REGION:
        return table
    if table_name == "rejected":
        raise InputError("Rejected rows have no reliable address: export them without --region.")
    from pulse990.tasks.regions.members import list_member_eins

    member_eins = list_member_eins(workspace, load_region(workspace, region))
    return table.filter(pc.is_in(table["ein"], pa.array(member_eins, pa.string())))
