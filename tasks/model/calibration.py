"""Maps a head's logits to probabilities that match real rates, undoing any rebalancing."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from pulse990.tasks.model.graph import compute_sigmoid, compute_softplus

# L2 penalties that shrink `slope` toward 1 and `intercept` toward 0 on small calibration sets.
_SLOPE_PENALTY, _INTERCEPT_PENALTY = 10.0, 0.1


def estimate_served_logits(logits: np.ndarray, holdout_member: np.ndarray) -> np.ndarray:
    """Estimate what the ensemble mean would be on each row, had no member trained on it.

    `logits` is shaped (row, member, head). Only the row's holdout member is out of sample, and one
    member is noisier than the mean that is served, which would flatten the calibration slope.
    Shrinking by the ratio of the two variances corrects that (regression calibration).
    """
    member_count = logits.shape[1]
    holdout = logits[np.arange(len(logits)), holdout_member]
    if member_count < 3:
        return holdout
    in_sample = logits[holdout_member[:, None] != np.arange(member_count)]
    noise = in_sample.reshape(len(logits), member_count - 1, -1).var(axis=1, ddof=1).mean(axis=0)
    variance, mean = holdout.var(axis=0) + 1e-9, holdout.mean(axis=0)
    reliability = 1 - noise * (1 - 1 / member_count) / variance
    return mean + reliability.clip(0.5) * (holdout - mean)


class Calibration(BaseModel):
    """Platt scaling: a linear function of the logit."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, logits: np.ndarray, y_true: np.ndarray, shift: float, offsets: np.ndarray) -> Self:
        """Fit on out-of-sample logits, which rebalancing has raised by `shift`."""
        from scipy.optimize import minimize

        is_labeled = ~np.isnan(y_true)
        scores, labels = logits[is_labeled].astype(float) - shift, y_true[is_labeled].astype(float)
        offsets = offsets[is_labeled]
        penalties, identity = np.array([_SLOPE_PENALTY, _INTERCEPT_PENALTY]), np.array([1.0, 0.0])

        def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            log_odds = parameters[0] * scores + parameters[1] + offsets
            softplus, deviation = compute_softplus(log_odds), parameters - identity
            errors = np.exp(log_odds - softplus) - labels
            loss = softplus.sum() - labels @ log_odds
            gradient = np.array([errors @ scores, errors.sum()])
            return loss + penalties @ deviation**2 / 2, gradient + penalties * deviation

        bounds = [(0.01, None), (None, None)]
        slope, intercept = minimize(compute_loss_and_gradient, identity, jac=True, bounds=bounds).x
        return cls(slope=slope, intercept=intercept - slope * shift)

    def transform(self, logits: np.ndarray) -> np.ndarray:
        return compute_sigmoid(self.slope * logits.astype(float) + self.intercept)
