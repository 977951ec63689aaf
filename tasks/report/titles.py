"""Derives a display title for a region whose definition has none."""

from pulse990.schemas.region import Region
from pulse990.schemas.states import STATES

_MAX_NAME_COUNT = 3


def format_region_title(name: str, region: Region) -> str:
    """Name its counties or states if they alone define it; otherwise capitalize `name`."""
    if region.title not in ("", name):
        return region.title
    fields = set(region.model_dump(exclude_defaults=True)) - {"title"}
    if fields == {"states"} and len(region.states) <= _MAX_NAME_COUNT:
        return _join_names([STATES[code] for code in region.states])
    if fields == {"counties"} and len(region.counties) == 1:
        [(state, counties)] = region.counties.items()
        if len(counties) <= _MAX_NAME_COUNT:
            return f"{_join_names(counties)}, {STATES[state]}"
    return name.replace("-", " ").replace("_", " ").title()


def _join_names(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
