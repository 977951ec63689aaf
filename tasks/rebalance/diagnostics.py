"""What rebalancing did to the training rows: class shares, and each feature's mean and variance."""

from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from pulse990.tasks.storage.workspace import RESAMPLING_DIAGNOSTICS

# A class whose variance changes by more than this factor is no longer representative.
_MAX_VARIANCE_RATIO = 1.25
_CLIPPED_SHARE = 0.01


class FeatureDiagnostics(BaseModel):
    """Each pair is before and after. Values are winsorized, or one outlier would dominate."""

    feature: str
    mean: tuple[float, float]
    variance: tuple[float, float]
    spread_moved_in: list[str]


class ResamplingDiagnostics(BaseModel):
    shares: dict[str, tuple[float, float]]
    features: list[FeatureDiagnostics]

    @classmethod
    def load(cls, directory: Path) -> ResamplingDiagnostics:
        return cls.model_validate_json((directory / RESAMPLING_DIAGNOSTICS).read_bytes())

    @classmethod
    def measure(
        cls, inputs: pd.DataFrame, classes: pd.Categorical, sample_weights: np.ndarray
    ) -> ResamplingDiagnostics:
        class_masks = {str(name): np.asarray(classes == name) for name in classes.categories}
        return cls(
            shares={
                name: (row_mask.mean(), sample_weights[row_mask].sum() / sample_weights.sum())
                for name, row_mask in class_masks.items()
            },
            features=[
                _diagnose_feature(inputs[name], class_masks, sample_weights)
                for name in inputs
                if sample_weights[inputs[name].notna()].any()
            ],
        )


def _diagnose_feature(
    column: pd.Series, class_masks: dict[str, np.ndarray], sample_weights: np.ndarray
) -> FeatureDiagnostics:
    values = column.clip(*column.quantile([_CLIPPED_SHARE, 1 - _CLIPPED_SHARE])).to_numpy(float)
    is_present = ~np.isnan(values)

    def compute_moments(
        row_mask: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[float, float]:
        mean = np.average(values[row_mask], weights=weights)
        return mean, np.average((values[row_mask] - mean) ** 2, weights=weights)

    def has_variance_changed(row_mask: np.ndarray) -> bool:
        if not sample_weights[row_mask].any():
            return False
        low, high = sorted(
            [compute_moments(row_mask)[1], compute_moments(row_mask, sample_weights[row_mask])[1]]
        )
        return bool(high > _MAX_VARIANCE_RATIO * low + 1e-12)

    mean, variance = zip(
        compute_moments(is_present),
        compute_moments(is_present, sample_weights[is_present]),
        strict=True,
    )
    changed_classes = [
        name
        for name, row_mask in class_masks.items()
        if has_variance_changed(row_mask & is_present)
    ]
    return FeatureDiagnostics(
        feature=column.name, mean=mean, variance=variance, spread_moved_in=changed_classes
    )
