"""Finds what the lake shows of the outcomes of published forecasts."""

from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from pulse990.schemas.outcomes import OUTCOMES, STOPPED_FILING
from pulse990.tasks.features import stopped_filing
from pulse990.tasks.features.labels import (
    LABEL_INPUTS,
    compute_outcome_labels,
    encode_later_filings,
)
from pulse990.tasks.storage.eins import encode_year_keys, find_sorted_indices, parse_eins
from pulse990.tasks.storage.partitions import read_partitioned_table
from pulse990.tasks.storage.workspace import get_table_path


class Actuals:
    """Reads each part of a panel once, when a forecast first needs it."""

    def __init__(self, panel_directory: Path) -> None:
        self._table_path = get_table_path(panel_directory, "panel")
        latest = pq.read_table(
            get_table_path(panel_directory, "organizations"), columns=["ein", "year"]
        )
        # Sorted by EIN.
        self._eins, self._latest_years = parse_eins(latest["ein"]), latest["year"].to_numpy()
        self.max_year = int(self._latest_years.max())
        self._stopped_filing: dict[int, np.ndarray] = {}

    def attach(self, log: pd.DataFrame) -> pd.DataFrame:
        """Add a column for each outcome; null until the lake shows it."""
        eins, years, horizons = parse_eins(log.ein), log.year.to_numpy(), log.horizon.to_numpy()
        keys, forecast_years = encode_year_keys(eins, years), years + horizons
        latest_indices = find_sorted_indices(self._eins, eins)
        is_due = (latest_indices >= 0) & (forecast_years <= self._latest_years[latest_indices])
        # If its forecast year was already in the lake, an absence was known, and no forecast.
        is_testable = log[f"p_{STOPPED_FILING}"].notna() & (forecast_years > log.newest_year)
        actuals = {name: np.full(len(log), np.nan) for name in (*OUTCOMES, STOPPED_FILING)}
        for horizon in pd.unique(horizons).tolist():
            is_selected = horizons == horizon
            if len(indices := np.flatnonzero(is_selected & is_due)):
                for name, labels in self._compute_labels(keys[indices], horizon).items():
                    actuals[name][indices] = labels
            is_selected &= is_testable.to_numpy()
            is_selected &= forecast_years + _count_waiting_years(horizon) <= self.max_year
            if len(indices := np.flatnonzero(is_selected)):
                labels = np.append(self._get_stopped_filing(horizon), np.nan)
                actuals[STOPPED_FILING][indices] = labels[self._find_rows(keys[indices])]
        return log.assign(**actuals)

    def count_labeled_rows(self, horizon: int) -> pd.Series:
        """Return, by year, the number of rows whose outcome the panel shows."""
        is_labeled = pd.Series(self._find_rows(self._keys + horizon) >= 0)
        return is_labeled.groupby(self._panel.year).sum()

    @cached_property
    def _panel(self) -> pd.DataFrame:
        return self._read_panel(LABEL_INPUTS)

    @cached_property
    def _keys(self) -> np.ndarray:
        return encode_year_keys(self._panel.ein.to_numpy(), self._panel.year.to_numpy())

    def _read_panel(self, columns: list[str]) -> pd.DataFrame:
        table = read_partitioned_table(self._table_path, columns)
        return (
            table.drop_columns("ein")
            .to_pandas(date_as_object=False)
            .assign(ein=parse_eins(table["ein"]))
        )

    def _find_rows(self, keys: np.ndarray) -> np.ndarray:
        """Return the panel's row index of each key, or -1."""
        return find_sorted_indices(self._keys, keys)

    def _compute_labels(self, keys: np.ndarray, horizon: int) -> dict[str, np.ndarray]:
        base_indices, later_indices = self._find_rows(keys), self._find_rows(keys + horizon)
        indices = np.union1d(base_indices, later_indices)
        rows = self._panel.take(indices[indices >= 0])
        labels = compute_outcome_labels(rows, horizon)
        return {name: labels[name].reindex(base_indices).to_numpy() for name in OUTCOMES}

    def _get_stopped_filing(self, horizon: int) -> np.ndarray:
        """Return the label of each row of the panel."""
        if horizon not in self._stopped_filing:
            rows = self._read_panel(["reconstructed", "form", "period_end"])
            rows = rows.join(encode_later_filings(rows, horizon))
            coverage = stopped_filing.measure_coverage(rows, horizon)
            labels = stopped_filing.compute_stopped_filing(rows, coverage)
            self._stopped_filing[horizon] = labels.to_numpy()
        return self._stopped_filing[horizon]


@lru_cache(maxsize=1)
def load_actuals(panel_directory: Path) -> Actuals:
    """A run's check for drift and all of its reports share one."""
    return Actuals(panel_directory)


def _count_waiting_years(horizon: int) -> int:
    """Return the fewest years after the forecast year that the lake needs to show an absence.

    The window skips the years that a lake of every nth year lacks, and n divides `horizon`.
    """
    return stopped_filing.WINDOW_YEARS - 1 if horizon < stopped_filing.WINDOW_YEARS else 0
