"""The features that a recipe's `inputs` stand for."""

import re
from typing import Protocol

from pulse990.schemas.errors import suggest_closest
from pulse990.schemas.features import FEATURES, OPTIONAL_FEATURES, Feature, create_lagged_feature


class InputSelection(Protocol):
    """The attributes of a recipe that select its inputs."""

    @property
    def inputs(self) -> list[str]: ...

    @property
    def years(self) -> int: ...


def get_feature(name: str) -> Feature:
    """Any feature can also be had from earlier years, as `leverage_2_back`."""
    features = FEATURES | OPTIONAL_FEATURES
    if name in features:
        return features[name]
    if (match := re.fullmatch(r"(.+)_([1-5])_back", name)) and match[1] in features:
        return create_lagged_feature(features[match[1]], int(match[2]))
    raise ValueError(f"there is no input {name!r}.{suggest_closest(name, features)}")


def get_inputs_by_year(recipe: InputSelection) -> list[list[str]]:
    """Return the names of the inputs for each year that is seen, the earliest first."""
    names = recipe.inputs or list(FEATURES)
    lagged = [[f"{name}_{lag}_back" for name in names] for lag in range(1, recipe.years)]
    return [*reversed(lagged), names]


def get_input_names(recipe: InputSelection) -> list[str]:
    return list(dict.fromkeys(name for year in get_inputs_by_year(recipe) for name in year))
