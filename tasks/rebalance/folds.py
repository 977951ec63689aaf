"""Chooses the backtest's folds, and selects each fit's rows and labels."""

from functools import partial

import numpy as np
import pandas as pd

from pulse990.schemas.errors import InputError
from pulse990.schemas.outcomes import HORIZON_MULTIPLES, STOPPED_FILING, get_label_column
from pulse990.tasks.execution.parallel import map_in_threads
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.features import stopped_filing
from pulse990.tasks.features.coverage import Coverage
from pulse990.tasks.features.labels import AUXILIARY_LABELS, OBSERVED_LABELS
from pulse990.tasks.rebalance.plan import SplitPlan

MIN_LABELED_ROWS = 100
# More would cost memory and gain nothing: see docs/performance.md.
MAX_TRAINING_ROWS = 500_000
# The columns of the features table that this module needs, besides `ein` and `year`.
SPLIT_COLUMNS = [
    *stopped_filing.COLUMNS,
    *(get_label_column("deficit", multiple) for multiple in HORIZON_MULTIPLES),
    "distressed",
    "is_latest",
]
ORGANIZATION_FOLD_COUNT = 5
_YEAR_COLUMNS = ["year", "reconstructed"]
_TIME_FOLD_COUNT = 3
_MIN_TEST_ROWS, _MIN_TRAINING_ROWS = 200, 500
# Below this rate, a lake is taken to list only survivors.
_MIN_STOPPED_COUNT, _MIN_STOPPED_RATE = 30, 0.01


def apply_labels(
    rows: pd.DataFrame, plan: SplitPlan, cutoff_fold: int | None = None
) -> pd.DataFrame:
    """Return `rows` with the labels that `plan` uses, and without the others.

    With a `cutoff_fold` of a time split, labels dated after that base year are null.
    """
    cutoff = cutoff_fold if plan.split == "time" and cutoff_fold else np.inf
    labels, unused_columns = dict[str, pd.Series](), []
    for multiple in HORIZON_MULTIPLES:
        names = (get_label_column(name, multiple) for name in (*OBSERVED_LABELS, *AUXILIARY_LABELS))
        columns = [name for name in names if name in rows]
        if multiple in plan.outcome_folds:
            is_known = rows.year + multiple * plan.horizon <= cutoff
            labels |= {name: rows[name].where(is_known) for name in columns}
        else:
            unused_columns += columns
        if coverage := plan.coverage.get(multiple):
            values = stopped_filing.compute_stopped_filing(rows, coverage)
            is_known = rows.year + coverage.window[-1] <= cutoff
            labels[get_label_column(STOPPED_FILING, multiple)] = values.where(is_known)
    unlabeled = rows.drop(columns=[*unused_columns, *labels], errors="ignore")
    return pd.concat([unlabeled, pd.DataFrame(labels)], axis=1)


