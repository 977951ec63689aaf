"""The tables that every region's report uses, read and derived once per lake."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pulse990.schemas.columns import DISPLAYED_RATIOS, SCORES
from pulse990.schemas.fields import FULL_YEAR_DAYS
from pulse990.schemas.groups import UNKNOWN
from pulse990.tasks.evaluate.predictions import read_held_out
from pulse990.tasks.model.peers import PeerGroups
from pulse990.tasks.panel.groups import is_charity
from pulse990.tasks.panel.newest_year import find_newest_year, read_newest_year
from pulse990.tasks.regions.members import MEMBERSHIP_COLUMNS
from pulse990.tasks.report.funding_cuts import CUT_COLUMNS, compute_cut_measures
from pulse990.tasks.report.summary import TrainingOutputs
from pulse990.tasks.runs.actuals import load_actuals
from pulse990.tasks.score.fiscal_years import compute_filing_age_months, get_current_fiscal_years
from pulse990.tasks.score.scores import HISTORY_COLUMNS, score_organizations
from pulse990.tasks.storage.eins import find_ein_indices
from pulse990.tasks.storage.partitions import read_unsorted_table
from pulse990.tasks.storage.workspace import FORECASTS, get_table_path

_PANEL_COLUMNS = ["figures", "annual_expenses", "balance_mismatch", "runway_uses_gap"]
_HISTORY_COLUMNS = ["annual_revenue", "annual_expenses", "gap", "months_of_reserves"]
_HISTORY_COLUMNS += ["reconstructed", "balance_mismatch", "period_days"]
# Reports that are built at once read each table once.
_CACHE_LOCK = threading.Lock()


@dataclass(frozen=True)
class HeldOutPredictions:
    """Read only when a region has a part of them: the whole lake's results are stored."""

    evaluation_directory: Path
    # For each prediction, a row index of `scores`. It is -1 if a correction has removed the EIN
    # from the panel, which can be newer than the backtest.
    organization: np.ndarray

    @cached_property
    def _table(self) -> pd.DataFrame:
        return read_held_out(self.evaluation_directory)

    def select(self, is_member: np.ndarray) -> pd.DataFrame | None:
        """Return the members' rows, or None if they are all of the rows."""
        row_mask = np.append(is_member, False)[self.organization]
        if row_mask.all():
            return None
        with _CACHE_LOCK:
            table = self._table
        return table.take(np.flatnonzero(row_mask))


@dataclass(frozen=True, eq=False)
class ReportData:
    """In each table but `scores`, the column `organization` is a row index of `scores`."""

    scores: pd.DataFrame
    history: pd.DataFrame
    forecasts: pd.DataFrame
    predictions: HeldOutPredictions
    # The size and the median ratios of each group in `scores.peer_group`.
    peer_groups: pd.DataFrame
    # Row counts by fiscal year.
    years: pd.DataFrame
    # `size` and `sum` of `history.is_deficit` by year: for charities (True), and for all (False).
    deficits: dict[bool, pd.DataFrame]
    # `count` and `sum` of the active organizations' `p_deficit` by sector and size, likewise.
    deficit_totals: dict[bool, pd.DataFrame]
    # By line and percentage: the additive measures of a cut, with the index of `scores`.
    cut_measures: dict[tuple[str, int], pd.DataFrame]

    def select(self, is_member: np.ndarray) -> Self:
        """Return a copy whose `scores`, `history` and `forecasts` have the members' rows only."""
        if is_member.all():
            return self
        history, forecasts = (
            table.take(np.flatnonzero(is_member[table.organization.to_numpy()]))
            for table in (self.history, self.forecasts)
        )
        return replace(self, scores=self.scores[is_member], history=history, forecasts=forecasts)


def load_report_data(outputs: TrainingOutputs, today: date) -> ReportData:
    with _CACHE_LOCK:
        return _read_report_data(outputs, today)


@lru_cache(maxsize=1)
def _read_report_data(outputs: TrainingOutputs, today: date) -> ReportData:
    panel_path = get_table_path(outputs.panel.directory, "panel")
    horizon = outputs.training.horizon
    with ThreadPoolExecutor(2) as executor:
        history_table = executor.submit(read_unsorted_table, panel_path, _HISTORY_COLUMNS)
        actuals = load_actuals(outputs.panel.directory)
        labeled_counts = executor.submit(actuals.count_labeled_rows, horizon)
        predicted = executor.submit(read_held_out, outputs.evaluation.directory, ["ein"])
        forecasts_future = executor.submit(_read_forecasts, outputs.model.directory)
        scores = score_organizations(
            _read_organizations(outputs.panel.directory),
            pd.read_parquet(outputs.model.directory / FORECASTS),
            read_newest_year(panel_path),
            horizon,
        )
        peer_columns = executor.submit(_compare_with_peers, scores, outputs.model.directory)
        cut_measures = executor.submit(compute_cut_measures, scores)
        scores = _derive_report_columns(scores, today)
        history, forecasts = (
            _index_history(history_table.result(), scores),
            forecasts_future.result(),
        )
        del history_table
        years = _count_rows_by_year(
            history, scores.state.isna().to_numpy(), labeled_counts.result()
        )
        deficits = _count_deficits(history, scores.is_charity.to_numpy())
    peer_groups, columns = peer_columns.result()
    return ReportData(
        scores=scores.assign(**columns),
        history=history,
        forecasts=forecasts.assign(organization=find_ein_indices(scores.ein, forecasts.ein)),
        predictions=HeldOutPredictions(
            outputs.evaluation.directory, find_ein_indices(scores.ein, predicted.result().ein)
        ),
        peer_groups=peer_groups,
        years=years,
        cut_measures=cut_measures.result(),
        deficits=deficits,
        deficit_totals=_sum_deficit_forecasts(scores),
    )


