"""Applies a funding cut to each organization's latest filing. No model is used."""

import pandas as pd

from pulse990.schemas.cuts import compute_incremental_rates
from pulse990.schemas.errors import InputError
from pulse990.schemas.features import (
    compute_ratio,
    compute_runway_months,
    compute_spendable_reserves,
    compute_yearly_cash_deficit,
)
from pulse990.schemas.fields import FIELDS, FULL_YEAR_DAYS
from pulse990.schemas.groups import UNKNOWN
from pulse990.schemas.region import Region
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.panel.groups import (
    assign_sectors,
    assign_size_bands,
    classify_status,
    is_charity,
)
from pulse990.tasks.panel.newest_year import read_newest_year
from pulse990.tasks.regions.members import MEMBERSHIP_COLUMNS, compute_membership
from pulse990.tasks.score.published import PublishedResults
from pulse990.tasks.storage.workspace import get_table_path

SCENARIO_AMOUNTS = ["annual_revenue", "annual_expenses", "expenses", "period_days", "depreciation"]
SCENARIO_AMOUNTS += ["gap", "unrestricted_net_assets", "property", "secured_debt", "bonds"]
SCENARIO_AMOUNTS += ["employees"]
_INTEGER_COLUMNS = ["annual_revenue", "annual_expenses", "employees", "revenue_lost"]
_INTEGER_COLUMNS += ["difference_before", "difference_after"]
_DESCRIPTION = ["ein", "name", "city", "state", "county", "year", "form"]


def apply_cut(amounts: pd.DataFrame, percentages: dict[str, float]) -> pd.DataFrame:
    """Return the computed columns of `scenario`, from `SCENARIO_AMOUNTS` and the lines as floats.

    `revenue_lost` and what depends on it are null where a line that is cut is unknown.
    """
    rates = compute_incremental_rates(percentages)
    annualization = (365 / amounts.period_days).where(amounts.period_days < FULL_YEAR_DAYS, 1)
    # A negative line, such as an investment loss, has nothing to cut.
    losses = sum(amounts[line].clip(lower=0) * rate for line, rate in rates.items())
    revenue_lost = (losses * annualization).round()
    difference = amounts.annual_revenue - amounts.annual_expenses
    spendable_reserves = compute_spendable_reserves(amounts)
    reserves = spendable_reserves.fillna(amounts.gap)
    cash_deficit = compute_yearly_cash_deficit(amounts)
    return amounts[["annual_revenue", "annual_expenses", "employees"]].assign(
        revenue_lost=revenue_lost,
        share_lost=compute_ratio(revenue_lost, amounts.annual_revenue),
        difference_before=difference,
        difference_after=difference - revenue_lost,
        runway_months_before=compute_runway_months(reserves, cash_deficit),
        runway_months_after=compute_runway_months(reserves, cash_deficit + revenue_lost),
        runway_uses_gap=spendable_reserves.isna(),
    )


def compute_scenario(organizations: pd.DataFrame, percentages: dict[str, float]) -> pd.DataFrame:
    """Return the `scenario` table for these latest panel rows, with their index."""
    amounts = organizations[[*SCENARIO_AMOUNTS, *compute_incremental_rates(percentages)]]
    effects = apply_cut(amounts.astype(float), percentages)
    return organizations[_DESCRIPTION].assign(
        is_charity=is_charity(organizations.subsection),
        sector=assign_sectors(organizations.ntee).fillna(UNKNOWN),
        size=assign_size_bands(effects.annual_revenue).astype("str"),
        **effects.astype(dict.fromkeys(_INTEGER_COLUMNS, "Int64")),
    )


def compute_region_scenario(
    results: PublishedResults, region: Region, percentages: dict[str, float]
) -> pd.DataFrame:
    """Return the table for the region's active organizations, the largest loss first."""
    directory, lines = results.require_panel(), list(compute_incremental_rates(percentages))
    columns = [*_DESCRIPTION, *SCENARIO_AMOUNTS, *MEMBERSHIP_COLUMNS, *lines]
    organizations = pd.read_parquet(
        get_table_path(directory, "organizations"),
        columns=list(dict.fromkeys([*columns, "final_return", "revoked"])),
    )
    organizations = organizations[compute_membership(region, organizations).is_member]
    newest_year = read_newest_year(get_table_path(directory, "panel"))
    active = organizations[classify_status(organizations, newest_year) == "active"]
    if active.empty:
        raise InputError(
            f"{region.title} has no active organization: it matches "
            f"{format_count(len(organizations), 'organization')} in {results.describe_panel()}. "
            "Ingest its recent filings, and start `pulse990 run`."
        )
    for line in lines:
        if active[line].isna().all():
            raise InputError(_explain_unknown_line(line, region, len(active)))
    table = compute_scenario(active, percentages)
    if table.revenue_lost.isna().all():
        raise InputError(
            f"No active organization of {region.title} reports all of {', '.join(lines)}. "
            "Cut one line at a time."
        )
    return table.sort_values("revenue_lost", ascending=False, kind="stable", ignore_index=True)


def _explain_unknown_line(line: str, region: Region, organization_count: int) -> str:
    field = FIELDS[line]
    cause = "their sources have no column for it"
    cause += "" if field.on_ez else ", or they file a 990-EZ, which has no such line"
    alternative = "contributions" if line == "government_grants" else "revenue"
    return (
        f"{line} (Form {field.form_line}) is unknown for all {organization_count:,} active "
        f"organizations of {region.title}: {cause}. Ingest their e-filed returns, or cut "
        f"{alternative}, which includes it."
    )
