"""An organization's profile: its history, forecasts, peers and data-quality notes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import date
from typing import Any

import pandas as pd

from pulse990.schemas.columns import DISPLAYED_RATIOS, SCORES
from pulse990.tasks.model.peers import PeerComparison
from pulse990.tasks.panel.derive import select_latest_years
from pulse990.tasks.score.descriptions import describe_organizations
from pulse990.tasks.score.fiscal_years import compute_filing_age_months, get_current_fiscal_years
from pulse990.tasks.score.published import PublishedResults
from pulse990.tasks.score.quality_notes import list_quality_notes
from pulse990.tasks.score.records import Record, convert_to_records
from pulse990.tasks.score.scores import select_exported_columns

_HISTORY_FIELDS = ["year", "form", "period_end", "period_days", "reconstructed", "balance_mismatch"]
_HISTORY_FIELDS += ["revenue", "expenses", "annual_revenue", "annual_expenses", "contributions"]
_HISTORY_FIELDS += ["difference", "assets", "liabilities", "gap", *DISPLAYED_RATIOS]
_PEER_FIELDS = ["ein", "name", "city", "state", "ntee_code", "year", "annual_revenue"]
_WHOLE_NUMBERS = ["period_days", "contributions", "employees", "subsection"]


@dataclass(frozen=True)
class Peers:
    # How they were chosen.
    group: str
    count: int
    # For each displayed ratio: the organization's `value`, the `median` and its `percentile`.
    ratios: dict[str, Record]
    nearest: list[Record]


@dataclass(frozen=True)
class Profile:
    # The row of `scores`, with `ntee`, `subsection`, `period_end`, `filing_age_months` and
    # `current_fiscal_year`. Without a published forecast, the forecast's columns are None.
    organization: Record
    # One row for each year, the oldest first. `supplied` marks those that came from the user.
    history: list[Record]
    # The rows of `forecasts`, by horizon.
    forecasts: list[Record]
    peers: Peers | None
    notes: list[str]
    is_simulated: bool
    # The published regions on whose watchlist it is.
    watchlists: list[str] = field(default_factory=list)

    @property
    def ein(self) -> str:
        return self.organization["ein"]

    @property
    def reasons(self) -> list[str]:
        return list(filter(None, (self.organization["reasons"] or "").split("; ")))

    def to_dict(self) -> dict[str, Any]:
        """Return the profile in JSON's types, with the keys of `organization` at the top level."""
        return self.organization | {
            "history": self.history,
            "forecasts": self.forecasts,
            "peers": self.peers and asdict(self.peers),
            "notes": self.notes,
            "watchlists": self.watchlists,
            "simulated": self.is_simulated,
        }


def build_profiles(
    results: PublishedResults,
    history: pd.DataFrame,
    scores: pd.DataFrame | None = None,
    forecasts: pd.DataFrame | None = None,
) -> list[Profile]:
    """Return one for each row of `scores` or, without scores, for each EIN of `history`."""
    if scores is None:
        organizations = select_latest_years(history)
        organizations = organizations.assign(**describe_organizations(organizations))
        table = organizations.reindex(columns=list(SCORES))
    else:
        organizations, table = scores, select_exported_columns(scores)
    today = date.today()
    table = table.join(organizations.filter(["unused_lines", "ntee", "subsection", "period_end"]))
    table["filing_age_months"] = compute_filing_age_months(organizations, today)
    table["current_fiscal_year"] = get_current_fiscal_years(organizations, today)

    years = history[["ein", *_HISTORY_FIELDS]].assign(supplied=history.get("supplied", False))
    years_by_ein = _group_by_ein(years)
    forecasts_by_ein = _group_by_ein(forecasts) if forecasts is not None else {}
    comparisons = dict(results.peers.compare(organizations))
    peer_records = _read_peer_records(results, comparisons.values())
    is_simulated = results.is_model_simulated
    return [
        Profile(
            organization,
            years_by_ein[ein := organization["ein"]],
            forecasts_by_ein.get(ein, []),
            _describe_peers(organization, comparisons.get(ein), peer_records),
            list_quality_notes(organization, years_by_ein[ein]),
            is_simulated,
        )
        for organization in _convert_to_records(table)
    ]


def _convert_to_records(table: pd.DataFrame) -> list[Record]:
    dtypes = dict.fromkeys(_WHOLE_NUMBERS, "Int64") | {"period_end": "date32[pyarrow]"}
    return convert_to_records(
        table.astype({name: dtypes[name] for name in table if name in dtypes})
    )


def _group_by_ein(table: pd.DataFrame) -> dict[str, list[Record]]:
    groups = defaultdict(list)
    for record in _convert_to_records(table):
        groups[record.pop("ein")].append(record)
    return groups


def _read_peer_records(
    results: PublishedResults, comparisons: Iterable[PeerComparison]
) -> dict[int, Record]:
    """Return the nearest peers that may be named, by their row index in the population."""
    indices = sorted({index for comparison in comparisons for index in comparison.nearest_indices})
    peers = results.peers.population.iloc[indices].reindex(columns=_PEER_FIELDS)
    peers = peers[peers.ein.isin(results.select_nameable_eins(set(peers.ein)))]
    return dict(zip(peers.index, convert_to_records(peers), strict=True))


def _describe_peers(
    organization: Record, comparison: PeerComparison | None, peer_records: dict[int, Record]
) -> Peers | None:
    if not comparison:
        return None

    def round_or_none(value: float, digits: int) -> float | None:
        return None if pd.isna(value) else round(value, digits)

    ratios = {
        name: {
            "value": organization[name],
            "median": round_or_none(comparison.medians[name], 10),
            "percentile": round_or_none(comparison.percentiles[name], 1),
        }
        for name in DISPLAYED_RATIOS
    }
    nearest = [peer_records[i] for i in comparison.nearest_indices if i in peer_records]
    return Peers(comparison.group, comparison.count, ratios, nearest)
