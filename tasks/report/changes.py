"""Compares a region's scores with those of its last published report."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from pulse990.tasks.model.drift import measure_drift
from pulse990.tasks.report.history import RETENTION_DAYS, Change, ScoreChange, load_changes
from pulse990.tasks.storage.eins import parse_eins
from pulse990.tasks.storage.workspace import FIGURES, get_table_path

MIN_PROBABILITY_CHANGE = 0.15
MAX_STORED_CHANGES = 100

_DRIFT_INPUT_LABELS = {
    "revenue": "Revenue",
    "margin": "Margin",
    "months_of_cash": "Months of cash",
    "months_of_reserves": "Months of reserves",
    "leverage": "Leverage",
}
_COMPARED_COLUMNS = ["ein", "name", "status", "on_watchlist", "p_distressed", "gap"]
_COLUMNS = [*_COMPARED_COLUMNS, *_DRIFT_INPUT_LABELS]


def update_change_history(
    previous_directory: Path, scores: pd.DataFrame, digests: pd.DataFrame, today: date
) -> list[Change]:
    """Return the last 90 days' changes, newest first, with today's if anything differs."""
    # A report's digests are in the order of its scores.
    before = pd.read_parquet(get_table_path(previous_directory, "scores"), columns=_COLUMNS).assign(
        figures=pd.read_parquet(previous_directory / FIGURES, columns=["figures"]).figures
    )
    change = compare_scores(before, scores.assign(figures=digests.figures), today)
    min_day = today - timedelta(RETENTION_DAYS)
    retained = [entry for entry in load_changes(previous_directory) if entry.day >= min_day]
    return retained if change.is_empty else [change, *retained]


def compare_scores(before: pd.DataFrame, after: pd.DataFrame, today: date) -> Change:
    # Nullable, because an outer join would turn the 64-bit digests into floats.
    old, new = (
        table[_COMPARED_COLUMNS].assign(
            figures=table.figures.astype("UInt64"), key=parse_eins(table.ein)
        )
        for table in (before, after)
    )
    table = new.merge(old, on="key", how="outer", suffixes=("", "_before"))
    table["ein"] = table.ein.fillna(table.ein_before)
    table["name"] = table["name"].fillna(table.name_before)
    has_filed = table.figures.notna() & (table.figures != table.figures_before).to_numpy(
        bool, na_value=True
    )
    has_filed |= (table.status == "final") & (table.status_before != "final")
    is_listed, was_listed = (
        table[column].eq(True).fillna(False).astype(bool)
        for column in ("on_watchlist", "on_watchlist_before")
    )
    difference = table.p_distressed - table.p_distressed_before
    has_left = was_listed & ~is_listed
    # Leaving the watchlist reads as good news, so the other ways of leaving it are named.
    conditions = {
        "became insolvent": (table.gap < 0).fillna(False) & (table.gap_before >= 0).fillna(False),
        "joined the watchlist": is_listed & ~was_listed,
        "left the region": has_left & table.status.isna(),
        "no longer active": has_left & (table.status != "active"),
        "left the watchlist": has_left,
        "risk rose": difference >= MIN_PROBABILITY_CHANGE,
        "risk fell": difference <= -MIN_PROBABILITY_CHANGE,
    }
    masks = [mask.to_numpy(bool) for mask in conditions.values()]
    codes = np.select(masks, range(len(conditions)), -1)
    table = table.assign(has_filed=has_filed, has_crossed=is_listed != was_listed)[codes >= 0]
    table["what"] = pd.Categorical.from_codes(codes[codes >= 0], list(conditions))
    table = table.sort_values(
        ["has_crossed", "p_distressed", "key"], ascending=[False, False, True]
    )
    with_filing, without_filing = table[table.has_filed], table[~table.has_filed]
    return Change(
        day=today,
        new_filings=has_filed.sum(),
        own_filing=_list_score_changes(with_filing),
        own_filing_count=len(with_filing),
        retraining=_list_score_changes(without_filing),
        retraining_count=len(without_filing),
        drift=[
            drift.model_copy(update={"input": _DRIFT_INPUT_LABELS[drift.input]})
            for drift in measure_drift(before, after, _DRIFT_INPUT_LABELS, counts_nulls=True)
        ],
    )


def _list_score_changes(table: pd.DataFrame) -> list[ScoreChange]:
    table = table.head(MAX_STORED_CHANGES).rename(
        columns={"p_distressed_before": "before", "p_distressed": "after"}
    )
    table = table[list(ScoreChange.model_fields)].astype(object)
    return [ScoreChange(**row) for row in table.where(table.notna(), None).to_dict("records")]
