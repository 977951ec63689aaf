"""Derives the descriptive columns of `scores`: kind, sector, size and tags."""

import pandas as pd

from pulse990.schemas.groups import UNKNOWN
from pulse990.tasks.panel.groups import assign_sectors, assign_size_bands, is_charity, select_labels

# E-file returns have no NTEE code, so names are matched. These words mark a support organization.
_SUPPORTER = r"FOUNDATION|AUXILIARY|ASSOCIATION|ALUMNI|FRIENDS|ANIMAL|VETERINAR|GUILD|STAFF"
_HOSPITAL = r"\bHOSPITALS?\b|MEDICAL CENTER|HEALTH ?(?:CARE )?SYSTEM"
_UNIVERSITY = r"\b(?:UNIVERSITY|COLLEGE)\b"
_HOUSING = r"HOUSING|APARTMENTS|\bHDFC\b|\bMANOR\b|\bTOWERS?\b|RESIDENCES?\b"
_MIN_INSTITUTION_EXPENSES = 5_000_000
_AMOUNT_COLUMNS = ["annual_revenue", "expenses", "difference", "gap", "contributions", "subsection"]
_AMOUNT_COLUMNS += ["depreciation", "previous_contributions", "previous_difference"]
_AMOUNT_COLUMNS += ["months_of_reserves", "months_of_cash", "property_share"]

BALANCE_MISMATCH_TAG = "filed net assets differ from assets less liabilities"


def describe_organizations(organizations: pd.DataFrame) -> dict[str, pd.Series]:
    amounts = organizations[_AMOUNT_COLUMNS].astype(float)
    ntee = organizations.ntee.astype("str").str.upper()
    return {
        "tags": _compute_tags(amounts, organizations.balance_mismatch),
        "kind": _classify_kinds(organizations, amounts, ntee),
        "sector": assign_sectors(ntee).fillna(UNKNOWN),
        "size": assign_size_bands(amounts.annual_revenue).astype("str"),
    }


def _classify_kinds(
    organizations: pd.DataFrame, amounts: pd.DataFrame, ntee: pd.Series
) -> pd.Series:
    names = organizations["name"].astype("str").str.upper()

    def match_name(pattern: str) -> pd.Series:
        return names.str.contains(pattern, na=False)

    is_institution = (amounts.expenses >= _MIN_INSTITUTION_EXPENSES) & ~match_name(_SUPPORTER)
    kinds = {
        "group return": organizations.group_return.fillna(False).astype(bool),
        "hospital": ntee.str.match("E2[0-4]", na=False) | is_institution & match_name(_HOSPITAL),
        "university": ntee.str.match("B4|B50", na=False) | is_institution & match_name(_UNIVERSITY),
        "housing project": (ntee.str.match("L2", na=False) | match_name(_HOUSING))
        & (amounts.property_share > 0.5),
    }
    subsections = amounts.subsection[~is_charity(amounts.subsection)].unique()
    kinds = {f"501(c)({code:.0f})": amounts.subsection == code for code in subsections} | kinds
    return select_labels(kinds, "", names.index)


def _compute_tags(amounts: pd.DataFrame, has_balance_mismatch: pd.Series) -> pd.Series:
    deficit = (-amounts.difference).where(amounts.difference < 0)
    contribution_decrease = amounts.previous_contributions - amounts.contributions
    tags = {
        BALANCE_MISMATCH_TAG: has_balance_mismatch,
        "deficit smaller than depreciation": deficit < amounts.depreciation,
        "deficit covered by reserves": (amounts.months_of_reserves >= 12) & (deficit < amounts.gap),
        "deficit follows a one-off gift": (amounts.previous_difference >= deficit)
        & (contribution_decrease >= deficit)
        & (contribution_decrease >= amounts.contributions),
        "surplus with little cash": deficit.isna() & (amounts.months_of_cash < 1),
    }
    # Each combination of tags is a bit mask, whose text is built once.
    masks = sum(applies.to_numpy(bool) << bit for bit, applies in enumerate(tags.values()))
    texts = [
        "; ".join(tag for bit, tag in enumerate(tags) if mask >> bit & 1)
        for mask in range(1 << len(tags))
    ]
    return pd.Series(pd.array(texts, "str").take(masks), amounts.index)
