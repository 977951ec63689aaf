"""Lets one model train on sources that provide different lines.

Missing inputs identify a row's source. If sources' outcome rates differ too, for example because
one lists only survivors, a model would learn that. So each source's unexplained difference in log
odds is estimated first, and added to the logits as a fixed offset during training and calibration.
Prediction uses no offset.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from pulse990.tasks.execution.parallel import limit_blas_threads, map_in_threads

_MAX_FIT_ROWS = 15_000
_BIN_COUNT = 6
# Scales the group indicators, which all but exempts their coefficients from the L2 penalty.
_GROUP_SCALE = 10
_MAX_WEIGHT = 10


@dataclass(frozen=True)
class SourceEffects:
    # Log odds, for each row and binary target.
    offsets: np.ndarray
    # For each row. A minority with more inputs than the largest source weighs as much as the rest,
    # or those inputs would be underfitted.
    weights: np.ndarray


def estimate_source_effects(
    training: pd.DataFrame, input_names: list[str], targets: np.ndarray
) -> SourceEffects:
    offsets, is_rich = np.zeros(targets.shape, np.float32), np.zeros(len(training), bool)
    # The form is real information, so sources are compared within it. Reconstructed rows and most
    # rows of a table without a form column come from a Form 990.
    is_ez = (training.form == "990EZ").to_numpy()
    inputs = training[input_names]
    is_provided = inputs.notna().assign(reconstructed=training.reconstructed)
    sources = training.groupby(["source", "reconstructed"], dropna=False).ngroup().to_numpy()
    for row_indices in filter(len, (np.flatnonzero(is_ez), np.flatnonzero(~is_ez))):
        groups, provided = _group_sources(sources[row_indices], is_provided.take(row_indices))
        if len(provided) == 1:
            continue
        largest = provided[np.bincount(groups).argmax()]
        is_rich[row_indices] = (provided.sum(axis=1) > largest.sum())[groups]
        sample = _sample_evenly(groups)
        design = _build_design(
            inputs.take(row_indices[sample]).loc[:, provided.all(axis=0)],
            groups[sample],
            len(provided),
        )
        fit_effects = partial(_fit_group_effects, design, len(provided))
        with limit_blas_threads():
            effects = np.array(list(map_in_threads(fit_effects, targets[row_indices[sample]].T))).T
        offsets[row_indices] = (effects - np.average(effects, 0, np.bincount(groups)))[groups]
    rich_weight = np.clip((~is_rich).sum() / max(1, is_rich.sum()), 1, _MAX_WEIGHT)
    weights = np.where(is_rich, rich_weight, 1)
    return SourceEffects(offsets, weights / weights.mean())


def _group_sources(sources: np.ndarray, is_provided: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Merge sources with the same inputs. Return each row's group, and each group's inputs."""
    provided = is_provided.groupby(sources).any()
    patterns, groups = np.unique(provided.to_numpy(bool), axis=0, return_inverse=True)
    return groups[provided.index.get_indexer(sources)], patterns[:, :-1]


def _sample_evenly(groups: np.ndarray) -> np.ndarray:
    """Return at most `_MAX_FIT_ROWS` row indices, leaving out those of the largest groups."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    ranks = pd.Series(shuffled).groupby(groups[shuffled]).cumcount().to_numpy()
    return shuffled[np.argsort(ranks, kind="stable")[:_MAX_FIT_ROWS]]


def _build_design(inputs: pd.DataFrame, groups: np.ndarray, group_count: int) -> sparse.csr_array:
    """One-hot encode the group, then the quantile bin of each input; null has its own bin."""
    bins = np.ceil(inputs.rank(pct=True) * _BIN_COUNT).fillna(0).to_numpy(int)
    starts = group_count + (_BIN_COUNT + 1) * np.arange(bins.shape[1] + 1)
    columns = np.column_stack([groups, bins + starts[:-1]])
    values = np.ones(columns.shape)
    values[:, 0] = _GROUP_SCALE
    row_starts = np.arange(len(columns) + 1) * columns.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), row_starts), (len(bins), starts[-1]))


def _fit_group_effects(
    design: sparse.csr_array, group_count: int, labels: np.ndarray
) -> np.ndarray:
    is_labeled = ~np.isnan(labels)
    if len(np.unique(labels[is_labeled])) < 2:
        return np.zeros(group_count)
    regression = LogisticRegression(C=0.1, solver="newton-cg", tol=1e-3)
    regression.fit(design[is_labeled], labels[is_labeled])
    return _GROUP_SCALE * regression.coef_[0, :group_count]
