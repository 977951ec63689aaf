"""The `regions` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pulse990.flows.cli.options import get_workspace, workspace_options
from pulse990.flows.cli.terminal import print_line
from pulse990.tasks.execution.progress import format_count

if TYPE_CHECKING:
    from pulse990.flows.api.regions import RegionDetails


@click.group()
@workspace_options
def regions() -> None:
    """List, show, add and remove regions."""


@regions.command("list")
@workspace_options
def list_regions() -> None:
    """List the regions, and mark those of the nightly run."""
    for region in get_workspace().list_regions():
        title = f"cannot be read: {region.error}" if region.error else region.title
        print_line(f"{region.name:20} {title}{'  (nightly)' if region.is_nightly else ''}")


@regions.command()
@click.argument("name")
@workspace_options
def show(name: str) -> None:
    """Show a region's definition, and how many organizations match."""
    from pulse990.tasks.regions.registry import format_region_yaml

    region = get_workspace().get_region(name)
    print_line(format_region_yaml(region.definition))
    print_line(_describe_members(region))


@regions.command()
@click.argument("name")
@click.option("--title", default="", help="The heading of its report.")
@click.option("--state", "states", multiple=True, help="A state; with --county, where that lies.")
@click.option("--county", "counties", multiple=True, help="Oneida, or 'Oneida, NY'.")
@click.option("--zip", "zips", multiple=True, help="A ZIP code.")
@click.option("--ein", "eins", multiple=True, help="An organization, wherever it is.")
@click.option(
    "--eins",
    "ein_files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV or Excel file with a column of EINs.",
)
@click.option("--min-revenue", metavar="DOLLARS")
@click.option("--max-revenue", metavar="DOLLARS")
@click.option("--sector", "sectors", multiple=True, help="An NTEE code or its prefix, such as B.")
@click.option("--subsection", "subsections", multiple=True, help="3 for 501(c)(3).")
@click.option("--replace", is_flag=True, help="Overwrite the home's region of this name.")
@workspace_options
def add(**arguments: Any) -> None:
    """Add a region, and enable it for the nightly run. Options may be repeated."""
    region = get_workspace().add_region(**arguments)
    print_line(f"Added {region.name} as {region.path}, and enabled it for the nightly run.")
    print_line(f"{_describe_members(region)} For its report: pulse990 run {region.name}")


@regions.command()
@click.argument("name")
@workspace_options
def remove(name: str) -> None:
    """Remove a region and its nightly entry. Its results stay."""
    from pulse990.tasks.regions.registry import DEFAULT_REGION

    removal = get_workspace().remove_region(name)
    for path in removal.deleted_paths:
        print_line(f"Deleted {path}.")
    scope = " from the nightly run" if removal.was_nightly else ""
    print_line(f"Removed {removal.name}{scope}. Its results stay.")
    if removal.was_nightly and removal.is_nightly_list_empty:
        print_line(f"`regions` is now empty, so the nightly run reports {DEFAULT_REGION}.")


def _describe_members(region: RegionDetails) -> str:
    text = f"It matches {format_count(len(region.member_eins), 'organization')} in the lake"
    if region.missing_eins:
        text += f"; no filing is there for {format_count(len(region.missing_eins), 'listed EIN')}"
    return f"{text}."
