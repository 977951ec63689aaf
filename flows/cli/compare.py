"""The `compare` command."""

import json
from typing import Any

import click

from pulse990.flows.cli.options import (
    create_json_option,
    dask_option,
    get_workspace,
    horizon_option,
    seed_option,
    workspace_options,
)
from pulse990.flows.cli.terminal import print_line, print_table


@click.command()
@click.argument("region", default="us")
@click.option("--source", "sources", multiple=True, metavar="SOURCE", help="Ingest this first.")
@click.option(
    "--model", "models", multiple=True, metavar="NAME", help="Only these, beside the default."
)
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    type=click.Choice(["epochs", "rebalancing", "inputs"]),
    help="Also vary the first --model, or the default, in this way.",
)
@horizon_option
@seed_option
@create_json_option("each row")
@dask_option
@workspace_options
def compare(as_json: bool, **arguments: Any) -> None:
    """Run every model and baseline on the same folds, and rank them on REGION."""
    from pulse990.tasks.compare.leaderboard_rows import HEADER, format_caption

    leaderboard = get_workspace().compare_models(**arguments)
    for rows in leaderboard.rows_by_outcome.values():
        if as_json:
            click.echo("\n".join(json.dumps(row.to_flat_dict()) for row in rows))
        else:
            print_line(f"\n{format_caption(rows)}")
            print_table([HEADER, *(row.format_cells() for row in rows)])
    if not as_json:
        print_line(f"\nAs a table: {leaderboard.csv_path}")
