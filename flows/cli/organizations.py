"""The commands that show profiles. Neither starts Prefect."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pulse990.flows.cli.options import (
    OUTPUT_FILE,
    column_option,
    create_json_option,
    get_workspace,
    output_option,
    workspace_options,
)
from pulse990.flows.cli.terminal import print_line, print_table
from pulse990.tasks.execution.progress import format_count

if TYPE_CHECKING:
    import pandas as pd

    from pulse990.tasks.score.profile import Profile

_MAX_LISTED_MATCHES = 20
# With more organizations than this, `score` prints only each one's forecast.
_MAX_FULL_PROFILES = 5

_html_option = click.option(
    "--html", "html_path", type=OUTPUT_FILE, help="Write the profile as a printable page."
)


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="EIN_OR_NAME")
@create_json_option("the profile, or for each of several matches")
@_html_option
@workspace_options
def lookup(words: tuple[str, ...], as_json: bool, html_path: Path | None) -> None:
    """Show one organization's profile: history, forecast, reasons and peers."""
    from pulse990.tasks.score.lookup import AmbiguousQueryError

    try:
        profile = get_workspace().get_profile(" ".join(words), html_path=html_path)
    except AmbiguousQueryError as error:
        _print_matches(error.matches, as_json)
        if html_path:
            raise
    else:
        _print_profiles([profile], as_json, [html_path])


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@column_option
@output_option
@create_json_option("each organization")
@_html_option
@workspace_options
def score(
    file: Path,
    columns: dict[str, str],
    output_path: Path | None,
    as_json: bool,
    html_path: Path | None,
) -> None:
    """Score returns or a table that are not public yet. The lake is left unchanged."""
    workspace = get_workspace()
    if output_path and not (as_json or html_path):
        scores = workspace.score_filings(file, columns, output_path=output_path)
        print_line(f"Wrote {format_count(len(scores), 'score')} to {output_path}")
    else:
        profiles = workspace.profile_filings(
            file, columns, output_path=output_path, html_path=html_path
        )
        _print_profiles(profiles, as_json, [output_path, html_path])


def _print_matches(matches: pd.DataFrame, as_json: bool) -> None:
    from pulse990.tasks.report.profile_text import format_heading

    if as_json:
        click.echo(matches.to_json(orient="records", lines=True), nl=False)
        return
    print_line(f"{len(matches):,} organizations match. Look one up by its EIN; the largest are:")
    for match in matches.head(_MAX_LISTED_MATCHES).to_dict("records"):
        print_line(format_heading(match))


def _print_profiles(
    profiles: list[Profile], as_json: bool, output_paths: list[Path | None]
) -> None:
    from pulse990.tasks.report import profile_text

    if as_json:
        for profile in profiles:
            click.echo(json.dumps(profile.to_dict()))
        return
    for profile in profiles:
        print_line(profile_text.format_heading(profile.organization))
        (_print_profile if len(profiles) <= _MAX_FULL_PROFILES else _print_forecast)(profile)
        print_line()
    print_line(profile_text.format_caution(profiles[0]))
    for path in filter(None, output_paths):
        print_line(f"Wrote {path}")


def _print_profile(profile: Profile) -> None:
    from pulse990.tasks.report import profile_text

    print_line()
    print_table(profile_text.format_history_table(profile.history))
    for footnote in profile_text.list_history_footnotes(profile.history):
        print_line(footnote)
    print_line()
    if profile.forecasts:
        _print_forecast(profile)
        print_line()
        print_table(profile_text.format_forecast_table(profile))
    else:
        print_line("No published forecast rests on these figures. `pulse990 run` makes one.")
    print_line(profile_text.describe_filing_age(profile))
    if profile.peers:
        print_line(f"\nPeers: {' '.join(profile_text.describe_peers(profile))}")
        print_table(profile_text.format_ratio_table(profile.peers))
        if profile.peers.nearest:
            print_line()
            print_table(profile_text.format_nearest_table(profile.peers), left_column_count=2)
    if profile.notes:
        print_line("\nData quality:")
        for note in profile.notes:
            print_line(f"  {note}")


def _print_forecast(profile: Profile) -> None:
    from pulse990.tasks.report import profile_text

    organization = profile.organization
    outlook = profile_text.format_outlook(organization)
    print_line(f"Forecast for fiscal {organization['forecast_year']}. {outlook}")
    print_line(f"  {profile_text.format_probabilities(organization)}")
    if runway := profile_text.describe_runway(organization):
        print_line(f"  Runway: {runway}")
    for reason in profile.reasons:
        print_line(f"  Warning sign: {reason}")
    if context := profile_text.list_context(organization):
        print_line(f"  Note: {'; '.join(context)}")
    if profile.watchlists:
        print_line(f"  On the watchlist of: {', '.join(profile.watchlists)}")
