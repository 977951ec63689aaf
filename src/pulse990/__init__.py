"""Forecasts which nonprofits are heading for financial trouble, from IRS Form 990 filings."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulse990.flows.api.workspace import Workspace
    from pulse990.flows.request import RunFailedError
    from pulse990.schemas.errors import InputError

__all__ = ["InputError", "RunFailedError", "Workspace"]

_MODULE_BY_NAME = {
    "InputError": "pulse990.schemas.errors",
    "RunFailedError": "pulse990.flows.request",
    "Workspace": "pulse990.flows.api.workspace",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
