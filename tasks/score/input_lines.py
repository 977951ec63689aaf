"""Finds which lines of a filing a model's inputs depend on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pulse990.tasks.features.derive import derive_features
from pulse990.tasks.panel.annual_rows import AMOUNTS

# Totals and their restatements reach the model through the panel's derived columns.
_ALWAYS_USED = {"revenue", "expenses", "assets", "liabilities", "net_assets", "rolled_net_assets"}
_YEAR_COUNT = 7


def find_unused_lines(panel_row: pd.DataFrame, input_names: Sequence[str]) -> list[str]:
    """Return the lines whose removal from a complete history changes none of the inputs.

    `panel_row` is any one row of the panel, and supplies the columns.
    """
    lines = [name for name in (*AMOUNTS, "formation_year") if name not in _ALWAYS_USED]
    history = panel_row.iloc[[0] * _YEAR_COUNT].assign(year=2000 + np.arange(_YEAR_COUNT))
    history[lines] = np.random.default_rng(0).uniform(1000, 1900, (_YEAR_COUNT, len(lines)))
    totals = ["revenue", "expenses", "annual_revenue", "annual_expenses", "assets", "gap"]
    history[totals], history["property"] = 100_000, 5000
    # Restricted funds must not exhaust the liquid assets, whose lines would then have no effect.
    history["unrestricted_net_assets"] = 99_500
    copies = [history.assign(ein=name, **{name: np.nan}) for name in lines]
    panel = pd.concat([history.assign(ein=""), *copies], ignore_index=True)
    features = derive_features(panel, 1, input_names)
    complete_inputs, *masked_inputs = features.loc[features.is_latest, list(input_names)].to_numpy()
    return [
        name
        for name, inputs in zip(lines, masked_inputs, strict=True)
        if np.array_equal(inputs, complete_inputs, equal_nan=True)
    ]
