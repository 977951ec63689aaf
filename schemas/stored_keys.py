"""Lets a pydantic model's attributes differ from the keys of its stored JSON."""

from pydantic import ConfigDict


def map_stored_keys(**key_by_attribute: str) -> ConfigDict:
    return ConfigDict(
        alias_generator=lambda attribute: key_by_attribute.get(attribute, attribute),
        validate_by_name=True,
        serialize_by_alias=True,
    )
