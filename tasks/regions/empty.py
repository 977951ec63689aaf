"""Explains why a region has no organization in the lake."""

from pathlib import Path

from pulse990.schemas.region import Region
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.regions.members import Membership, compute_membership, read_membership_columns


def explain_empty_regions(panel_directory: Path, regions: dict[str, Region]) -> dict[str, str]:
    """Return an error message for each region that has no member."""
    organizations = read_membership_columns(panel_directory)
    return {
        name: _explain_empty_region(name, region, membership)
        for name, region in regions.items()
        if not (membership := compute_membership(region, organizations)).is_member.any()
    }


def _explain_empty_region(name: str, region: Region, membership: Membership) -> str:
    sentences = [
        f"The region {name} has no filings, so it is not reported: it matches none of the lake's "
        f"{format_count(len(membership.is_member), 'organization')}."
    ]
    if region.eins:
        sentences.append(
            f"No filing is there for its {format_count(len(region.eins), 'listed EIN')}."
        )
    unknown_counts = {
        "address": membership.unknown_address_count,
        "sector": membership.unknown_sector_count,
        "subsection": membership.unknown_subsection_count,
    }
    sentences += [
        f"The {field} of {count:,} is unknown; the source irs-bmf supplies it."
        for field, count in unknown_counts.items()
        if count
    ]
    return " ".join([*sentences, f"Ingest its filings, or check `pulse990 regions show {name}`."])
