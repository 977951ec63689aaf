"""Normalizes the arguments of the API's methods."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

type PathLike = str | os.PathLike[str]
# A single value stands for a list of one.
type OneOrMany[Item] = Item | Iterable[Item]


def convert_to_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def convert_to_optional_path(path: PathLike | None) -> Path | None:
    return convert_to_path(path) if path else None


def convert_to_strings(values: OneOrMany[PathLike | int]) -> list[str]:
    items = [values] if isinstance(values, str | int | os.PathLike) else values
    return [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in items]


def format_column_options(columns: Mapping[str, str] | None) -> list[str]:
    """Return `columns` in the `FIELD=HEADING` form that flows take."""
    return [f"{field}={heading}" for field, heading in (columns or {}).items()]
