"""Packs a region's organizations for the page's script: JSON by column, gzipped, in base64.

`rows` has what the list filters, sorts and downloads. `profiles`, `history` and `forecasts` have
what an open row shows; their column `row` is a position in `rows`.
"""

import base64
import json
from dataclasses import dataclass

import deflate
import numpy as np
import orjson
import pandas as pd

from pulse990.schemas.columns import DISPLAYED_RATIOS, SCORES, SHARE
from pulse990.schemas.groups import SIZES
from pulse990.schemas.outcomes import OUTCOMES, STOPPED_FILING
from pulse990.schemas.quantities import RANGE_COLUMNS
from pulse990.tasks.report.data import ReportData
from pulse990.tasks.report.formats import format_ratio

# A larger region's page holds the rows of highest priority; `export` and `lookup` have the rest.
MAX_ROW_COUNT, MAX_PROFILE_COUNT = 100_000, 25_000
MAX_PACKED_BYTES = 9_000_000
_HISTORY_YEAR_COUNT = 10
_POWERS_OF_TEN = 10.0 ** np.arange(16)
# Probabilities are truncated to this many parts, so that rounding to a percent stays exact.
_PROBABILITY_SCALE = 10_000
# Beyond any amount, and exact as a float.
_NULL_MARKER = -(1 << 52)

_CATEGORY_COLUMNS = ["city", "state", "county_label", "sector", "size", "kind", "status"]
_CATEGORY_COLUMNS += ["risk_level", "tags", "peer_group", "outlook"]
_ROW_COLUMNS = ["ein", "name", "city", "state", "county_label", "sector", "size", "kind", "status"]
_ROW_COLUMNS += ["risk_level", "is_charity", "year", "annual_revenue", "is_short_year", "gap"]
_ROW_COLUMNS += ["balance_mismatch", "runway_months", "runway_uses_gap"]
_PROFILE_COLUMNS = ["reasons", "tags", "outlook", "peer_group", "filing_age_months"]
_PROFILE_COLUMNS += ["current_fiscal_year", *DISPLAYED_RATIOS]
_PROFILE_COLUMNS += [f"percentile_{name}" for name in DISPLAYED_RATIOS]
_HISTORY_AMOUNTS = ["annual_revenue", "annual_expenses", "gap"]
_ROUNDED_AMOUNTS = {"history": _HISTORY_AMOUNTS, "forecasts": RANGE_COLUMNS}
_HISTORY_FLAGS = ["reconstructed", "balance_mismatch", "is_short_year"]


@dataclass(frozen=True)
class PackedRows:
    base64: str
    row_count: int


def list_forecast_outcomes(scores: pd.DataFrame) -> list[str]:
    """Return the outcomes that the model forecasts, starting with the one that ranks the list."""
    names = dict.fromkeys(["distressed", *OUTCOMES, STOPPED_FILING])
    return [name for name in names if scores[f"p_{name}"].notna().any()]


def pack_rows(data: ReportData, outcomes: list[str]) -> PackedRows:
    """The `scores`, `history` and `forecasts` of `data` hold the region's rows only."""
    scores = data.scores
    order = _order_by_priority(scores, outcomes)
    row_count, profile_count = min(len(scores), MAX_ROW_COUNT), min(len(scores), MAX_PROFILE_COUNT)
    columns = list(dict.fromkeys([*_ROW_COLUMNS, *_PROFILE_COLUMNS, *(f"p_{n}" for n in outcomes)]))
    while True:
        rows = scores.loc[order[:row_count].sort_values(), columns]
        content = _encode_tables(data, rows, order[:profile_count], outcomes)
        # The slower level saves 7%, which matters only to a page near the limit.
        level = 6 if len(content) > 3 * MAX_PACKED_BYTES else 2
        packed = base64.b64encode(deflate.gzip_compress(content, level)).decode()
        if len(packed) <= MAX_PACKED_BYTES:
            return PackedRows(packed, row_count)
        factor = 0.95 * MAX_PACKED_BYTES / len(packed)
        row_count, profile_count = int(row_count * factor), int(profile_count * factor)


def _order_by_priority(scores: pd.DataFrame, outcomes: list[str]) -> pd.Index:
    """Interleave the top of every list and ranking, and the largest organizations.

    A rank is multiplied by a weight: the larger the weight, the fewer of that ranking are kept.
    """
    is_solvent = scores.is_active & ~scores.already_insolvent
    values = scores[[*(f"p_{name}" for name in outcomes), "annual_revenue"]].to_numpy(float).T
    ranks = np.empty_like(values)
    for row_mask in (is_solvent, scores.is_active & ~is_solvent, ~scores.is_active):
        indices = np.flatnonzero(row_mask)
        # A null sorts last.
        for rank, order in zip(ranks, np.argsort(-values[:, indices]), strict=True):
            rank[indices[order]] = np.arange(1, len(indices) + 1)
    ranks[np.isnan(values)] = np.inf
    weights = np.select([scores.on_watchlist, is_solvent, scores.is_active], [1, 3, 6], 30)
    priorities = np.minimum(ranks[0], 10 * ranks.min(axis=0)) * weights
    return scores.index[np.argsort(priorities, kind="stable")]


