"""The totals that a filing omits but implies, and the check of the balance sheet's identity."""

import pandas as pd

# Filers round each line to a dollar, so totals may be off by this much.
ROUNDING_TOLERANCE = 2


def derive_balance_totals(filings: pd.DataFrame) -> pd.DataFrame:
    """Derive an absent `assets` or `liabilities` from the other and `net_assets`.

    A negative result contradicts the filed totals, and stays null.
    """
    assets = filings.liabilities + filings.net_assets
    liabilities = filings.assets - filings.net_assets
    return filings.assign(
        assets=filings.assets.fillna(assets.where(assets >= -ROUNDING_TOLERANCE).clip(lower=0)),
        liabilities=filings.liabilities.fillna(
            liabilities.where(liabilities >= -ROUNDING_TOLERANCE).clip(lower=0)
        ),
    )


def find_omitted_zeros(filings: pd.DataFrame, name: str) -> pd.Series:
    """Return a mask of the 990-EZ rows on which the absent total `name` means 0.

    The XML omits a zero. In a table that holds only for liabilities, which half of EZs lack.
    """
    is_omitted = (filings.form == "990EZ") & filings[name].isna()
    return is_omitted if name == "liabilities" else is_omitted & filings.is_xml.astype(bool)


def find_balance_mismatches(filings: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows whose assets less liabilities are not their net assets."""
    totals = filings[["assets", "liabilities", "net_assets"]]
    imbalance = (totals.assets - totals.liabilities - totals.net_assets).abs()
    is_rounded_to_thousands = (totals % 1000 == 0).all(axis=1) & (imbalance <= 1000)
    return (imbalance > ROUNDING_TOLERANCE) & ~is_rounded_to_thousands
