"""Writes the tables that are stored with a final model: its forecasts, and the peer groups."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd

from pulse990.tasks.model.forecasts import Predictions
from pulse990.tasks.model.peers import PeerGroups, read_peer_columns
from pulse990.tasks.panel.newest_year import read_newest_year
from pulse990.tasks.panel.provenance import Provenance
from pulse990.tasks.storage.eins import find_ein_indices
from pulse990.tasks.storage.parquet import write_table
from pulse990.tasks.storage.workspace import FORECASTS, get_table_path

_ROW_GROUP_SIZE = 1 << 14


def write_final_tables(
    predictions: Predictions,
    panel_directory: Path,
    output_directory: Path,
) -> None:
    """`predictions` covers every organization of the panel."""
    write = partial(write_table, row_group_size=_ROW_GROUP_SIZE)
    with ThreadPoolExecutor(1) as executor:
        writes = [
            executor.submit(write, table, get_table_path(output_directory, name))
            for name, table in vars(predictions).items()
        ]
        organizations = read_peer_columns(panel_directory)
        indices = find_ein_indices(predictions.details.ein, organizations.ein)
        peers = PeerGroups.build(
            organizations.assign(
                revenue_volatility=predictions.details.revenue_volatility.to_numpy()[indices]
            ),
            read_newest_year(get_table_path(panel_directory, "panel")),
        )
        writes.append(executor.submit(peers.save, output_directory))
        forecasts = predictions.add_reasons(peers.assign_groups(organizations))
        write(forecasts, output_directory / FORECASTS)
    for future in writes:
        future.result()
    Provenance.load(panel_directory).save(output_directory)


def read_predictions(model_directory: Path) -> Predictions:
    return Predictions(
        *(pd.read_parquet(get_table_path(model_directory, n)) for n in ("horizons", "details"))
    )