def _encode_tables(
    data: ReportData, rows: pd.DataFrame, profile_indices: pd.Index, outcomes: list[str]
) -> bytes:
    probability_columns = [f"p_{name}" for name in outcomes]
    positions = np.full(data.scores.index.max() + 1, -1)
    positions[profile_indices] = rows.index.get_indexer(profile_indices)

    def select_profiled(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
        row_positions = positions[table.organization]
        indices = np.flatnonzero(row_positions >= 0)
        keys = [table[name].to_numpy()[indices] for name in ("year", "horizon") if name in columns]
        indices = indices[np.lexsort([*keys, row_positions[indices]])]
        return table[columns].take(indices).assign(row=row_positions[indices])

    profiles = select_profiled(rows.assign(organization=rows.index), _PROFILE_COLUMNS)
    history = select_profiled(data.history, ["year", *_HISTORY_AMOUNTS, *_HISTORY_FLAGS])
    history = history.groupby("row").tail(_HISTORY_YEAR_COUNT)
    forecasts = select_profiled(data.forecasts, ["horizon", *probability_columns, *RANGE_COLUMNS])
    tables = {
        "rows": rows[[*_ROW_COLUMNS, *probability_columns]],
        "profiles": profiles,
        "history": history,
        "forecasts": forecasts,
    }
    groups = data.peer_groups.loc[profiles.peer_group.dropna().unique()]
    metadata = {
        "horizon": int(forecasts.horizon.min()),
        "probabilityScale": _PROBABILITY_SCALE,
        "sizeBounds": list(SIZES)[1:],
        "ratios": {
            name: {"label": SCORES[name].heading, "isShare": SCORES[name].number_format == SHARE}
            for name in DISPLAYED_RATIOS
        },
        "peerGroups": {
            group: {"count": int(row["count"])}
            | {name: format_ratio(row[name], name) for name in DISPLAYED_RATIOS}
            for group, row in groups.to_dict("index").items()
        },
    }
    encoded_tables = {
        name: _join_members(
            {
                column: _encode_column(table[column], column in _ROUNDED_AMOUNTS.get(name, ()))
                for column in table
            }
        )
        for name, table in tables.items()
    }
    return _join_members({"metadata": json.dumps(metadata).encode(), **encoded_tables})


def _join_members(members: dict[str, bytes]) -> bytes:
    """Return the JSON object whose values are these JSON texts."""
    parts = [part for name, text in members.items() for part in (f',"{name}":'.encode(), text)]
    return b"".join([b"{", parts[0][1:], *parts[1:], b"}"])


def _round_amounts(amounts: np.ndarray) -> np.ndarray:
    """Round to the three significant digits that the page shows, which compress far better."""
    unit = _POWERS_OF_TEN[np.searchsorted(1000 * _POWERS_OF_TEN[:-1], np.abs(amounts), "right")]
    return ((amounts / unit).round() * unit).round()


def _encode_column(column: pd.Series, is_rounded_amount: bool) -> bytes:
    name = str(column.name)
    if name in _CATEGORY_COLUMNS:
        codes, values = pd.factorize(column)
        return _join_members({"codes": _encode_integers(codes), "values": _encode_values(values)})
    if pd.api.types.is_bool_dtype(column):
        return _encode_integers(column.to_numpy(np.int8, na_value=False))
    if not pd.api.types.is_numeric_dtype(column):
        return _encode_values(column)
    numbers = column.to_numpy(float, na_value=np.nan)
    if is_rounded_amount:
        return _encode_integers(_round_amounts(numbers))
    if name.startswith("p_"):
        return _encode_integers(np.floor(numbers * _PROBABILITY_SCALE))
    if name.startswith("percentile_") or pd.api.types.is_integer_dtype(column):
        return _encode_integers(numbers.round())
    is_share = name in SCORES and SCORES[name].number_format == SHARE
    return orjson.dumps(numbers.round(2 if is_share else 1), option=orjson.OPT_SERIALIZE_NUMPY)


def _encode_values(values: pd.Series | pd.Index) -> bytes:
    return pd.Series(values).to_json(orient="values").encode()


def _encode_integers(values: np.ndarray) -> bytes:
    """Ten times faster than `to_json`, which converts nullable integers to objects."""
    is_null = np.isnan(values)
    integers = np.where(is_null, np.int64(_NULL_MARKER), values).astype(np.int64)
    text = orjson.dumps(integers, option=orjson.OPT_SERIALIZE_NUMPY)
    return text.replace(b"%d" % _NULL_MARKER, b"null") if is_null.any() else text