def get_fold_masks(
    features: pd.DataFrame, plan: SplitPlan, fold: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the training rows and of the held-out rows. The final fit has no `fold`."""
    labels = apply_labels(features, plan, fold).filter(
        regex=rf"^(deficit|{STOPPED_FILING})(_x\d)?$"
    )
    if fold is None:
        is_held_out = np.zeros(len(features), bool)
    elif plan.split == "time":
        is_held_out = features.year.to_numpy() == fold
    else:
        is_held_out = assign_organization_groups(features.ein, ORGANIZATION_FOLD_COUNT) + 1 == fold
    candidates = np.flatnonzero(labels.notna().any(axis=1).to_numpy() & ~is_held_out)
    is_training = np.zeros(len(features), bool)
    is_training[np.random.default_rng(0).permutation(candidates)[:MAX_TRAINING_ROWS]] = True
    return is_training, is_held_out


def assign_organization_groups(eins: pd.Series, group_count: int, salt: int = 0) -> np.ndarray:
    """Split whole organizations into equal groups by a hash of the EIN.

    Adding a few organizations moves only those at a group's boundary, so it barely changes a fit.
    """
    codes, distinct = pd.factorize(eins)
    hashes = pd.util.hash_array(
        np.asarray(distinct, object), hash_key=f"{salt:016}", categorize=False
    )
    return (hashes.argsort().argsort() * group_count // len(distinct))[codes]


def choose_folds(features: pd.DataFrame, horizon: int, has_every_head: bool = False) -> SplitPlan:
    labeled_rows = features.loc[features.deficit.notna(), ["ein", *_YEAR_COLUMNS]]
    if (
        len(labeled_rows) < MIN_LABELED_ROWS
        or labeled_rows.ein.nunique() < 4 * ORGANIZATION_FOLD_COUNT
    ):
        raise InputError(_format_insufficient_data_error(features, labeled_rows, horizon))
    years = _find_qualifying_years(labeled_rows, horizon) if horizon else []
    folds = years[-_TIME_FOLD_COUNT:] or list(range(1, ORGANIZATION_FOLD_COUNT + 1))
    plan = SplitPlan(
        split="time" if years else "organization", horizon=horizon, outcome_folds={1: folds}
    )
    if not has_every_head or not horizon:
        plan.stopped_filing_unavailable = "this model does not forecast it"
        return plan
    measure_coverage = partial(stopped_filing.measure_coverage, features)
    coverages = map_in_threads(measure_coverage, (n * horizon for n in HORIZON_MULTIPLES))
    for multiple, coverage in zip(HORIZON_MULTIPLES, coverages, strict=True):
        labeled_rows = features.loc[
            features[get_label_column("deficit", multiple)].notna(), _YEAR_COLUMNS
        ]
        if multiple > 1 and (folds := _select_folds(plan, labeled_rows, multiple * horizon)):
            plan.outcome_folds[multiple] = folds
        if multiple in plan.outcome_folds:
            reason = _add_stopped_filing(plan, features, multiple, coverage)
            plan.stopped_filing_unavailable = (
                reason if multiple == 1 else plan.stopped_filing_unavailable
            )
    return plan


def _select_folds(plan: SplitPlan, labeled_rows: pd.DataFrame, label_lag: int) -> list[int]:
    """Return the folds for a further label: those of `plan` that qualify, or else one more."""
    if plan.split == "organization":
        return plan.folds if (~labeled_rows.reconstructed).sum() >= _MIN_TRAINING_ROWS else []
    years = _find_qualifying_years(labeled_rows, label_lag)
    return [year for year in years if year in plan.folds] or years[-1:]


def _add_stopped_filing(
    plan: SplitPlan, features: pd.DataFrame, multiple: int, coverage: Coverage
) -> str | None:
    """Add the label at this multiple to `plan`, or return why the lake cannot teach it."""
    labels = stopped_filing.compute_stopped_filing(features, coverage).dropna()
    if len(labels) < _MIN_TEST_ROWS:
        return "the sources do not completely cover three consecutive later years for any base year"
    if labels.mean() < _MIN_STOPPED_RATE:
        return "almost no organization in the sources stops filing, so they seem to list survivors"
    if labels.sum() < _MIN_STOPPED_COUNT:
        return f"the sources show only {labels.sum():.0f} cases, too few to learn from"
    folds = _select_folds(plan, features.loc[labels.index, _YEAR_COLUMNS], coverage.window[-1])
    # A longer horizon is not worth a fit of its own.
    if not folds or (multiple > 1 and not (set(folds) <= set(plan.folds) and 1 in plan.coverage)):
        return "the sources cover too few years to backtest it"
    plan.coverage[multiple], plan.stopped_filing_folds[multiple] = coverage, folds
    return None


def _find_qualifying_years(labeled_rows: pd.DataFrame, label_lag: int) -> list[int]:
    by_year = labeled_rows.groupby("year").reconstructed.agg(["size", "mean"])
    counts = by_year["size"]
    training_counts = [counts[counts.index + label_lag <= year].sum() for year in counts.index]
    qualifies = (
        (counts >= _MIN_TEST_ROWS)
        & (by_year["mean"] < 0.5)
        & (2 * counts >= counts.shift(fill_value=0))
        & (np.array(training_counts) >= _MIN_TRAINING_ROWS)
    )
    return counts.index[qualifies].tolist()


def _format_insufficient_data_error(
    features: pd.DataFrame, labeled_rows: pd.DataFrame, horizon: int
) -> str:
    message = (
        f"There are too few filings to learn from: {format_count(len(labeled_rows), 'year')} of "
        f"{format_count(labeled_rows.ein.nunique(), 'organization')} have a filing "
        f"{format_count(horizon, 'year')} later, and the minimum is {MIN_LABELED_ROWS} years of "
        f"{4 * ORGANIZATION_FOLD_COUNT} organizations."
    )
    intervals = features.groupby("ein").year.diff().value_counts()
    if (
        len(intervals)
        and intervals.iloc[0] >= MIN_LABELED_ROWS
        and (mode := int(intervals.index[0])) != horizon
    ):
        return f"{message} Most are {format_count(mode, 'year')} apart: try --horizon {mode}."
    return f"{message} Add more sources or years."
