"""The `pulse990` command."""

import gc
import sys

import click

from pulse990.flows.cli import analyses, compare, data, organizations, regions, runs, status
from pulse990.flows.cli.options import workspace_options
from pulse990.flows.cli.terminal import configure_progress_logging, escape_control_characters
from pulse990.flows.runtime.interrupts import defer_interrupts_during_imports
from pulse990.schemas.errors import InputError, is_disk_full
from pulse990.tasks.execution.garbage_collection import raise_gc_thresholds


@click.group(
    commands=[
        runs.demo,
        runs.ingest,
        runs.run,
        runs.nightly,
        compare.compare,
        organizations.lookup,
        organizations.score,
        analyses.portfolio,
        analyses.scenario,
        analyses.track,
        status.serve,
        regions.regions,
        status.status,
        data.forget,
        data.export,
        data.simulate,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="pulse990")
@workspace_options
def pulse990() -> None:
    """Forecast which nonprofits are heading for financial trouble, from IRS Form 990 filings."""


def main() -> None:
    configure_progress_logging()
    try:
        with raise_gc_thresholds(), defer_interrupts_during_imports():
            pulse990()
    except Exception as error:
        if not (message := _describe_error(error)):
            raise
        sys.exit(escape_control_characters(f"Error: {message}"))
    finally:
        # Skips the final garbage collection over the libraries' objects.
        gc.freeze()


def _describe_error(error: Exception) -> str | None:
    """Return a message for an input or environment error, or None for a bug."""
    if isinstance(error, InputError):
        return str(error)
    causes: list[BaseException] = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    if any(map(is_disk_full, causes)):
        return "the disk is full. Nothing published is harmed: make room, and run again."
    if any(type(cause).__module__.startswith(("httpx", "prefect.exceptions")) for cause in causes):
        return "lost touch with the Prefect server. Nothing published is harmed: run again."
    if isinstance(error, OSError):
        return f"cannot use {error.filename or 'a file'}: {error.strerror or error}."
    return None
