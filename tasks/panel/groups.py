"""Classifies organizations by size, sector and filing status, from their latest panel rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pulse990.schemas.groups import SECTORS, SIZES

YEARS_UNTIL_OVERDUE = 2


def assign_size_bands(revenue: pd.Series) -> pd.Series:
    return pd.cut(revenue.astype(float), [*SIZES, np.inf], right=False, labels=list(SIZES.values()))


def assign_sectors(ntee: pd.Series) -> pd.Series:
    """Return the sector of each NTEE code, or null where it is unknown."""
    codes, letters = pd.factorize(ntee.astype("str").str[:1].str.upper())
    sectors = letters.map(SECTORS).astype("str").array
    return pd.Series(sectors.take(codes, allow_fill=True), ntee.index)


def is_charity(subsection: pd.Series) -> pd.Series:
    """True for 501(c)(3), and where `subsection` is unknown (null or 0)."""
    return subsection.fillna(0).isin([0, 3]).astype(bool)


def classify_status(organizations: pd.DataFrame, newest_year: int) -> pd.Series:
    conditions = {
        "final": organizations.final_return.to_numpy(bool),
        "revoked": organizations.revoked.to_numpy(bool),
        "overdue": organizations.year < newest_year - YEARS_UNTIL_OVERDUE,
    }
    return select_labels(conditions, "active", organizations.index)


def select_labels(
    conditions: Mapping[str, pd.Series | np.ndarray], default: str | None, index: pd.Index
) -> pd.Series:
    """Return each row's first label whose condition holds, without a Python string for each."""
    codes = np.select(list(conditions.values()), range(len(conditions)), len(conditions))
    return pd.Series(pd.array([*conditions, default], "str").take(codes), index)
