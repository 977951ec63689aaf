"""Names a flow run after its parameters, unless the user has named it."""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from coolname.data import config as coolname_config
from prefect.runtime import flow_run

from pulse990.flows.runtime.run_context import RunContext
from pulse990.schemas.errors import InputError
from pulse990.tasks.regions.registry import DEFAULT_REGION
from pulse990.tasks.sources.names import redact_url
from pulse990.tasks.storage.settings import load_settings

_MAX_NAMES_SHOWN = 3
# The UI's run form is prefilled with one of these adjectives and a dish of up to six letters.
_FORM_DEFAULT_NAME = re.compile(
    "(Awesome|Ergonomic|Fantastic|Generic|Gorgeous|Handcrafted|Handmade|Incredible|Intelligent"
    r"|Licensed|Practical|Refined|Rustic|Sleek|Small|Tasty|Unbranded)-[^\W\da-z]\D{1,5}"
)


def is_generated_name(name: str) -> bool:
    """Prefect does not record who chose a name, so compare it with what its generators make."""
    adjective, _, animal = name.partition("-")
    return bool(_FORM_DEFAULT_NAME.fullmatch(name)) or (
        _is_in_word_list(adjective, "adj_any") and _is_in_word_list(animal, "subj")
    )


def _is_in_word_list(word: str, list_name: str) -> bool:
    """Search one of the nested lists from which the server draws `adjective-animal`."""
    entry: Any = coolname_config[list_name]
    return word in entry.get("words", ()) or any(
        _is_in_word_list(word, nested_name) for nested_name in entry.get("lists", ())
    )


def format_names(names: list[str]) -> str:
    hidden_count = len(names) - _MAX_NAMES_SHOWN
    suffix = f" and {hidden_count} more" if hidden_count > 0 else ""
    return ", ".join(names[:_MAX_NAMES_SHOWN]) + suffix


def get_run_name(get_context: Callable[[], RunContext]) -> str:
    """Return the name that the user chose, else one made of the run's regions and sources."""
    if flow_run.name and not is_generated_name(flow_run.name):
        return flow_run.name
    if flow_run.flow_name == "nightly":
        try:
            settings = load_settings(get_context().workspace)
        except InputError:
            return "nightly"
        return f"nightly: {format_names(settings.regions or [DEFAULT_REGION])}"
    parameters = flow_run.parameters
    sources = format_names(
        [PurePath(redact_url(source)).name for source in parameters.get("sources", [])]
    )
    if not parameters.keys() & {"region", "regions"}:
        return sources
    regions = parameters.get("region") or format_names(parameters["regions"] or [DEFAULT_REGION])
    return f"{regions} from {sources}" if sources else regions
