"""A region: the union of some states, counties, ZIP codes and EINs, with optional filters."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, field_validator, model_validator

from pulse990.schemas.errors import suggest_closest
from pulse990.schemas.geography import list_counties, match_counties
from pulse990.schemas.states import STATE_CODES, STATES
from pulse990.schemas.yaml_files import OneOrMore

_PLANNING_REGION_PATTERN = (
    r"(?i)planning region|^091[1-9]0$|connecticut"
    r"|^(capitol|greater bridgeport|naugatuck valley|northwest hills)"
)


def parse_state_code(text: str) -> str:
    normalized = text.strip().upper()
    if normalized in STATES or normalized in STATE_CODES:
        return STATE_CODES.get(normalized, normalized)
    raise ValueError(f"{text!r} is not a state.{suggest_closest(text, STATES.values())}")


def find_county(text: str, states: Sequence[str]) -> tuple[str, str]:
    """Return the state and display name of the one county in `states` that `text` can mean."""
    all_matches = match_counties(text)
    matches = [county for county in all_matches if county.state in states]
    if len(matches) == 1:
        return matches[0].state, matches[0].name
    if matches:
        choices = " or ".join(f"'{county.name}, {county.state}'" for county in matches)
        is_one_state = len({county.state for county in matches}) == 1
        cause = (
            "ambiguous between a city and a county"
            if is_one_state
            else "a county in more than one state"
        )
        raise ValueError(f"{text!r} is {cause}. Say {choices}.")
    names = [county.name for county in list_counties() if county.state in states]
    if "CT" in states and re.search(_PLANNING_REGION_PATTERN, text):
        old_counties = ", ".join(county.name for county in list_counties() if county.state == "CT")
        raise ValueError(
            f"{text!r} is a planning region, and the ZIP data places organizations only in "
            f"Connecticut's old counties. List its ZIP codes, or use those: {old_counties}."
        )
    short_names = [name.removesuffix(" County") for name in names]
    hint = suggest_closest(re.sub(r"(?i) county$", "", text), short_names)
    other_states = ", ".join(dict.fromkeys(county.state for county in all_matches))
    other_state_hint = f" There is one in {other_states}." if all_matches else ""
    area = "the US" if len(states) == len(STATES) else " or ".join(states)
    raise ValueError(f"There is no county {text!r} in {area}.{hint}{other_state_hint}")


def _match_or_raise(pattern: str, expected: str, text: Any) -> str:
    if match := re.fullmatch(pattern, re.sub(r"[\s-]", "", str(text)), re.IGNORECASE | re.ASCII):
        return match[match.lastindex or 0]
    raise ValueError(f"{text!r} is not {expected}.")


def _parse_zip(text: Any) -> str:
    return _match_or_raise(r"(\d{3,5})|(\d{5})\d{4}", "a ZIP code", text).zfill(5)


def _parse_ein(text: Any) -> str:
    return _match_or_raise(r"\d{7,9}", "an EIN", text).zfill(9)


def _parse_sector(text: Any) -> str:
    return _match_or_raise(
        r"[A-Z](?:\d[0-9A-Z]{0,2})?", "an NTEE code such as B or B20", text
    ).upper()


def _parse_subsection(text: Any) -> int:
    return int(
        _match_or_raise(r"(?:501\(?c\)?)?\(?(\d\d?)\)?", "a 501(c) subsection such as 3", text)
    )


def _parse_dollars(text: Any) -> int:
    amount = re.sub(r"[$_\s]|,(?=\d{3})", "", str(text))
    if not re.fullmatch(r"-?\d+", amount):
        raise ValueError(f"{text!r} is not a whole number of dollars.")
    return int(amount)


Dollars = Annotated[int, BeforeValidator(_parse_dollars)]


class Region(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    title: str = ""
    everywhere: bool = False
    states: OneOrMore[
        Annotated[str, BeforeValidator(lambda text: parse_state_code(str(text)))]
    ] = []
    counties: dict[str, OneOrMore[str]] = {}
    zips: OneOrMore[Annotated[str, BeforeValidator(_parse_zip)]] = []
    eins: OneOrMore[Annotated[str, BeforeValidator(_parse_ein)]] = []
    min_revenue: Dollars | None = None
    max_revenue: Dollars | None = None
    sectors: OneOrMore[Annotated[str, BeforeValidator(_parse_sector)]] = []
    subsections: OneOrMore[Annotated[int, BeforeValidator(_parse_subsection)]] = []

    @field_validator("counties", mode="before")
    @classmethod
    def _require_state_keys(cls, counties: Any) -> Any:
        if not isinstance(counties, dict):
            raise ValueError("counties go under their state, as in `counties: {NY: [Oneida]}`.")
        return counties

    @field_validator("counties")
    @classmethod
    def _normalize_counties(cls, counties: dict[str, list[str]]) -> dict[str, list[str]]:
        normalized: dict[str, list[str]] = {}
        for state, names in counties.items():
            for name in names:
                code, county = find_county(name, [parse_state_code(state)])
                normalized[code] = sorted({county, *normalized.get(code, [])})
        return normalized

    @model_validator(mode="after")
    def _validate_selection(self) -> Self:
        if not (self.has_locations or self.eins or self.everywhere):
            raise ValueError(
                "a region needs states, counties, zips or eins, or `everywhere: true`."
            )
        low, high = self.min_revenue, self.max_revenue
        if low is not None and high is not None and low > high:
            raise ValueError(f"min_revenue ({low:,}) is above max_revenue ({high:,}). Swap them.")
        return self

    @property
    def has_locations(self) -> bool:
        return bool(self.states or self.counties or self.zips)
