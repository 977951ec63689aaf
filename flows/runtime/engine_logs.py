"""Keeps Prefect's engine from logging an InputError or a cancellation as a crash."""

import logging

from pulse990.schemas.errors import InputError


def _filter_record(record: logging.LogRecord) -> bool:
    message = str(record.msg)
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, InputError):
        # This record follows the final state, and repeats the error as an "unexpected exception".
        if message.startswith("Engine execution exited"):
            return False
        record.msg, record.args, record.exc_info = "%s", (str(error),), None
    # In a cancelled run: the runner sets the final state after the engine has stopped.
    return not record.getMessage().startswith("Finished in state Running")


def install_log_filter() -> None:
    for logger_name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(logger_name).addFilter(_filter_record)
