"""Totals a `scenario` table, overall and by sector, county and size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pulse990.schemas.cuts import format_cuts
from pulse990.schemas.groups import SIZES, UNKNOWN
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.regions.registry import load_region
from pulse990.tasks.runs.selection import resolve_region_name
from pulse990.tasks.score.published import PublishedResults
from pulse990.tasks.score.records import Record, convert_to_records
from pulse990.tasks.score.scenario import compute_region_scenario
from pulse990.tasks.storage.workspace import WorkspacePaths

RUNWAY_LIMITS_MONTHS = (3, 6, 12)
_LISTED_ORGANIZATION_COUNT = 10
# The measures that a table by sector, county or size shows.
BREAKDOWN_HEADINGS = {
    "known_count": "Known",
    "unknown_count": "Unknown",
    "exposed_count": "Exposed",
    "revenue_lost": "Lost",
    "deficit_before_count": "Deficit before",
    "deficit_after_count": "After",
    **{
        f"runway_under_{months}_after_count": f"Under {months} mo."
        for months in RUNWAY_LIMITS_MONTHS
    },
    "exposed_employees": "Employees",
}


@dataclass(frozen=True)
class Scenario:
    region: str
    title: str
    # The percentage by line.
    cuts: dict[str, float]
    # One row for each active organization.
    table: pd.DataFrame
    # The measures of `compute_measures`, summed.
    totals: Record
    charity_totals: Record
    # For `sector`, `county` and `size`: the same totals for each value, which is under `group`.
    breakdowns: dict[str, list[Record]]
    # In deficit after the cut, by the share of revenue lost.
    most_exposed: list[Record]
    largest_losses: list[Record]
    is_simulated: bool

    @property
    def heading(self) -> str:
        return f"{self.title}: a cut of {format_cuts(self.cuts)}"

    def describe_totals(self) -> Iterator[str]:
        totals, charities = self.totals, self.charity_totals
        text = (
            f"Of {format_count(totals['known_count'], 'active organization')} with known "
            f"figures, {totals['exposed_count']:,} would lose ${totals['revenue_lost']:,} a year"
        )
        if totals["exposed_count"] > 5:
            text += f", {totals['top_five_share']:.0%} of it in the five largest losses"
        yield f"{text}."
        if totals["unknown_count"]:
            yield (
                f"Counted apart: {totals['unknown_count']:,} more, for which the form or the "
                "source lacks the line. They may be exposed too."
            )
        yield (
            f"In deficit: {totals['deficit_before_count']:,} now, and "
            f"{totals['deficit_after_count']:,} after the cut. The {totals['new_deficit_count']:,} "
            f"that go into deficit spend ${totals['new_deficit_expenses']:,} a year."
        )
        if charities["exposed_count"]:
            yield (
                f"Of the {charities['exposed_count']:,} charities that lose revenue, "
                f"{charities['exposed_deficit_before_share']:.1%} are in deficit now, and "
                f"{charities['exposed_deficit_after_share']:.1%} after the cut."
            )
        runways = (
            f"under {months} months for {totals[f'runway_under_{months}_after_count']:,} "
            f"(now {totals[f'runway_under_{months}_before_count']:,})"
            for months in RUNWAY_LIMITS_MONTHS
        )
        yield f"Reserves would last {', '.join(runways)}."
        if totals["exposed_employees"] is None:
            yield "Employees are unknown: only a full Form 990 reports them, and not every source."
        else:
            yield (
                f"Employees: {totals['exposed_employees']:,} where revenue is lost, and "
                f"{totals['new_deficit_employees']:,} in those that go into deficit."
            )

    def list_cautions(self) -> Iterator[str]:
        if self.is_simulated:
            yield "The lake holds simulated filings."
        yield (
            "This is arithmetic on each latest filing (the median is for "
            f"{self.table.year.median():.0f}), annualized, with spending unchanged."
        )
        if count := self.totals["runway_uses_gap_count"]:
            yield (
                f"For {count:,} in cash deficit, spendable reserves are unknown. Their runway uses "
                "all net assets, and may be too long."
            )

    def to_dict(self) -> dict[str, Any]:
        """Return everything but `table`, in JSON's types."""
        return {
            "region": self.region,
            "title": self.title,
            "cuts": self.cuts,
            "simulated": self.is_simulated,
            **self.totals,
            "charities": self.charity_totals,
            **{f"by_{name}": groups for name, groups in self.breakdowns.items()},
            "most_exposed": self.most_exposed,
            "largest_losses": self.largest_losses,
        }


