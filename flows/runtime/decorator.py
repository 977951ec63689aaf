"""Turns a function whose first argument is a `RunContext` into a Prefect flow."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from prefect import Flow

from pulse990.flows.runtime.flow_context import enter_flow_context
from pulse990.flows.runtime.run_context import RunContext
from pulse990.flows.runtime.run_names import get_run_name


class ContextFlow(Flow):
    """A flow that hides `context` from Prefect. Unless bound, it reads it from the environment."""

    _function: Callable

    def bind(self, context: RunContext) -> ContextFlow:
        return define_flow(self._function, lambda: context)


def define_flow(
    function: Callable, get_context: Callable[[], RunContext] = RunContext.from_environment
) -> ContextFlow:
    @wraps(function)
    def call_with_context(*args: Any, **kwargs: Any) -> Any:
        context = get_context()
        with enter_flow_context(context.workspace):
            return function(context, *args, **kwargs)

    _, *parameters = inspect.signature(function).parameters.values()
    call_with_context.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flow = ContextFlow(
        call_with_context, flow_run_name=lambda: get_run_name(get_context), persist_result=False
    )
    flow._function = function
    return flow
