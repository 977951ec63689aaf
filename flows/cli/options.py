"""The options that commands share. `--home` and `--lake` may precede or follow the command."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pulse990.flows.api.workspace import Workspace


OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


def _parse_columns(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict:
    if not values:
        return {}
    from pulse990.tasks.readers.layout import parse_columns

    return parse_columns(values)


column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_parse_columns,
    metavar="FIELD=HEADING",
    help='A table\'s own heading for a field, as in revenue="Total Rev"; may be repeated.',
)
dask_option = click.option(
    "--dask",
    "dask_address",
    metavar="ADDRESS",
    help="Run on this Dask scheduler's workers. [default: PULSE990_DASK, or the settings]",
)
output_option = click.option(
    "--out", "output_path", type=OUTPUT_FILE, help="Write the table as .csv, .parquet or .xlsx."
)
horizon_option = click.option(
    "--horizon", type=int, metavar="YEARS", help="How far ahead to forecast."
)
seed_option = click.option("--seed", type=int, metavar="N", help="The random seed.")


def create_json_option(item: str) -> Callable[[Callable], Callable]:
    return click.option("--json", "as_json", is_flag=True, help=f"Print a JSON line for {item}.")


def _store_in_context(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value:
        context.meta[f"pulse990.{option.name}"] = value


def workspace_options[Command: Callable](command: Command) -> Command:
    lake_option = click.option(
        "--lake",
        metavar="LOCATION",
        expose_value=False,
        callback=_store_in_context,
        help="An s3:// prefix or a directory for the lake and results. [default: PULSE990_LAKE, "
        "or the home]",
    )
    home_option = click.option(
        "--home",
        type=click.Path(file_okay=False),
        expose_value=False,
        callback=_store_in_context,
        help="The directory for all state. [default: PULSE990_HOME, or your data directory]",
    )
    return home_option(lake_option(command))


def get_workspace() -> Workspace:
    from pulse990.flows.api.workspace import Workspace

    options = click.get_current_context().meta
    return Workspace(options.get("pulse990.home"), options.get("pulse990.lake"))
