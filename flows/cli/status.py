"""The `status` and `serve` commands."""

from textwrap import shorten
from typing import TYPE_CHECKING, Any

import click

from pulse990.flows.cli.options import get_workspace, workspace_options
from pulse990.flows.cli.terminal import print_line

if TYPE_CHECKING:
    from pulse990.flows.api.status import LakeSummary, Schedule
    from pulse990.tasks.runs.record import Run

_MAX_LISTED_RUNS = 8
_BAR_WIDTH = 30


@click.command()
@workspace_options
def status() -> None:
    """Show what the lake holds, the last runs and the next."""
    workspace = get_workspace()
    state = workspace.get_status()
    print_line(f"Home:     {workspace.home}{f', with {workspace.lake}' if workspace.lake else ''}")
    _print_lake(state.lake)
    print_line("Last runs:" if state.runs else "Last runs: none")
    for run in state.runs[:_MAX_LISTED_RUNS]:
        regions = ", ".join(run.regions) + (" (published)" if run.published else "")
        details = shorten(" ".join([regions, run.error or "", *run.warnings]), 160)
        print_line(f"  {run.id}  {run.flow:10} {run.state:9} {details}")
    if state.runs and state.runs[0].measurements:
        _print_measurements(state.runs[0])
    for region, path in state.report_paths.items():
        print_line(f"Report:   {region}: {path}")
    _print_schedule(workspace.get_schedule())


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=4200, show_default=True)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Other than loopback, needs a password."
)
@click.option("--pool", metavar="NAME", help="Leave the runs to this work pool's workers.")
@workspace_options
def serve(**arguments: Any) -> None:
    """Start Prefect's server and UI, and run the schedules, until Ctrl-C."""
    workspace = get_workspace()

    def print_banner(url: str, is_external: bool) -> None:
        prefix = "the server that PREFECT_API_URL names; reports are at " if is_external else ""
        print_line(f"Prefect:  {prefix}{url}")
        _print_schedule(workspace.get_schedule())
        print_line("Ctrl-C stops.")

    workspace.serve_deployments(**arguments, on_ready=print_banner)


def _print_lake(lake: LakeSummary) -> None:
    print_line(f"Lake:     {lake.description if lake.source_count else 'empty'}")
    max_count = max(lake.filing_counts_by_year.values(), default=0)
    for year, count in lake.filing_counts_by_year.items():
        print_line(f"  {year} {count:>10,} {'#' * round(_BAR_WIDTH * count / max_count)}")
    for reason in lake.rejection_reasons:
        print_line(f"Left out: {reason}")


def _print_measurements(run: Run) -> None:
    from pulse990.tasks.runs.measurements import HEADER

    print_line(f"Stages of {run.id}:")
    for cells in (HEADER, *(measurement.format_cells() for measurement in run.measurements)):
        print_line("  {:18}{:>8}{:>13}{:>12}".format(*cells).rstrip())


def _print_schedule(schedule: Schedule) -> None:
    from pulse990.tasks.regions.registry import DEFAULT_REGION
    from pulse990.tasks.sources.names import redact_url

    settings = schedule.settings
    condition = "" if schedule.is_serving else ", if `pulse990 serve` runs"
    print_line(
        f"Next run: {schedule.next_run_time:%a %d %b %Y, %H:%M} {settings.timezone}{condition}"
    )
    if settings.sources:
        print_line(f"  reads   {', '.join(map(redact_url, settings.sources))}")
    else:
        print_line(f"  reads   nothing new: `sources` is unset in {schedule.settings_path}")
    if settings.regions:
        print_line(f"  reports {', '.join(settings.regions)}")
    else:
        print_line(
            f"  reports {DEFAULT_REGION}: `regions` is unset; `pulse990 regions add` enables one"
        )
    if settings.notification_block:
        print_line(f"  tells   {settings.notification_block} of failures")
    else:
        print_line("  tells   nobody of failures: `notification_block` is unset")
    for error in schedule.errors:
        print_line(f"  will fail: {error}")
