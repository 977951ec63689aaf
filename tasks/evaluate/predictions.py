"""Stores and reads the held-out predictions, and selects their rows without copying the table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pulse990.tasks.execution.parallel import map_in_threads
from pulse990.tasks.storage.outputs import share_file
from pulse990.tasks.storage.workspace import HELD_OUT


def copy_held_out(fit_directories: list[Path], evaluation_directory: Path) -> None:
    for index, directory in enumerate(fit_directories):
        share_file(directory / HELD_OUT, evaluation_directory / f"{index:02}-{HELD_OUT}")


def read_held_out(evaluation_directory: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Return a row for each held-out organization, base year and horizon."""
    paths = sorted(evaluation_directory.glob(f"*-{HELD_OUT}"))

    def read_column(name: str) -> pd.Series:
        tables = [pq.ParquetFile(path).read([name], use_threads=False) for path in paths]
        table = pa.concat_tables(tables, promote_options="permissive")
        # Selecting rows from text in several chunks would concatenate them each time.
        return table.combine_chunks().to_pandas()[name]

    # By column, so that the table is never in memory twice.
    names = columns or pq.read_schema(paths[0]).names
    return pd.DataFrame(
        dict(zip(names, map_in_threads(read_column, names), strict=True)), copy=False
    )


def take_column(predictions: pd.DataFrame, name: str, row_indices: np.ndarray) -> np.ndarray:
    return predictions[name].to_numpy()[row_indices]


def find_complete_rows(
    predictions: pd.DataFrame, names: list[str], row_mask: np.ndarray | bool = True
) -> np.ndarray:
    """Return the indices of the rows in `row_mask` that have no null in the columns `names`."""
    for name in names:
        row_mask = row_mask & ~np.isnan(predictions[name].to_numpy())
    return np.flatnonzero(row_mask)


def find_observed_rows(predictions: pd.DataFrame) -> np.ndarray:
    """Return the indices of the first horizon's predictions whose outcomes were filed."""
    is_first_horizon = (predictions.horizon == predictions.horizon.min()).to_numpy()
    return find_complete_rows(predictions, ["deficit"], is_first_horizon)


def select_rows(
    predictions: pd.DataFrame, names: list[str], row_indices: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame({name: predictions[name].array[row_indices] for name in names}, copy=False)


def number_organizations(predictions: pd.DataFrame) -> pd.DataFrame:
    """Add the column `organization`: the codes by which intervals are clustered."""
    return predictions.assign(organization=pd.factorize(predictions.ein)[0])
