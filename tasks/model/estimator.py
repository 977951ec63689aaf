"""The interface that the networks and the baselines share."""

from typing import Protocol, Self

import pandas as pd


class Estimator(Protocol):
    """Both methods take rows of the features table."""

    def fit(self, training: pd.DataFrame) -> Self: ...

    def predict_proba(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return a `p_` column for each outcome, with the index of `rows`."""
