"""Counties by FIPS code, from the `us` package, and their ZIP codes, from `zipcodes`."""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import us
import zipcodes

_COUNTY_WORDS = "county|co|parish|city and borough|borough|census area|municipio|municipality"


class County(NamedTuple):
    state: str
    name: str
    # None for a name that only the ZIP data has in this state.
    fips: str | None


class ZipCode(NamedTuple):
    zip_code: str
    city: str
    state: str
    county: str
    lat: str
    long: str


@cache
def list_zip_codes() -> list[ZipCode]:
    """Cached, because the package takes half a second to build its list each time."""
    return list(map(ZipCode._make, map(itemgetter(*ZipCode._fields), zipcodes.list_all())))


@cache
def load_zip_locations() -> dict[str, tuple[str, str | None]]:
    """Return each ZIP code's state, and its county's display name."""
    locations = {row.zip_code: (row.state, row.county) for row in list_zip_codes()}
    names = {}
    for state, name in sorted(location for location in set(locations.values()) if location[1]):
        matches = _match_census_counties(name, state)
        names[state, name] = matches[0].name if len(matches) == 1 else name
    return {code: (location[0], names.get(location)) for code, location in locations.items()}


@cache
def list_counties() -> list[County]:
    """Return the Census Bureau's counties, and any others that the ZIP data names."""
    counties = {(county.state, county.name): county for county in _list_census_counties()}
    for state, name in load_zip_locations().values():
        if name:
            counties.setdefault((state, name), County(state, name, None))
    return list(counties.values())


@cache
def match_counties(text: str, state: str | None = None) -> list[County]:
    """Return the counties, in `state` if given, that a name or a FIPS code can mean."""
    return _match_in_index(text, state, _index_all_counties())


def _match_census_counties(text: str, state: str) -> list[County]:
    return _match_in_index(text, state, _index_census_counties())


def _match_in_index(text: str, state: str | None, index: dict[str, list[County]]) -> list[County]:
    key, county_type = _parse_name(text)
    # `Carson City` and `James City` are whole names, so the key is tried with `city` too.
    matches = [
        county
        for county in index.get(key, [])
        if county_type is None or (county_type == "city") == (_parse_name(county.name)[1] == "city")
    ]
    matches += index.get(f"{key}city", []) if county_type == "city" else []
    return [county for county in matches if state in (None, county.state)]


@cache
def _parse_name(text: str) -> tuple[str, str | None]:
    """Return the name's normalized key, and `city` or `county` if `text` specifies one."""
    if code := re.fullmatch(r"\s*(\d{4,5})(?:\.0)?\s*", text):
        return code[1].zfill(5), None
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().casefold()
    words = " ".join(re.sub(r"[^a-z0-9]", " ", ascii_text.replace("'", "")).split())
    words = re.sub(r"\bsainte?\b|\bste\b", "st", words)
    for county_type, pattern in (("county", _COUNTY_WORDS), ("city", "city")):
        name, count = re.subn(rf"^(?:{pattern}) of | (?:{pattern})$", "", words)
        if count:
            return name.replace(" ", ""), county_type
    return words.replace(" ", ""), None


def _list_census_counties() -> list[County]:
    return [
        # The package lowercases `City` also where it is part of the name.
        County(
            state.abbr,
            re.sub(r"city(?= County)|(?<=Carson )city", "City", county.name),
            county.fips,
        )
        for state in dict.fromkeys([*us.STATES_AND_TERRITORIES, us.states.DC])
        for county in state.counties
    ]


@cache
def _index_census_counties() -> dict[str, list[County]]:
    return _index_counties(_list_census_counties())


@cache
def _index_all_counties() -> dict[str, list[County]]:
    return _index_counties(list_counties())


def _index_counties(counties: list[County]) -> dict[str, list[County]]:
    index = defaultdict(list)
    for county in counties:
        for key in filter(None, (_parse_name(county.name)[0], county.fips)):
            index[key].append(county)
    return dict(index)
