"""Writes the tables that `export` reads from a region's results."""

from pathlib import Path

import pandas as pd

from pulse990.tasks.evaluate.tables import copy_backtest_tables, write_backtest_tables
from pulse990.tasks.report.summary import TrainingOutputs
from pulse990.tasks.storage.outputs import share_file
from pulse990.tasks.storage.parquet import write_table
from pulse990.tasks.storage.workspace import FIGURES, get_table_path

_DICTIONARY_COLUMNS = ["city", "state", "county", "form", "year", "horizon", "forecast_year"]
_DICTIONARY_COLUMNS += ["status", "risk_level", "outlook", "tags", "kind", "sector", "size"]


def write_score_tables(scores: pd.DataFrame, digests: pd.DataFrame, output_directory: Path) -> None:
    _write_table(scores, get_table_path(output_directory, "scores"))
    _write_table(digests, output_directory / FIGURES)


def write_forecast_tables(
    outputs: TrainingOutputs,
    forecasts: pd.DataFrame | None,
    predictions: pd.DataFrame | None,
    horizons: list[int],
    output_directory: Path,
) -> None:
    """Both tables hold the region's rows. None is the whole lake's, whose files are copied."""
    path = get_table_path(output_directory, "forecasts")
    if forecasts is None:
        share_file(get_table_path(outputs.model.directory, "horizons"), path)
    else:
        _write_table(forecasts.drop(columns="organization"), path)
    if predictions is None:
        copy_backtest_tables(outputs.evaluation.directory, output_directory)
    else:
        write_backtest_tables(predictions, horizons, output_directory)


def _write_table(table: pd.DataFrame, path: Path) -> None:
    write_table(table, path, _DICTIONARY_COLUMNS)
