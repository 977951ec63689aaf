"""Computes which organizations are members of a region."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pulse990.schemas.region import Region
from pulse990.tasks.panel.current import get_current_panel
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path

MEMBERSHIP_COLUMNS = [
    "ein",
    "state",
    "county",
    "zip",
    "foreign_country",
    "annual_revenue",
    "ntee",
    "subsection",
]


@dataclass(frozen=True)
class Membership:
    is_member: pd.Series
    # Non-members that might match if the field were known. The report states these counts.
    unknown_address_count: int
    unknown_sector_count: int
    unknown_subsection_count: int


def compute_membership(region: Region, organizations: pd.DataFrame) -> Membership:
    """Match each organization's latest year. Filters do not apply to `region.eins`."""
    state, county, zip_code = organizations.state, organizations.county, organizations.zip
    is_listed = _match_values(organizations.ein, region.eins)
    is_inside = _match_values(state, region.states) | _match_values(zip_code, region.zips)
    is_inside |= region.everywhere
    # The panel and the region both hold the one display name of each FIPS code.
    for code, names in region.counties.items():
        is_inside |= (state == code) & county.isin(names)
    has_unknown_address = state.isna() & region.has_locations
    has_unknown_address |= _match_values(state, region.counties) & county.isna()
    has_unknown_address |= zip_code.isna() & bool(region.zips)
    unknown_address_count = int(
        (has_unknown_address & ~is_inside & ~is_listed & organizations.foreign_country.isna()).sum()
    )

    is_inside &= ~is_listed
    if region.min_revenue is not None:
        is_inside &= organizations.annual_revenue >= region.min_revenue
    if region.max_revenue is not None:
        is_inside &= organizations.annual_revenue <= region.max_revenue
    unknown_sector_count = unknown_subsection_count = 0
    if region.subsections:
        unknown_subsection_count = int((is_inside & organizations.subsection.isna()).sum())
        is_inside &= organizations.subsection.isin(region.subsections)
    if region.sectors:
        unknown_sector_count = int((is_inside & organizations.ntee.isna()).sum())
        is_inside &= organizations.ntee.str.startswith(tuple(region.sectors), na=False)
    return Membership(
        (is_inside | is_listed).astype(bool),
        unknown_address_count,
        unknown_sector_count,
        unknown_subsection_count,
    )


def read_membership_columns(panel_directory: Path) -> pd.DataFrame:
    return pd.read_parquet(
        get_table_path(panel_directory, "organizations"), columns=MEMBERSHIP_COLUMNS
    )


def _match_values(column: pd.Series, values: Collection[str]) -> pd.Series:
    # `isin` hashes the whole column even if `values` is empty.
    return column.isin(values) if values else pd.Series(False, column.index)


def list_member_eins(workspace: WorkspacePaths, region: Region) -> list[str]:
    """Return the EINs of the region's organizations."""
    if not Catalog.load(workspace).total.filings_by_year:
        return []
    organizations = read_membership_columns(get_current_panel(workspace))
    return organizations.ein[compute_membership(region, organizations).is_member].tolist()
