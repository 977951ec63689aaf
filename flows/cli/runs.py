"""The commands that start a flow."""

import json
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from pulse990.flows.cli.options import (
    column_option,
    create_json_option,
    dask_option,
    get_workspace,
    horizon_option,
    seed_option,
    workspace_options,
)
from pulse990.flows.cli.terminal import escape_control_characters, print_line
from pulse990.tasks.execution.progress import format_count

if TYPE_CHECKING:
    from pulse990.flows.api.runs import RunResult

_years_option = click.option(
    "--years", metavar="YEARS", help="Only a named source's files of these years: 2019,2021-2023."
)


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@_years_option
@column_option
@dask_option
@workspace_options
def ingest(**arguments: Any) -> None:
    """Read files, directories, URLs, s3:// prefixes or named sources into the lake.

    The named sources are nccs, irs-extracts, irs-bmf, irs-revocations, irs-efile and irs.
    """
    print_line(f"The lake holds {get_workspace().ingest_sources(**arguments).description}.")


@click.command()
@click.argument("regions", nargs=-1, metavar="[REGION]...")
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="SOURCE",
    help="Ingest this first; may be repeated.",
)
@_years_option
@column_option
@click.option("--model", metavar="NAME", help="The recipe to train.")
@horizon_option
@click.option(
    "--rebalance", metavar="METHOD", help="none, class-weights, oversample, undersample or both."
)
@seed_option
@click.option("--publish", is_flag=True, help="Publish even if the run differs from the settings.")
@create_json_option("each region")
@dask_option
@workspace_options
def run(as_json: bool, **arguments: Any) -> None:
    """Ingest the sources, then train, evaluate and report each region (default: us)."""
    with _print_partial_result(as_json):
        _print_result(get_workspace().run_forecast(**arguments), as_json)


@click.command()
@click.option("--retrain", is_flag=True, help="Train on the current filings, even if not due.")
@create_json_option("each region")
@dask_option
@workspace_options
def nightly(as_json: bool, **arguments: Any) -> None:
    """Start the nightly run now, on the sources and regions in the home's settings."""
    with _print_partial_result(as_json):
        _print_result(get_workspace().run_nightly(**arguments), as_json)


@click.command()
@workspace_options
def demo() -> None:
    """Run the whole pipeline on simulated Mohawk Valley filings, in a separate home."""
    _print_result(result := get_workspace().run_demo(), as_json=False)
    # After `make demo`, the executable is not on the PATH.
    program = "pulse990" if shutil.which("pulse990") else shlex.quote(sys.argv[0])
    (region,), home_option = result.regions, f"--home {shlex.quote(str(result.home))}"
    print_line("\nTry next, on the demo's home:")
    print_line(f"  {program} export scores scores.xlsx --region {region} {home_option}")
    print_line(f"  {program} run {region} --rebalance class-weights {home_option}")
    print_line(f"  {program} serve {home_option}")
    print_line("On real filings, from NCCS and the IRS (it says first how much it will download):")
    print_line(f"  {program} run {region} --source nccs")


@contextmanager
def _print_partial_result(as_json: bool) -> Iterator[None]:
    """If the run fails after some regions were reported, print those before the error."""
    from pulse990.flows.request import RunFailedError

    try:
        yield
    except RunFailedError as error:
        if error.run and error.run.regions:
            _print_result(get_workspace().get_run(error.run.id), as_json)
        raise


def _print_result(result: RunResult, as_json: bool) -> None:
    if as_json:
        for name, region in result.regions.items():
            record = {
                "run": result.id,
                "region": name,
                "report": str(region.report_path),
                "split": result.split,
                "organizations": region.organization_count,
                "watchlist": region.watchlist_count,
                "published": result.is_published,
                "simulated": result.lake.has_simulated_filings,
            }
            click.echo(json.dumps(record))
        for line in result.changes:
            click.echo(escape_control_characters(line), err=True)
        return

    print_line(f"Read:     {result.lake.description}")
    if result.lake.has_simulated_filings:
        print_line("Forecast: simulated filings say nothing about real accuracy")
    else:
        print_line(f"Forecast: {result.accuracy}")
    for region in result.regions.values():
        count = format_count(region.organization_count, "organization")
        print_line(
            f"Scored:   {count} in {region.title}, {region.watchlist_count:,} on the watchlist"
        )
        if region.cautions:
            print_line(f"Caution:  {' '.join(region.cautions)}")
        print_line(f"Report:   {region.report_path}")
    for index, line in enumerate(result.changes):
        print_line(f"{'' if index else 'Changes:':10}{line}")
    if not result.is_published:
        print_line(f"Not published. Export it with --run {result.id}")
