"""The scenario flow."""

from typing import Annotated, Any

from pydantic import Field

from pulse990.flows.runtime.artifacts import NO_LABEL, escape_markdown, format_table
from pulse990.flows.runtime.decorator import define_flow
from pulse990.flows.runtime.run_context import RunContext
from pulse990.schemas.cuts import parse_cuts
from pulse990.tasks.regions.registry import DEFAULT_REGION

Region = Annotated[
    str, Field(min_length=1, description="The organizations to which the cut applies.")
]
Percentage = Annotated[
    float, Field(ge=0, le=100, description="The percentage of this line that is cut.")
]


@define_flow
def scenario(
    context: RunContext,
    region: Region = DEFAULT_REGION,
    government_grants: Percentage = 0,
    contributions: Percentage = 0,
    program_revenue: Percentage = 0,
    investment_income: Percentage = 0,
    revenue: Percentage = 0,
) -> dict[str, Any]:
    """Show what a funding cut does to a region, as an artifact. Nothing is published."""
    from pulse990.tasks.report.scenario_tables import format_scenario_tables
    from pulse990.tasks.score.scenario_summary import run_scenario

    cuts = {
        "government_grants": government_grants,
        "contributions": contributions,
        "program_revenue": program_revenue,
        "investment_income": investment_income,
        "revenue": revenue,
    }
    percentages = parse_cuts((line, value) for line, value in cuts.items() if value)
    result = run_scenario(context.workspace, region, percentages)
    paragraphs = [
        f"**{escape_markdown(result.heading)}**",
        *map(escape_markdown, result.describe_totals()),
    ]
    for caption, (header, *rows) in format_scenario_tables(result):
        paragraphs += [f"**{escape_markdown(caption)}**", format_table(header, rows)]
    paragraphs += map(escape_markdown, result.list_cautions())
    NO_LABEL.create_markdown(
        paragraphs, f"scenario-{result.region}", escape_markdown(result.heading)
    )
    return result.to_dict()
