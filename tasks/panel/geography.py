"""Each organization's address and details, from its filings and then from the directory."""

from functools import cache
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pulse990.schemas.directory import Origin
from pulse990.schemas.fields import ADDRESS
from pulse990.schemas.geography import list_counties, load_zip_locations, match_counties

_DETAILS = ["name", "ntee", "subsection", "ruling_year"]


def normalize_counties(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each `county` its display name, and fill `state` from the ZIP code or the county.

    A name that is unknown or ambiguous becomes null, so that the ZIP code decides. One that
    several states have, in a row without a state, is left for a later call.
    """
    zip_states = _load_zip_table().state
    state = rows.state.astype("str")
    state = state.where(state.isin(zip_states.unique()), _look_up(rows.zip, zip_states))
    codes, keys = pd.factorize(state.fillna("") + "|" + rows.county.astype("str"))
    resolved = pd.DataFrame(
        [_resolve_county(*key.split("|", 1)) for key in keys.tolist()],
        columns=["state", "county"],
        dtype="str",
    )
    resolved = resolved.reindex(codes).set_axis(rows.index)
    return rows.assign(state=state.fillna(resolved.state), county=resolved.county)


def _look_up(keys: pd.Series, values: pd.Series) -> pd.Series:
    """Return `keys.map(values)` for text, without its conversion to Python objects."""
    indices = pc.index_in(pa.array(keys.astype("str")), pa.array(values.index)).fill_null(-1)
    return pd.Series(values.array.take(np.asarray(indices), allow_fill=True), keys.index)


@cache
def _resolve_county(state: str, text: str) -> tuple[str | None, str | None]:
    matches = match_counties(text, state or None)
    if len(matches) == 1:
        return matches[0].state, matches[0].name
    return None, None if state else text


def _find_zip_counties(zip_codes: pd.Series, states: pd.Series) -> pd.Series:
    # A ZIP in another state than the address is a typing error, and names no county.
    zip_table = _load_zip_table()
    is_in_state = _look_up(zip_codes, zip_table.state) == states
    return _look_up(zip_codes, zip_table.county).where(is_in_state)


def merge_directory_entries(directory: pd.DataFrame) -> pd.DataFrame:
    """Return, by EIN, one whole address and the best-known details from all the lists."""
    directory = normalize_counties(directory)
    priority = pd.Index(get_args(Origin)).get_indexer(directory.origin)
    # Stable, so that of entries with equal priority the one ingested later wins.
    entries = directory.assign(priority=priority).sort_values(
        ["priority", "revoked_on"], na_position="first", kind="stable"
    )
    entries["county"] = entries.county.fillna(_find_zip_counties(entries.zip, entries.state))
    located = entries[entries[["state", "county"]].notna().any(axis=1)]
    addresses = located.drop_duplicates("ein", keep="last").set_index("ein")[ADDRESS]
    by_ein = entries.groupby("ein")
    # An organization can be revoked, reinstated and revoked again: its latest revocation counts.
    latest = by_ein[["revoked_on", "reinstated_on", "ruling_year"]].max()
    # An exemption that was granted anew shows only as a later ruling.
    is_restored = latest.reinstated_on >= latest.revoked_on
    is_restored |= latest.ruling_year >= latest.revoked_on.dt.year
    merged = by_ein[_DETAILS].last().join(addresses)
    return merged.assign(revoked=latest.revoked_on.notna() & ~is_restored)


def fill_addresses(panel: pd.DataFrame, entries: pd.DataFrame) -> pd.DataFrame:
    """Fill in each row's address and name. `entries` has the directory's entry for each row."""
    is_foreign = panel.foreign_country.notna()
    panel = normalize_counties(panel)
    if entries.state.notna().any() or entries.county.notna().any():
        panel = _fill_from_directory(panel, entries)
    state = _fill_from_other_years(panel.state, [panel.ein]).mask(is_foreign)
    panel = normalize_counties(panel.assign(state=state))
    state = panel.state.astype("str").mask(is_foreign)
    # Only within a state, so that an organization that moved does not keep its old county.
    same_state = [panel.ein, state]
    zip_code = _fill_from_other_years(panel.zip, same_state)
    county = panel.county.fillna(_find_zip_counties(zip_code, state))
    county = county.fillna(_fill_from_other_years(county, same_state).where(panel.zip.isna()))
    return panel.assign(
        name=_fill_from_other_years(panel["name"], [panel.ein]).fillna(entries["name"]),
        city=_fill_from_other_years(panel.city, same_state),
        state=state,
        zip=zip_code,
        county=county,
        county_fips=_look_up(state + county, _load_fips_codes()),
    )


def _fill_from_directory(panel: pd.DataFrame, entries: pd.DataFrame) -> pd.DataFrame:
    """Use the directory for years after the last filed ZIP, where the filing does not disagree."""
    has_address = panel.zip.notna() | panel.foreign_country.notna()
    is_applicable = ~has_address[::-1].groupby(panel.ein).cummax()[::-1]
    is_applicable &= panel.state.isna() | (panel.state == entries.state)
    is_applicable &= panel.county.isna() | _is_same_county(panel.county, entries)
    return panel.assign(
        **{part: panel[part].fillna(entries[part].where(is_applicable)) for part in ADDRESS}
    )


def _is_same_county(counties: pd.Series, entries: pd.DataFrame) -> pd.Series:
    return (
        normalize_counties(entries[["state", "zip"]].assign(county=counties)).county
        == entries.county
    )


@cache
def _load_zip_table() -> pd.DataFrame:
    return pd.DataFrame.from_dict(
        load_zip_locations(), orient="index", columns=["state", "county"], dtype="str"
    )


@cache
def _load_fips_codes() -> pd.Series:
    return pd.Series({c.state + c.name: c.fips for c in list_counties()}, dtype="str")


def _fill_from_other_years(column: pd.Series, keys: list[pd.Series]) -> pd.Series:
    if column.isna().all() or column.notna().all():
        return column
    return column.groupby(keys, dropna=False).ffill().groupby(keys, dropna=False).bfill()
