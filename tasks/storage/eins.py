"""Converts columns of EINs to integers, to sort and match them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

type EinColumn = pd.Series | pa.ChunkedArray


def parse_eins(eins: EinColumn) -> np.ndarray:
    """Return them as integers, which sort, hash and compare several times faster than text."""
    return pc.cast(pa.array(eins) if isinstance(eins, pd.Series) else eins, pa.int64()).to_numpy()


def encode_year_keys(eins: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Return one integer for each numeric EIN and year, which sorts by both."""
    return eins * 10_000 + years


def find_sorted_indices(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the index in `sorted_keys` of each of `keys`, or -1 where it is missing."""
    indices = np.searchsorted(sorted_keys, keys, "right") - 1
    return np.where(sorted_keys[indices] == keys, indices, -1)


def find_ein_indices(distinct_eins: EinColumn, eins: EinColumn) -> np.ndarray:
    """Return the index in `distinct_eins` of each of `eins`, or -1 where it is missing."""
    return pd.Index(parse_eins(distinct_eins)).get_indexer(parse_eins(eins))
