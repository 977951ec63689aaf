"""Keeps only valid NTEE codes, since any other text would give a sector by its first letter."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.groups import NTEE_PATTERN


def normalize_ntee(rows: pa.Table) -> pa.Table:
    """Return `rows` with `ntee` in upper case and in version 1's format, or null if invalid."""
    return rows.set_column(rows.schema.get_field_index("ntee"), "ntee", _parse_codes(rows["ntee"]))


def find_truncated_codes(panel: pd.DataFrame, directory: pa.Table) -> pd.Series:
    """Return a mask of the major groups that are only the initial of an invalid directory entry.

    Tables derive the group from the code's first letter, also where the code is `INVALID`.
    """
    invalid = directory.filter(_parse_codes(directory["ntee"]).is_null())
    initials = pc.utf8_upper(pc.utf8_slice_codeunits(invalid["ntee"], 0, 1))
    keys = pc.binary_join_element_wise(invalid["ein"], initials, "").drop_null()
    return (panel.ein + panel.ntee.astype("str")).isin(keys.to_pylist())


def _parse_codes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_upper(column)
    codes = pc.replace_substring_regex(text, NTEE_PATTERN, r"\1")
    # A lone U is more often cut from UNDEFINED or UNKNOWN than it is the rare group U.
    is_valid = pc.and_(pc.match_substring_regex(text, NTEE_PATTERN), pc.not_equal(codes, "U"))
    return pc.if_else(is_valid, codes, None)
