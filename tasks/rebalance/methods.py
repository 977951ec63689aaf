"""Balances the classes of one fit's training rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import OUTLOOKS, Outputs
from pulse990.schemas.parameters import Method


@dataclass(frozen=True)
class ResamplingWeights:
    """Both arrays have one element for each training row."""

    repeat_counts: np.ndarray
    sample_weights: np.ndarray


def get_classes(training: pd.DataFrame, outputs: Outputs) -> pd.Categorical:
    """Return the deficit or, if the recipe forecasts it, the outlook; null if not yet observed."""
    deficit = training.deficit.fillna(-1).to_numpy(np.int8)
    if outputs.startswith("deficit"):
        return pd.Categorical.from_codes(deficit, ["no deficit", "deficit"])
    return pd.Categorical.from_codes(np.where(training.distressed == 1, 2, deficit), OUTLOOKS)


def compute_class_costs(shares: np.ndarray) -> np.ndarray:
    """Return costs that add up to 1. Of two classes, each costs the other's share."""
    return (1 / shares) / (1 / shares).sum()


def rebalance_rows(classes: pd.Categorical, method: Method, seed: int) -> ResamplingWeights:
    """Rows without a class, which have only other horizons' labels, keep a weight of 1."""
    result = ResamplingWeights(np.ones(len(classes), np.int64), np.ones(len(classes)))
    has_class = classes.codes >= 0
    _, codes, counts = np.unique(classes.codes[has_class], return_inverse=True, return_counts=True)
    if method == "none" or len(counts) < 2:
        return result
    if method == "class-weights":
        weights = compute_class_costs(counts / len(codes))[codes]
        result.sample_weights[has_class] = weights / weights.mean()
        return result

    from imblearn.over_sampling import RandomOverSampler
    from imblearn.under_sampling import RandomUnderSampler

    # Whole rows are repeated, because a synthetic row would have no true labels.
    target_size = {"oversample": counts.max(), "undersample": counts.min(), "both": counts.mean()}[
        method
    ]
    row_indices = np.arange(len(codes))[:, None]
    for sampler, limit in ((RandomOverSampler, max), (RandomUnderSampler, min)):
        sizes = {
            code: limit(size, int(target_size)) for code, size in enumerate(np.bincount(codes))
        }
        row_indices, codes = sampler(sampling_strategy=sizes, random_state=seed).fit_resample(
            row_indices, codes
        )
    result.repeat_counts[has_class] = np.bincount(row_indices.ravel(), minlength=has_class.sum())
    return result
