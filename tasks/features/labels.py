"""Computes each panel row's labels from its later years, at every multiple of the horizon.

Every `panel` here is sorted by `ein`, which is numeric, and by `year`.
"""

import numpy as np
import pandas as pd

from pulse990.schemas.features import compute_symmetric_change
from pulse990.schemas.outcomes import HORIZON_MULTIPLES, OUTCOMES, get_label_column
from pulse990.schemas.quantities import QUANTITIES
from pulse990.tasks.features.stopped_filing import WINDOW_YEARS
from pulse990.tasks.storage.eins import encode_year_keys, find_sorted_indices

LABEL_INPUTS = ["revenue", "expenses", "annual_revenue", "difference", "gap"]
# The labels that a later filing gives, at each multiple. Amounts are in dollars.
OBSERVED_LABELS = [*OUTCOMES, *(f"later_{name}" for name in QUANTITIES)]
AUXILIARY_LABELS = ["later_margin", "later_revenue_growth", "later_gap_growth"]


def _find_later_indices(panel: pd.DataFrame, years_ahead: int) -> np.ndarray:
    """Return, for each row, the index of the organization's row `years_ahead` later, or -1."""
    keys = encode_year_keys(panel.ein.to_numpy(), panel.year.to_numpy())
    return find_sorted_indices(keys, keys + years_ahead)


def _find_later_rows(panel: pd.DataFrame, years_ahead: int) -> pd.DataFrame:
    indices = _find_later_indices(panel, years_ahead)
    columns = {n: np.append(panel[n].to_numpy(float), np.nan)[indices] for n in LABEL_INPUTS}
    return pd.DataFrame(columns, panel.index, copy=False)


def compute_outcome_labels(panel: pd.DataFrame, years_ahead: int) -> dict[str, pd.Series]:
    """Return `OBSERVED_LABELS`; null where undefined, or where the later year is not filed."""
    later = _find_later_rows(panel, years_ahead)
    labels = {
        name: outcome.compute_label(panel, later)
        .astype(np.float32)
        .where(later.gap.notna() & (outcome.is_defined(panel) if outcome.is_defined else True))
        for name, outcome in OUTCOMES.items()
    }
    return labels | {
        f"later_{name}": later[quantity.column] for name, quantity in QUANTITIES.items()
    }


def encode_later_filings(panel: pd.DataFrame, max_years_ahead: int) -> pd.DataFrame:
    """Return the columns that `stopped_filing` is derived from.

    Bit n of `later_filings` is set if the organization has a filed row n years later.
    """
    is_filed = np.append(~panel.reconstructed.to_numpy(), False).astype(np.int64)
    bits = np.zeros(len(panel), np.int64)
    for years_ahead in range(1, max_years_ahead + WINDOW_YEARS):
        bits |= is_filed[_find_later_indices(panel, years_ahead)] << years_ahead
    # A cohort is a form and a month of year end; month 0 is unknown.
    month = panel.period_end.astype("datetime64[us]").dt.month.fillna(0)
    cohort = (month + 100 * (panel.form == "990EZ")).astype(np.int8)
    return pd.DataFrame({"later_filings": bits, "filing_cohort": cohort}, panel.index)


def compute_labels(panel: pd.DataFrame, horizon: int) -> dict[str, pd.Series]:
    labels = {
        get_label_column(name, multiple): values
        for multiple in HORIZON_MULTIPLES
        for name, values in compute_outcome_labels(panel, multiple * horizon).items()
    }
    later = _find_later_rows(panel, horizon)
    changes = (
        compute_symmetric_change(later.revenue, later.expenses),
        compute_symmetric_change(later.annual_revenue, panel.annual_revenue),
        compute_symmetric_change(later.gap, panel.gap),
    )
    for name, change in zip(AUXILIARY_LABELS, changes, strict=True):
        # Squashed, so that the usual small changes count as much as the rare huge ones.
        labels[name] = np.tanh(8 * change).astype(np.float32)
    return labels | dict(encode_later_filings(panel, HORIZON_MULTIPLES[-1] * horizon).items())