def run_scenario(
    workspace: WorkspacePaths, region_name: str | None, percentages: dict[str, float]
) -> Scenario:
    name = resolve_region_name(workspace, region_name)
    region, results = load_region(workspace, name), PublishedResults.load(workspace, name)
    table = compute_region_scenario(results, region, percentages)
    is_simulated = results.catalog.total.simulated_count > 0
    return summarize_scenario(table, percentages, name, region.title, is_simulated)


def summarize_scenario(
    table: pd.DataFrame, percentages: dict[str, float], region: str, title: str, is_simulated: bool
) -> Scenario:
    measures = compute_measures(table)

    def sum_groups(groups: pd.Series) -> pd.DataFrame:
        return _add_shares(measures.groupby(groups.rename("group")).sum(min_count=1))

    def sum_rows(rows: pd.DataFrame) -> Record:
        totals = rows.sum(min_count=1).to_frame().T
        totals = totals.fillna({name: 0 for name in totals if "employees" not in name})
        losses = rows.revenue_lost
        top_share = losses.nlargest(5).sum() / losses.sum() if losses.sum() else None
        return convert_to_records(_add_shares(totals).assign(top_five_share=top_share))[0]

    county = (table.county + ", " + table.state.fillna("")).str.removesuffix(", ").fillna(UNKNOWN)
    by_size = sum_groups(table["size"])
    breakdowns = {
        "sector": sum_groups(table.sector).sort_values("revenue_lost", ascending=False),
        "county": sum_groups(county).sort_values("revenue_lost", ascending=False),
        "size": by_size.loc[[size for size in SIZES.values() if size in by_size.index]],
    }
    exposed = table[measures.exposed_count]
    in_deficit = exposed[exposed.difference_after < 0]
    # Above 100%, the share only shows losses on other lines.
    ranked = in_deficit.assign(rank=in_deficit.share_lost.clip(upper=1).round(2))
    ranked = ranked.nlargest(_LISTED_ORGANIZATION_COUNT, ["rank", "revenue_lost"])
    return Scenario(
        region,
        title,
        percentages,
        table,
        sum_rows(measures),
        sum_rows(measures[table.is_charity]),
        {name: convert_to_records(groups.reset_index()) for name, groups in breakdowns.items()},
        convert_to_records(ranked.drop(columns="rank")),
        convert_to_records(exposed.nlargest(_LISTED_ORGANIZATION_COUNT, "revenue_lost")),
        is_simulated,
    )


def compute_measures(table: pd.DataFrame) -> pd.DataFrame:
    """Return additive measures. A row whose line is unknown counts in `unknown_count` alone."""
    amounts = table.select_dtypes("number").astype(float)
    is_known, is_exposed = amounts.revenue_lost.notna(), amounts.revenue_lost > 0
    was_in_deficit = is_known & (amounts.difference_before < 0)
    is_in_deficit = amounts.difference_after < 0
    enters_deficit = is_in_deficit & ~was_in_deficit
    measures = {
        "known_count": is_known,
        "unknown_count": ~is_known,
        "exposed_count": is_exposed,
        "annual_revenue": amounts.annual_revenue.where(is_known, 0),
        "revenue_lost": amounts.revenue_lost.fillna(0),
        "deficit_before_count": was_in_deficit,
        "deficit_after_count": is_in_deficit,
        "new_deficit_count": enters_deficit,
        "exposed_deficit_before_count": is_exposed & was_in_deficit,
        "exposed_deficit_after_count": is_exposed & is_in_deficit,
        "new_deficit_expenses": amounts.annual_expenses.where(enters_deficit, 0),
        # Null where no organization reports its employees.
        "exposed_employees": amounts.employees * is_exposed,
        "new_deficit_employees": amounts.employees * enters_deficit,
        "runway_uses_gap_count": table.runway_uses_gap & amounts.runway_months_after.notna(),
    }
    for months in RUNWAY_LIMITS_MONTHS:
        for time in ("before", "after"):
            is_short = is_known & (amounts[f"runway_months_{time}"] < months)
            measures[f"runway_under_{months}_{time}_count"] = is_short
    return pd.DataFrame(measures, copy=False)


def _add_shares(totals: pd.DataFrame) -> pd.DataFrame:
    totals = totals.astype(float)
    exposed_count = totals.exposed_count.where(totals.exposed_count > 0)
    return totals.astype("Int64").assign(
        exposed_deficit_before_share=totals.exposed_deficit_before_count / exposed_count,
        exposed_deficit_after_share=totals.exposed_deficit_after_count / exposed_count,
    )
