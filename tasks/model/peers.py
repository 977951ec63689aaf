"""The one definition of an organization's peers, for reasons, profiles and reports.

The population is the lake's active organizations, each at its latest year. An organization's peer
group is the first of `LEVELS` on whose keys at least `MIN_PEER_COUNT` of them equal it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from pulse990.tasks.panel.groups import (
    assign_sectors,
    assign_size_bands,
    classify_status,
    is_charity,
)
from pulse990.tasks.storage.eins import find_ein_indices
from pulse990.tasks.storage.parquet import write_table
from pulse990.tasks.storage.workspace import get_table_path

MIN_PEER_COUNT = 20
NEAREST_PEER_COUNT = 10
# A median or a percentile of fewer non-null values is null.
_MIN_VALUE_COUNT = 5

# Narrowest first. A level is skipped for an organization that lacks one of its keys, so one of
# unknown sector starts at `revenue_mix`. Charities and others are never each other's peers.
LEVELS = (
    ["subsection", "ntee_code", "size", "state"],
    ["subsection", "ntee_code", "size"],
    ["subsection", "ntee_decile", "size"],
    ["subsection", "ntee_group", "size", "state"],
    ["subsection", "ntee_group", "size"],
    ["subsection", "sector", "size"],
    ["subsection", "revenue_mix", "size", "state"],
    ["subsection", "revenue_mix", "size"],
    ["subsection", "size"],
    ["subsection"],
    ["family", "size"],
    ["family"],
)
_KEY_NAMES = list(dict.fromkeys(key for keys in LEVELS for key in keys))
_KEY_FORMATS = {
    "ntee_code": "NTEE {}",
    "ntee_decile": "NTEE {}x",
    "ntee_group": "NTEE major group {}",
    "size": "revenue {}",
    "state": "in {}",
}
_REVENUE_MIXES = {
    "contribution_share": "funded mostly by contributions",
    "program_revenue_share": "funded mostly by program revenue",
    "investment_share": "funded mostly by investments",
}
_PANEL_RATIOS = ["margin", "months_of_cash", "months_of_reserves", "leverage", "program_share"]
_PANEL_RATIOS += _REVENUE_MIXES
RATIOS = [*_PANEL_RATIOS, "revenue_volatility"]
_IDENTITY_COLUMNS = ["ein", "name", "city", "year", "annual_revenue"]


@dataclass(frozen=True)
class PeerComparison:
    # The criteria, such as "charities, NTEE K31, revenue $200,000–$1M, in WA".
    group: str
    # The size of the group, which includes the organization if it is in the population.
    count: int
    medians: dict[str, float]
    # For each ratio, the percentage of the other members with a lower value; ties count half.
    percentiles: dict[str, float]
    # Row indices of the population, the nearest first.
    nearest_indices: list[int]


@dataclass(frozen=True)
class PeerGroups:
    population: pd.DataFrame

    @classmethod
    def build(cls, organizations: pd.DataFrame, newest_year: int) -> Self:
        """`organizations` are latest panel rows. Any of `RATIOS` that they lack is null."""
        active = organizations[classify_status(organizations, newest_year) == "active"]
        columns = [
            active[_IDENTITY_COLUMNS],
            _derive_keys(active).astype("category"),
            active.reindex(columns=RATIOS).astype(np.float32),
        ]
        return cls(pd.concat(columns, axis=1).reset_index(drop=True))

    @classmethod
    def create_empty(cls) -> Self:
        return cls(
            pd.DataFrame(columns=[*_KEY_NAMES, *RATIOS]).astype(dict.fromkeys(RATIOS, float))
        )

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        return cls(pd.read_parquet(get_table_path(model_directory, "peers")))

    def save(self, model_directory: Path) -> None:
        write_table(self.population, get_table_path(model_directory, "peers"), _KEY_NAMES)

    def assign_groups(self, organizations: pd.DataFrame) -> pd.DataFrame:
        """Return each one's `group`, `level`, `count` and medians of `RATIOS`, indexed by EIN.

        The row is null for an organization that has no peer at all.
        """
        target_keys = _derive_keys(organizations)
        target_codes = {key: self._encode_key(target_keys[key]) for key in target_keys}
        group_indices = np.full(len(organizations), -1)
        tables: list[pd.DataFrame] = []
        for level, keys in enumerate(LEVELS):
            if not len(pending := np.flatnonzero(group_indices < 0)):
                break
            cells = self._combine_codes({key: target_codes[key][pending] for key in keys})
            min_count = 1 if keys is LEVELS[-1] else MIN_PEER_COUNT
            member_groups, groups = self._match_cells(keys, cells, min_count)
            matched, groups = pending[groups >= 0], groups[groups >= 0]
            if len(matched):
                group_indices[matched] = groups + sum(map(len, tables))
                examples = target_keys[keys].take(matched[np.unique(groups, return_index=True)[1]])
                labels = pd.array(list(map(_format_group, examples.to_dict("records"))), "str")
                tables.append(
                    self._summarize_groups(member_groups).assign(group=labels, level=level)
                )
        columns = ["group", "level", "count", *RATIOS]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
        return table[columns].reindex(group_indices).set_axis(pd.Index(organizations.ein))

    def compare(self, organizations: pd.DataFrame) -> Iterator[tuple[str, PeerComparison]]:
        """Yield the EIN and the comparison of each organization that has peers."""
        targets = pd.concat(
            [
                organizations[["ein", "annual_revenue"]],
                _derive_keys(organizations),
                organizations.reindex(columns=RATIOS).astype(np.float32),
            ],
            axis=1,
        ).set_index("ein")
        for group, assigned in self.assign_groups(organizations).groupby("group"):
            group_targets, first = targets.loc[assigned.index], assigned.iloc[0]
            members = self._select_members(LEVELS[int(first.level)], group_targets)
            medians = first[RATIOS].astype(float).to_dict()
            member_ratios, target_ratios = (t[RATIOS].to_numpy() for t in (members, group_targets))
            own_indices = pd.Index(members.ein).get_indexer(group_targets.index)
            for ein, own_index, ratios, distances in zip(
                group_targets.index,
                own_indices,
                target_ratios,
                _iterate_distances(members, group_targets),
                strict=True,
            ):
                others = np.flatnonzero(np.arange(len(members)) != own_index)
                percentiles = _compute_percentiles(member_ratios[others], ratios).tolist()
                nearest = others[np.argsort(distances[others], kind="stable")[:NEAREST_PEER_COUNT]]
                comparison = PeerComparison(
                    group,
                    len(members),
                    medians,
                    dict(zip(RATIOS, percentiles, strict=True)),
                    members.index.to_numpy()[nearest].tolist(),
                )
                yield ein, comparison

    def compute_percentiles(self, levels: pd.Series, ratios: list[str]) -> pd.DataFrame:
        """Return the percentiles of `compare`; null for an organization outside the population.

        `levels` is the column `level` of `assign_groups`, and the result has its index.
        """
        member_indices = find_ein_indices(self.population.ein, levels.index.to_series())
        percentiles = np.full((len(ratios), len(levels)), np.nan)
        for level in levels.dropna().unique():
            targets = np.flatnonzero((levels == level).to_numpy() & (member_indices >= 0))
            keys, members = LEVELS[int(level)], member_indices[targets]
            member_groups, _ = self._match_cells(keys, self._encode_population(keys)[members], 1)
            for index, name in enumerate(ratios):
                values = self.population[name].to_numpy(np.float32)
                percentiles[index, targets] = _rank_within_groups(member_groups, values, members)
        return pd.DataFrame(percentiles.T, levels.index, ratios)

    def _select_members(self, keys: list[str], targets: pd.DataFrame) -> pd.DataFrame:
        masks = [self.population[key].isin(targets[key].unique()) for key in keys]
        return self.population[np.logical_and.reduce(masks)]

    @cached_property
    def _keys(self) -> dict[str, pd.Categorical]:
        return {key: pd.Categorical(self.population[key]) for key in _KEY_NAMES}

    def _encode_key(self, values: pd.Series) -> np.ndarray:
        """Return the population's code of each value: -1 for a null, or one that it lacks."""
        codes, distinct = pd.factorize(values)
        return np.append(self._keys[values.name].categories.get_indexer(distinct), -1)[codes]

    def _combine_codes(self, codes: dict[str, np.ndarray]) -> np.ndarray:
        """Return each row's cell: one integer for each combination, and -1 if any code is -1."""
        cells, is_null = np.zeros(1, np.int64), np.zeros(1, bool)
        for key, values in codes.items():
            cells = cells * len(self._keys[key].categories) + values
            is_null = is_null | (values < 0)
        return np.where(is_null, -1, cells)

    def _encode_population(self, keys: list[str]) -> np.ndarray:
        return self._combine_codes({key: self._keys[key].codes for key in keys})

    def _match_cells(
        self, keys: list[str], cells: np.ndarray, min_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Number those of `cells` that have `min_count` members, as groups.

        Return the group of each row of the population, and of each of `cells`; -1 is none.
        """
        distinct = pd.Index(pd.unique(cells[cells >= 0]))
        member_cells = distinct.get_indexer(self._encode_population(keys))
        is_group = np.bincount(member_cells + 1, minlength=len(distinct) + 1)[1:] >= min_count
        groups = np.append(np.where(is_group, is_group.cumsum() - 1, -1), -1)
        return groups[member_cells], groups[distinct.get_indexer(cells)]

    def _summarize_groups(self, member_groups: np.ndarray) -> pd.DataFrame:
        is_member = member_groups >= 0
        grouped = self.population[RATIOS][is_member].groupby(member_groups[is_member])
        medians = grouped.median().where(grouped.count() >= _MIN_VALUE_COUNT)
        return medians.assign(count=grouped.size())


def read_peer_columns(panel_directory: Path) -> pd.DataFrame:
    """Return what `PeerGroups` needs of each organization's latest panel row."""
    columns = [*_IDENTITY_COLUMNS, *_PANEL_RATIOS, "state", "subsection", "ntee"]
    return pd.read_parquet(
        get_table_path(panel_directory, "organizations"),
        columns=[*columns, "final_return", "revoked"],
    )


def _derive_keys(organizations: pd.DataFrame) -> pd.DataFrame:
    # The text operations are on the distinct values only.
    ntee_indices, ntee = pd.factorize(organizations.ntee.astype("str"))
    sector = assign_sectors(pd.Series(ntee))
    ntee = pd.Series(ntee).str.upper().where(sector.notna())
    subsection_indices, codes = pd.factorize(organizations.subsection, use_na_sentinel=False)
    subsection = pd.Series(codes).astype("Int64")
    charity_mask = is_charity(subsection)
    shares = organizations[list(_REVENUE_MIXES)].astype(float).to_numpy()
    mixes = [*_REVENUE_MIXES.values(), "mixed funding"]
    mix_indices = np.select(
        [*(shares > 0.5).T, ~np.isnan(shares).all(axis=1)], range(len(mixes)), -1
    )
    size = assign_size_bands(organizations.annual_revenue).cat
    keys = {
        "family": (
            np.where(charity_mask, "charities", "organizations other than charities"),
            subsection_indices,
        ),
        "subsection": (
            ("501(c)(" + subsection.astype("str") + ") organizations").mask(
                charity_mask, "charities"
            ),
            subsection_indices,
        ),
        "ntee_code": (ntee.str[:3].where(ntee.str.len() >= 3), ntee_indices),
        "ntee_decile": (ntee.str[:2].where(ntee.str.len() >= 2), ntee_indices),
        "ntee_group": (ntee.str[:1], ntee_indices),
        "sector": (sector, ntee_indices),
        "revenue_mix": (mixes, mix_indices),
        "size": (size.categories, size.codes.to_numpy()),
    }
    columns = {
        key: pd.array(labels, "str").take(indices, allow_fill=True)
        for key, (labels, indices) in keys.items()
    }
    return pd.DataFrame(columns, organizations.index).assign(
        state=organizations.state.astype("str")
    )


def _format_group(key_values: Mapping[str, str]) -> str:
    criteria = (_KEY_FORMATS.get(key, "{}").format(value) for key, value in key_values.items())
    return ", ".join(criteria).replace("revenue Under", "revenue under")


def _compute_percentiles(peer_values: np.ndarray, values: np.ndarray) -> np.ndarray:
    counts = (~np.isnan(peer_values)).sum(axis=0)
    ranks = (peer_values < values).sum(axis=0) + (peer_values == values).sum(axis=0) / 2
    is_defined = (counts >= _MIN_VALUE_COUNT) & ~np.isnan(values)
    return np.where(is_defined, 100 * ranks / np.maximum(counts, 1), np.nan)


def _rank_within_groups(groups: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return `_compute_percentiles` of the rows `targets`, each among the rest of its group."""
    # Reorders the bits of float32 so that they sort as integers. Adding 0 turns -0.0 into 0.0.
    bits = (values + 0).view(np.int32)
    keys = (groups << 32) + (bits ^ ((bits >> 31) & 0x7FFFFFFF))
    is_ranked = (groups >= 0) & ~np.isnan(values)
    counts = np.bincount(groups[is_ranked], minlength=groups.max() + 2)
    starts, other_counts = (counts.cumsum() - counts)[groups[targets]], counts[groups[targets]] - 1
    ordered = np.sort(keys[is_ranked])
    first, end = (np.searchsorted(ordered, keys[targets], side) for side in ("left", "right"))
    ranks = (first + end - 1) / 2 - starts
    is_defined = is_ranked[targets] & (other_counts >= _MIN_VALUE_COUNT)
    return np.where(is_defined, 100 * ranks / np.maximum(other_counts, 1), np.nan)


def _iterate_distances(members: pd.DataFrame, targets: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield each target's distances to `members`.

    One unit is a tenfold difference in revenue, an unrelated NTEE code or an opposite revenue mix.
    """
    table = pd.concat([members, targets], join="inner")
    log_revenues = np.log10(table.annual_revenue.to_numpy(float).clip(1))
    keys = ("ntee_code", "ntee_decile", "ntee_group", "sector", "state")
    # A null has the code -1, and differs from everything.
    codes = np.array([pd.factorize(table[key])[0] for key in keys])
    shares = table[list(_REVENUE_MIXES)].to_numpy(np.float32).T.clip(0, 1)
    count = len(members)
    for index in range(count, len(table)):
        mismatches = (codes[:, :count] != codes[:, [index]]) | (codes[:, [index]] < 0)
        share_differences = np.nan_to_num(np.abs(shares[:, :count] - shares[:, [index]]), nan=0.5)
        yield (
            np.abs(log_revenues[:count] - log_revenues[index])
            + 0.25 * mismatches.sum(axis=0)
            + 0.5 * share_differences.sum(axis=0)
        )
