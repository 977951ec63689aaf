"""The `portfolio`, `scenario` and `track` commands. None starts Prefect."""

import json
from pathlib import Path

import click

from pulse990.flows.cli.options import (
    OUTPUT_FILE,
    create_json_option,
    get_workspace,
    output_option,
    workspace_options,
)
from pulse990.flows.cli.terminal import print_line, print_table
from pulse990.schemas.cuts import PARENT_LINES, parse_cuts
from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import format_count


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("output_path", metavar="OUT", type=OUTPUT_FILE)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="ROLE=HEADING",
    help='The heading of the grant, ein or name column, as in grant="Amount"; may be repeated.',
)
@workspace_options
def portfolio(file: Path, output_path: Path, columns: tuple[str, ...]) -> None:
    """Write a table of grantees to OUT (.xlsx, .csv or .parquet), with each one's forecast."""
    from pulse990.tasks.export.portfolio import list_cautions
    from pulse990.tasks.report import formats

    headings = {}
    for role, _, heading in (option.partition("=") for option in columns):
        if not heading.strip() or role.strip().lower() in headings:
            raise InputError(f'Give --column {role} one heading, as in --column grant="Amount".')
        headings[role.strip().lower()] = heading.strip().strip("\"'")
    result = get_workspace().review_portfolio(file, headings, output_path=output_path)
    rows = [["Risk level", "Rows", "Grantees", *["Grants", "Share"] * result.has_grants]]
    for total in result.totals.itertuples():
        rows.append([total.Index, f"{total.row_count:,}", f"{total.grantee_count:,}"])
        if result.has_grants:
            rows[-1] += [f"${total.grant_amount:,}", formats.format_percent(total.share_of_grants)]
    print_table(rows)
    for caution in list_cautions(result):
        print_line(caution)
    if not result.has_grants:
        print_line("To total the dollars by risk level, add --column grant=HEADING.")
    print_line(f"Wrote {format_count(len(result.review), 'row')} to {output_path}")


@click.command()
@click.argument("region", required=False)
@click.option(
    "--cut",
    "cuts",
    multiple=True,
    required=True,
    metavar="LINE=PERCENT",
    help=f"LINE is one of {', '.join(PARENT_LINES)}; may be repeated.",
)
@output_option
@create_json_option("the totals")
@workspace_options
def scenario(
    region: str | None, cuts: tuple[str, ...], output_path: Path | None, as_json: bool
) -> None:
    """Show what a funding cut does to the active organizations of REGION."""
    from pulse990.tasks.report.scenario_tables import format_scenario_tables

    percentages = parse_cuts(option.partition("=")[::2] for option in cuts)
    result = get_workspace().run_scenario(region, cuts=percentages, output_path=output_path)
    if as_json:
        click.echo(json.dumps(result.to_dict()))
        return
    for line in (result.heading, "", *result.describe_totals()):
        print_line(line)
    for caption, rows in format_scenario_tables(result):
        print_line(f"\n{caption}")
        print_table(rows)
    for line in ("", *result.list_cautions()):
        print_line(line)
    if output_path:
        print_line(f"Wrote {format_count(len(result.table), 'row')} to {output_path}")


@click.command()
@click.argument("region", required=False)
@create_json_option("the summary")
@workspace_options
def track(region: str | None, as_json: bool) -> None:
    """Check the published forecasts of REGION (default: all) against later filings."""
    summary = get_workspace().track_forecasts(region)
    if as_json:
        click.echo(summary.model_dump_json())
    else:
        for line in summary.describe():
            print_line(line)
