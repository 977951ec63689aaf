"""Reads user-edited YAML files, with errors that name the file and the key."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from pulse990.schemas.errors import InputError, suggest_closest

# `states: NY` means the same as `states: [NY]`.
type OneOrMore[Item] = Annotated[
    list[Item], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


def load_yaml[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    return validate_model(model, read_yaml(path), f"{path}: ")


def read_yaml(path: Path) -> dict[str, Any]:
    """Read every scalar as a string: 01234 keeps its zero, and NO is not false."""
    try:
        content = YAML(typ="base", pure=True).load(path.read_bytes()) or {}
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = re.sub(
            r'(?s)found duplicate key "(.*?)" with .*',
            r"the key '\1' is there twice",
            error.problem,
        )
        raise InputError(f"{path}{line}: {problem}.") from None
    except YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines.")
    return {key: value for key, value in content.items() if value not in ("", "null", "~")}


def validate_model[Model: BaseModel](
    model: type[Model], content: dict[str, Any], prefix: str = ""
) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            keys = ", ".join(model.model_fields)
            hint = suggest_closest(key, model.model_fields)
            message = f"unknown key {key!r}.{hint} The keys are: {keys}."
        elif problem["type"] == "value_error":
            message = str(problem["ctx"]["error"])
        else:
            message = f"{key} is {problem['input']!r}. {problem['msg']}."
        raise InputError(prefix + message) from None
