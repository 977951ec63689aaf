"""Writes the tables `backtest` and `range_backtest` of held-out predictions."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pulse990.schemas.outcomes import OUTCOMES, STOPPED_FILING
from pulse990.schemas.quantities import QUANTILE_LEVELS, QUANTITIES
from pulse990.tasks.evaluate.predictions import find_complete_rows, take_column
from pulse990.tasks.evaluate.ranges import find_range_rows
from pulse990.tasks.storage.outputs import share_file
from pulse990.tasks.storage.parquet import open_writer
from pulse990.tasks.storage.workspace import get_table_path

_DICTIONARY_COLUMNS = ["year", "horizon", "fold", "outcome", "quantity", "persistence", "base_rate"]


def write_backtest_tables(
    predictions: pd.DataFrame, horizons: list[int], output_directory: Path
) -> None:
    """`horizons` starts with the run's own."""
    path = get_table_path(output_directory, "range_backtest")
    _write_parts(_iterate_range_parts(predictions), path)
    for horizon in horizons:
        name = "backtest" if horizon == horizons[0] else f"backtest-{horizon}"
        parts = _iterate_outcome_parts(predictions, predictions.horizon.to_numpy() == horizon)
        _write_parts(parts, get_table_path(output_directory, name))


def copy_backtest_tables(source_directory: Path, output_directory: Path) -> None:
    for path in source_directory.glob("*backtest*"):
        share_file(path, output_directory / path.name)


def _iterate_outcome_parts(predictions: pd.DataFrame, row_mask: np.ndarray) -> Iterator[pa.Table]:
    for name in (*OUTCOMES, STOPPED_FILING):
        indices = find_complete_rows(predictions, [name, f"p_{name}"], row_mask)
        sources = {
            "probability": f"p_{name}",
            "persistence": f"persistence_{name}",
            "base_rate": f"base_rate_{name}",
            "reconstructed": "reconstructed",
        }
        yield pa.table(
            _take_keys(predictions, ["year", "fold"], indices)
            | {"outcome": _repeat_text(name, len(indices))}
            | {"actual": take_column(predictions, name, indices).astype(np.int64)}
            | {key: take_column(predictions, source, indices) for key, source in sources.items()}
        )


def _iterate_range_parts(predictions: pd.DataFrame) -> Iterator[pa.Table]:
    for name in QUANTITIES:
        indices = find_range_rows(predictions, name)
        sources = {"actual": f"later_{name}"} | {key: f"{name}_{key}" for key in QUANTILE_LEVELS}
        yield pa.table(
            _take_keys(predictions, ["year", "horizon", "fold"], indices)
            | {"quantity": _repeat_text(name, len(indices))}
            | {
                key: take_column(predictions, source, indices).astype(np.int64)
                for key, source in sources.items()
            }
        )


def _take_keys(predictions: pd.DataFrame, names: list[str], row_indices: np.ndarray) -> dict:
    return {"ein": pa.array(predictions.ein).take(row_indices)} | {
        name: take_column(predictions, name, row_indices) for name in names
    }


def _repeat_text(text: str, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.large_string()), count)


def _write_parts(parts: Iterable[pa.Table], path: Path) -> None:
    first_part = next(parts := iter(parts))
    with open_writer(path, first_part.schema, _DICTIONARY_COLUMNS) as writer:
        writer.write_table(first_part)
        for part in parts:
            writer.write_table(part.cast(first_part.schema))