def _compare_with_peers(
    scores: pd.DataFrame, model_directory: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the groups, and each organization's `peer_group` and percentiles."""
    peers = PeerGroups.load(model_directory)
    assigned = peers.assign_groups(scores)
    percentiles = peers.compute_percentiles(assigned.level, DISPLAYED_RATIOS)
    is_first = ~assigned.group.duplicated() & assigned.group.notna()
    return assigned[is_first].set_index("group"), (
        percentiles.add_prefix("percentile_")
        .set_axis(scores.index)
        .assign(peer_group=assigned.group.array)
    )


def _index_history(table: pa.Table, scores: pd.DataFrame) -> pd.DataFrame:
    history = table.drop_columns("ein").to_pandas(split_blocks=True)
    return history.drop(columns="period_days").assign(
        organization=find_ein_indices(scores.ein, table["ein"]),
        is_short_year=_is_short_year(history),
        is_deficit=(history.annual_expenses > history.annual_revenue).to_numpy(bool),
    )


def _read_organizations(panel_directory: Path) -> pd.DataFrame:
    columns = [*HISTORY_COLUMNS, *MEMBERSHIP_COLUMNS, *CUT_COLUMNS]
    columns += ["previous_contributions", "previous_difference"]
    return pd.read_parquet(
        get_table_path(panel_directory, "organizations"),
        columns=list(dict.fromkeys(columns)),
    )


def _read_forecasts(model_directory: Path) -> pd.DataFrame:
    table = pq.read_table(get_table_path(model_directory, "horizons"))
    # Selecting rows from text in several chunks would concatenate them for each region.
    return table.to_pandas().assign(ein=table["ein"].combine_chunks().to_pandas())


def _derive_report_columns(scores: pd.DataFrame, today: date) -> pd.DataFrame:
    # Every region copies its rows, so the panel's other columns are dropped.
    kept_columns = list(dict.fromkeys([*SCORES, *MEMBERSHIP_COLUMNS, *_PANEL_COLUMNS]))
    return scores[kept_columns].assign(
        is_charity=is_charity(scores.subsection),
        is_active=scores.status == "active",
        is_short_year=_is_short_year(scores),
        county_label=(scores.county + ", " + scores.state.fillna(""))
        .str.removesuffix(", ")
        .fillna(UNKNOWN),
        filing_age_months=compute_filing_age_months(scores, today),
        current_fiscal_year=get_current_fiscal_years(scores, today),
    )


def _is_short_year(table: pd.DataFrame) -> pd.Series:
    return table.period_days.astype(float) < FULL_YEAR_DAYS


def _count_deficits(history: pd.DataFrame, charity_mask: np.ndarray) -> dict[bool, pd.DataFrame]:
    table = history[["year", "is_deficit"]]
    populations = {True: table[charity_mask[history.organization]], False: table}
    return {
        key: rows.groupby("year").is_deficit.agg(["size", "sum"])
        for key, rows in populations.items()
    }


def _sum_deficit_forecasts(scores: pd.DataFrame) -> dict[bool, pd.DataFrame]:
    active = scores.loc[scores.is_active, ["is_charity", "sector", "size", "p_deficit"]]
    active = active.fillna({"size": UNKNOWN})
    return {
        key: rows.groupby(["sector", "size"]).p_deficit.agg(["count", "sum"])
        for key, rows in {True: active[active.is_charity], False: active}.items()
    }


def _count_rows_by_year(
    history: pd.DataFrame, has_no_address: np.ndarray, labeled_counts: pd.Series
) -> pd.DataFrame:
    indicators = pd.DataFrame(
        {
            "row_count": 1,
            "reconstructed_count": history.reconstructed,
            "no_address_count": has_no_address[history.organization] & ~history.reconstructed,
        }
    )
    years = indicators.groupby(history.year).sum().assign(labeled_count=labeled_counts)
    filed = years["filed_count"] = years.row_count - years.reconstructed_count
    is_sparse = (filed < 0.5 * filed.max()) | (filed < 0.9 * filed.cummax())
    # The newest year is never known to be complete, since returns arrive for years.
    is_newest = years.index >= find_newest_year(years.row_count.to_dict())
    return years.assign(is_incomplete=is_sparse | is_newest)
