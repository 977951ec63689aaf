"""Writes and reads the rows of the forecast log.

A forecast is an organization, base year and horizon. It counts as it was first published.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulse990.schemas.outcomes import OUTCOMES, STOPPED_FILING
from pulse990.tasks.panel.newest_year import find_newest_year
from pulse990.tasks.runs.forecast_log import find_unlogged_reports
from pulse990.tasks.runs.record import Run
from pulse990.tasks.storage.eins import (
    encode_year_keys,
    find_ein_indices,
    find_sorted_indices,
    parse_eins,
)
from pulse990.tasks.storage.outputs import write_atomically
from pulse990.tasks.storage.parquet import write_table
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path

KEY = ["ein", "year", "horizon"]
PROBABILITY_COLUMNS = [f"p_{name}" for name in (*OUTCOMES, STOPPED_FILING)]
# Probabilities and labels only, so that the log holds no name or filed figure.
_SCHEMA = pa.schema(
    {"ein": pa.large_string(), "year": pa.int64(), "horizon": pa.int64()}
    | dict.fromkeys(PROBABILITY_COLUMNS, pa.float64())
    | dict.fromkeys(["is_eligible", "on_watchlist"], pa.bool_())
    | {"published_at": pa.timestamp("us", "UTC")}
    | dict.fromkeys(["run", "model"], pa.large_string())
    | {"newest_year": pa.int64()}
)


@dataclass(frozen=True)
class _Publication:
    published_at: datetime
    model_id: str
    # From column names to a table that has at least those of them that were published.
    read: Callable[[list[str]], pa.Table]


class _SeenForecasts:
    def __init__(self) -> None:
        self._sorted_keys = np.array([-1])

    def select_new(self, table: pa.Table) -> pa.Table:
        """Return the forecasts that were in no table passed before."""
        years, horizons = (table[name].to_numpy() for name in ("year", "horizon"))
        keys = encode_year_keys(parse_eins(table["ein"]), years) * 10_000 + horizons
        is_new = find_sorted_indices(self._sorted_keys, keys) < 0
        # A stable sort merges sorted runs in linear time.
        merged = np.concatenate([self._sorted_keys, np.sort(keys[is_new])])
        self._sorted_keys = np.sort(merged, kind="stable")
        return table if is_new.all() else table.filter(is_new)


def write_new_forecasts(workspace: WorkspacePaths, run: Run, region: str, path: Path) -> None:
    """Write the report's forecasts, except those that its model has logged for `region`."""
    seen = _SeenForecasts()
    for publication in _iterate_logged(workspace, region):
        if publication.model_id == run.model_id and publication.published_at <= run.started:
            seen.select_new(publication.read(KEY))
    table = _read_report(workspace, run, region, _SCHEMA.names, seen)
    with write_atomically(path) as temporary_path:
        repetitive_columns = [name for name in _SCHEMA.names[1:] if name not in PROBABILITY_COLUMNS]
        write_table(table, temporary_path, repetitive_columns)


def read_first_publications(
    workspace: WorkspacePaths,
    region: str | None,
    columns: list[str],
    by_model: bool = False,
    model_id: str | None = None,
    row_filter: pc.Expression | None = None,
) -> pd.DataFrame | None:
    """Return `KEY` and `columns` for `region` or every region, or None if none was published.

    With `by_model`, each model's forecast counts. `row_filter` is on `KEY`.
    """
    publications = list(_iterate_logged(workspace, region)) + [
        _Publication(run.started, run.model_id, partial(_read_report, workspace, run, name))
        for run, name, _ in find_unlogged_reports(workspace, region)
    ]
    seen, tables = defaultdict[str | None, _SeenForecasts](_SeenForecasts), []
    # One report at a time, so that memory grows with the distinct forecasts only.
    for publication in sorted(publications, key=lambda publication: publication.published_at):
        if model_id in (None, publication.model_id):
            table = publication.read([*KEY, *columns])
            table = table if row_filter is None else table.filter(row_filter)
            tables.append(seen[publication.model_id if by_model else None].select_new(table))
    if not tables:
        return None
    return pa.concat_tables(tables).to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)


def _iterate_logged(workspace: WorkspacePaths, region: str | None) -> Iterator[_Publication]:
    for path in sorted(workspace.forecast_log.glob(f"{region or '*'}/[!.]*.parquet")):
        with pq.ParquetFile(path) as file:
            batch = next(file.iter_batches(1, columns=["published_at", "model"]), None)
        if batch:
            (row,) = batch.to_pylist()
            yield _Publication(row["published_at"], row["model"], partial(_read_logged, path))


def _read_logged(path: Path, columns: list[str]) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return _conform(file.read(columns), columns)


def _read_report(
    workspace: WorkspacePaths,
    run: Run,
    region: str,
    columns: list[str],
    seen: _SeenForecasts | None = None,
) -> pa.Table:
    directory = run.get_region_directory(workspace, region)
    horizon = run.training.horizon if run.training else 1
    scores_path, path = (get_table_path(directory, name) for name in ("scores", "forecasts"))
    # Storage format 1 has only the run's own horizon, in `scores`.
    with pq.ParquetFile(path if path.exists() else scores_path) as file:
        table = file.read([*KEY, *PROBABILITY_COLUMNS])
    if "horizon" not in table.column_names:
        table = table.append_column("horizon", pa.repeat(horizon, len(table)))
    table = seen.select_new(table) if seen else table

    with pq.ParquetFile(scores_path) as file:
        scores = file.read(["ein", "year", "status", "already_insolvent", "on_watchlist"])
    indices = pa.array(
        find_ein_indices(scores["ein"], table["ein"]), mask=table["horizon"].to_numpy() != horizon
    )
    is_eligible = pc.and_not(pc.equal(scores["status"], "active"), scores["already_insolvent"])
    table = table.append_column("is_eligible", is_eligible.take(indices))
    table = table.append_column("on_watchlist", scores["on_watchlist"].take(indices))
    constants = {
        "published_at": run.started,
        "run": run.id,
        "model": run.model_id,
        "newest_year": find_newest_year(scores["year"].to_pandas().value_counts().to_dict()),
    }
    for name, value in constants.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return _conform(table, columns)


def _conform(table: pa.Table, columns: list[str]) -> pa.Table:
    """A probability that an earlier release did not forecast is null."""
    return pa.table(
        [table[name] if name in table.column_names else pa.nulls(len(table)) for name in columns],
        columns,
    ).cast(pa.schema(map(_SCHEMA.field, columns)))
