"""The commands that remove or write data, and start no flow."""

import shlex
from pathlib import Path
from typing import Any

import click

from pulse990.flows.cli.options import OUTPUT_FILE, get_workspace, workspace_options
from pulse990.flows.cli.terminal import print_line
from pulse990.schemas.table_names import TABLE_NAMES
from pulse990.tasks.execution.progress import format_count


@click.command()
@click.argument("source")
@click.option(
    "--purge",
    is_flag=True,
    help="Also delete all that was made from its rows: results and models too. "
    "Works after a plain forget.",
)
@workspace_options
def forget(source: str, purge: bool) -> None:
    """Remove a file, directory, URL or named source from the lake."""
    from pulse990.tasks.sources.names import redact_url
    from pulse990.tasks.sources.selection import resolve_source_path

    workspace = get_workspace()
    result = workspace.forget_source(source, purge=purge)
    count = format_count(len(result.locations), "source")
    print_line(f"Forgot {count}. The lake holds {result.lake.description}.")
    for location in result.copy_locations:
        print_line(f"Its copy {location} keeps the same rows in the lake. Forget that too.")
    if purge:
        for line in result.details:
            print_line(line)
    else:
        print_line("Its rows can remain in:")
        for line in result.details:
            print_line(f"  {line}")
        command = ["pulse990", "--home", str(workspace.home)]
        command += ["--lake", workspace.lake] if workspace.lake else []
        command += ["forget", resolve_source_path(redact_url(source)), "--purge"]
        print_line(f"To delete them there: {shlex.join(command)}")
    print_line(
        "Results change with the next run. The nightly run reads it again if the settings name it."
    )


@click.command()
@click.argument("table", type=click.Choice(TABLE_NAMES))
@click.argument("output_path", metavar="OUT", type=OUTPUT_FILE)
@click.option("--region", metavar="REGION", help="Only this region's organizations.")
@click.option("--run", metavar="ID", help="The results of this run, not of the published one.")
@click.option(
    "--horizon", type=int, metavar="YEARS", help="Only this horizon. [backtest: the run's own]"
)
@workspace_options
def export(**arguments: Any) -> None:
    """Write a table to OUT: a .parquet, .csv or .xlsx file."""
    row_count = get_workspace().export_table(**arguments)
    print_line(f"Wrote {format_count(row_count, 'row')} to {arguments['output_path']}")


@click.command()
@click.argument("output_directory", metavar="OUT", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--organizations",
    "organization_count",
    type=click.IntRange(1, 9_999_999),
    default=1000,
    show_default=True,
)
@click.option(
    "--years",
    "year_count",
    type=click.IntRange(1, 30),
    default=5,
    show_default=True,
    help="Ending with 2023.",
)
@click.option(
    "--format", "file_format", type=click.Choice(["xml", "table"]), default="xml", show_default=True
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@workspace_options
def simulate(output_directory: Path, organization_count: int, **arguments: Any) -> None:
    """Write simulated filings in the IRS's formats into the directory OUT."""
    paths = get_workspace().simulate_filings(output_directory, organization_count, **arguments)
    organizations = format_count(organization_count, "simulated organization")
    print_line(
        f"Wrote {format_count(len(paths), 'file')} for {organizations} to {output_directory}"
    )
