"""Builds a region from the options of `regions add`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pulse990.schemas.errors import InputError
from pulse990.schemas.region import Region, find_county, parse_state_code
from pulse990.schemas.states import STATES
from pulse990.schemas.yaml_files import validate_model


def build_region_from_options(
    ein_files: Sequence[Path],
    states: Sequence[str],
    counties: Sequence[str],
    eins: Sequence[str],
    zips: Sequence[str],
    **filters: Any,
) -> Region:
    """A state that contains one of `counties` only disambiguates it, and is not itself added."""
    counties_by_state = defaultdict(list)
    try:
        state_codes = list(dict.fromkeys(map(parse_state_code, _split_commas(states))))
        for text in counties:
            county, _, state = text.partition(",")
            candidate_states = (
                [parse_state_code(state)] if state.strip() else state_codes or list(STATES)
            )
            code, name = find_county(county.strip(), candidate_states)
            counties_by_state[code].append(name)
    except ValueError as error:
        raise InputError(str(error)) from None
    listed_eins = _split_commas(eins)
    for path in ein_files:
        from pulse990.tasks.readers.ein_list import read_eins

        listed_eins += read_eins(path)
    selectors = {
        "states": [code for code in state_codes if code not in counties_by_state],
        "counties": counties_by_state,
        "zips": _split_commas(zips),
        "eins": list(dict.fromkeys(listed_eins)),
    }
    has_filter = any(value for name, value in filters.items() if name != "title")
    everywhere = has_filter and not any(selectors.values())
    return validate_model(Region, {**selectors, **filters, "everywhere": everywhere})


def _split_commas(values: Sequence[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]
