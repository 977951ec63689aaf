"""The decorators that turn the stages' functions into Prefect tasks."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.states import Cancelled

from pulse990.tasks.execution.cancellation import CANCELLED_MESSAGE, is_cancellation


class Plan[Result](Protocol):
    def is_built(self) -> bool: ...

    def execute(self) -> Result: ...


class StageTask[**P, R](Task[P, R]):
    """Ends as Cancelled when its flow run is cancelled, where Prefect would record a crash."""

    create_plan: Callable[P, Plan[R]] | None = None

    def is_built(self, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Return whether a call with these arguments would only return a stored output."""
        return bool(self.create_plan and self.create_plan(*args, **kwargs).is_built())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:  # type: ignore[override]
        cancellations = []

        @wraps(self.fn)
        def call_function(*args: Any, **kwargs: Any) -> Any:
            try:
                return self.fn(*args, **kwargs)
            except BaseException as error:
                if not is_cancellation(error):
                    raise
                cancellations.append(error)
                return Cancelled(message=CANCELLED_MESSAGE)

        task: Any = copy.copy(self)
        task.fn = call_function
        result = Task.__call__(task, *args, **kwargs)
        if cancellations:
            raise cancellations[0]
        return result


def define_task[**P, R](run_name: str) -> Callable[[Callable[P, R]], StageTask[P, R]]:
    """Prefect's cache is off, because outputs are cached by fingerprint."""
    return lambda function: StageTask(
        function, task_run_name=run_name, cache_policy=NO_CACHE, persist_result=False
    )


def define_planned_task[**P, R](run_name: str) -> Callable[[Callable[P, Plan[R]]], StageTask[P, R]]:
    """Decorate a function that returns a plan. The task executes it, and returns its output."""

    def decorate(create_plan: Callable[P, Plan[R]]) -> StageTask[P, R]:
        @wraps(create_plan)
        def execute_plan(*args: P.args, **kwargs: P.kwargs) -> R:
            return create_plan(*args, **kwargs).execute()

        task: StageTask[P, R] = define_task(run_name)(execute_plan)
        task.create_plan = create_plan
        return task

    return decorate
