"""A scenario's tables as text, for the terminal and for the Prefect UI."""

from collections.abc import Iterator

from pulse990.tasks.report import formats
from pulse990.tasks.score.records import Record
from pulse990.tasks.score.scenario_summary import BREAKDOWN_HEADINGS, Scenario

_MAX_GROUP_COUNT = 12
_MAX_NAME_LENGTH = 42


def format_scenario_tables(scenario: Scenario) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield each table's caption and its rows, the header first."""
    for name, groups in scenario.breakdowns.items():
        caption = f"By {name}"
        if len(groups) > _MAX_GROUP_COUNT:
            caption += f": the {_MAX_GROUP_COUNT} of {len(groups):,} that lose most"
        header = [name.capitalize(), *BREAKDOWN_HEADINGS.values()]
        yield caption, [header, *map(_format_group, groups[:_MAX_GROUP_COUNT])]
    header = [
        "Organization",
        "EIN",
        "Year",
        "Lost",
        "Share",
        "Result before",
        "After",
        "Runway, months",
    ]
    for caption, organizations in {
        "Most exposed: in deficit after the cut, by share of revenue lost": scenario.most_exposed,
        "Largest losses": scenario.largest_losses,
    }.items():
        if organizations:
            yield caption, [header, *map(_format_organization, organizations)]


def _format_group(group: Record) -> list[str]:
    return [
        group["group"],
        *(
            (formats.format_dollars if name == "revenue_lost" else formats.format_number)(
                group[name]
            )
            for name in BREAKDOWN_HEADINGS
        ),
    ]


def _format_organization(row: Record) -> list[str]:
    return [
        formats.format_name(row["name"])[:_MAX_NAME_LENGTH],
        formats.format_ein(row["ein"]),
        str(row["year"]),
        formats.format_dollars(row["revenue_lost"]),
        formats.format_percent(row["share_lost"]),
        formats.format_dollars(row["difference_before"]),
        formats.format_dollars(row["difference_after"]),
        formats.format_ratio(row["runway_months_after"], "runway_months"),
    ]
