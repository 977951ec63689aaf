"""Adds to each panel row its features, from earlier years, and its labels, from later ones."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pulse990.schemas.features import FEATURES, YEARS_OF_HISTORY, lag_column
from pulse990.schemas.inputs import get_feature
from pulse990.schemas.outcomes import OUTCOMES
from pulse990.tasks.features.labels import LABEL_INPUTS, compute_labels

# Adding columns one at a time is intended. `catch_warnings` would not be thread-safe.
warnings.filterwarnings("ignore", category=pd.errors.PerformanceWarning, module=__name__)

_COPIED_COLUMNS = ["ein", "year", "form", "source", "reconstructed", "annual_revenue"]


def hash_figures(panel: pd.DataFrame) -> pd.Series:
    """Return, for each row, a hash of the organization's totals up to and including that year."""
    totals = panel[["year", *LABEL_INPUTS, "assets"]].astype(float)
    return pd.util.hash_pandas_object(totals, index=False).groupby(panel.ein, sort=False).cumsum()


def derive_features(panel: pd.DataFrame, horizon: int, extra_inputs: Sequence[str]) -> pd.DataFrame:
    """Return the default and extra inputs, and the labels, of a panel sorted by EIN and year."""
    copied = panel[_COPIED_COLUMNS]
    # Integers group and match several times faster than text.
    panel = panel.assign(ein=panel.ein.factorize()[0])
    by_organization = panel.groupby("ein", sort=False)
    panel = panel.assign(years_on_record=by_organization.cumcount() + 1)
    inputs = {}
    for name in dict.fromkeys([*FEATURES, *extra_inputs]):
        feature = get_feature(name)
        # Also stored in the panel, because later formulas use earlier ones.
        panel[name] = (feature.input_formula or feature.formula)(panel)
        inputs[name] = panel[name].astype(np.float32)
    states = {
        "figures": hash_figures(panel),
        "is_latest": by_organization.cumcount(ascending=False) == 0,
        "in_deficit": panel.difference < 0,
        "is_insolvent": panel.gap < 0,
        **{
            f"{name}_defined": outcome.is_defined(panel)
            for name, outcome in OUTCOMES.items()
            if outcome.is_defined
        },
    }
    # The amounts that reasons quote and that ranges start from. They are never inputs.
    amounts = {
        "surplus": panel.difference,
        "closing_net_assets": panel.gap,
        "opening_net_assets": lag_column(panel, "gap").where(panel.years_since_previous == 1),
        "annual_expenses": panel.annual_expenses,
        "previous_annual_revenue": lag_column(panel, "annual_revenue"),
        "previous_annual_expenses": lag_column(panel, "annual_expenses"),
        "recent_years": panel.years_on_record.clip(upper=YEARS_OF_HISTORY),
    }
    derived = pd.DataFrame(states | amounts | inputs | compute_labels(panel, horizon), copy=False)
    return pd.concat([copied, derived], axis=1)
