"""What a model predicts for organizations from their own figures, before peers are quoted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pulse990.schemas.quantities import RANGE_COLUMNS
from pulse990.tasks.model.model import Model
from pulse990.tasks.model.reasons import InputQuantiles, format_reasons, select_warning_signs
from pulse990.tasks.storage.eins import find_ein_indices, parse_eins


@dataclass(frozen=True)
class Predictions:
    """Both tables are sorted by EIN."""

    # The `forecasts` table: one row for each organization and horizon.
    horizons: pd.DataFrame
    # One row for each organization: its warning signs, and what later steps need of its features.
    details: pd.DataFrame

    @classmethod
    def compute(cls, model: Model, baseline: InputQuantiles, rows: pd.DataFrame) -> Predictions:
        """`rows` are the latest rows of the features table."""
        inputs, tables = model.metadata.preprocessor.transform(rows), []
        forecasts = model.predict_horizons(rows, inputs)
        for multiple, forecast in forecasts.items():
            horizon = multiple * model.metadata.horizon
            keys = rows[["ein", "year"]].assign(horizon=horizon, forecast_year=rows.year + horizon)
            tables.append(keys.join(forecast.astype(dict.fromkeys(RANGE_COLUMNS, "Int64"))))
        signs = select_warning_signs(model, baseline, rows, inputs, forecasts[1])
        details = rows[["ein", "figures", "revenue_volatility"]].join(signs)
        return cls(_concatenate(tables), _concatenate([details]))

    def replace_organizations(self, eins: np.ndarray, update: Predictions | None) -> Predictions:
        """Return these predictions without the numeric `eins`, and with those of `update`."""

        def replace_rows(name: str) -> pd.DataFrame:
            table = getattr(self, name)
            is_replaced = np.isin(parse_eins(table.ein), eins)
            tables = [table, getattr(update, name)] if update else [table]
            return _concatenate(tables, np.flatnonzero(is_replaced))

        return Predictions(replace_rows("horizons"), replace_rows("details"))

    def add_reasons(self, peer_medians: pd.DataFrame) -> pd.DataFrame:
        """Return the first horizon's probabilities, with `ein`, `reasons` and `figures`."""
        is_first = self.horizons.horizon == self.horizons.horizon.min()
        indices = find_ein_indices(peer_medians.index.to_series(), self.details.ein)
        return (
            self.horizons.filter(regex="^p_")[is_first]
            .reset_index(drop=True)
            .assign(
                ein=self.details.ein,
                reasons=format_reasons(
                    self.details, peer_medians.reset_index(drop=True).reindex(indices)
                ),
                # Tells a score that changed with the filings from one changed by retraining.
                figures=self.details.figures,
            )
        )


def _concatenate(
    tables: list[pd.DataFrame], dropped_indices: np.ndarray | tuple[()] = ()
) -> pd.DataFrame:
    """Return the rows sorted by EIN, and otherwise in their order."""
    table = pd.concat(tables, ignore_index=True)
    order = np.argsort(parse_eins(table.ein), kind="stable")
    return table.take(order[~np.isin(order, dropped_indices)]).reset_index(drop=True)
