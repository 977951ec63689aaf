"""Converts probabilities to a risk level and an outlook."""

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import OUTLOOKS, RISK_THRESHOLDS
from pulse990.tasks.panel.groups import select_labels


def get_ranking_probability(probabilities: pd.DataFrame) -> pd.Series:
    """Return the probability of distress, or of a deficit from a model that forecasts only that."""
    return probabilities.p_distressed.fillna(probabilities.p_deficit)


def predict_likeliest_class(probabilities: pd.DataFrame) -> pd.Series:
    healthy = 1 - probabilities.p_watch - probabilities.p_distressed
    likeliest = np.argmax([healthy, probabilities.p_watch, probabilities.p_distressed], axis=0)
    outlooks = pd.array(list(OUTLOOKS), "str").take(likeliest)
    return pd.Series(outlooks, probabilities.index).where(healthy.notna())


def classify_risk(p_distressed: pd.Series, is_insolvent: pd.Series) -> pd.Series:
    """Return the risk level; null for a solvent organization without a `p_distressed`."""
    conditions = {level: p_distressed >= threshold for level, threshold in RISK_THRESHOLDS.items()}
    return select_labels({"insolvent": is_insolvent} | conditions, None, p_distressed.index)


def classify_outlook(probabilities: pd.DataFrame, is_insolvent: pd.Series) -> pd.Series:
    """Return the outlook, which never contradicts the risk level or the probabilities."""
    p_distressed = probabilities.p_distressed
    is_distressed = is_insolvent | (p_distressed >= 0.5)
    is_watched = (p_distressed >= RISK_THRESHOLDS["high"]) | (probabilities.p_deficit >= 0.5)
    conditions = {"distressed": is_distressed, "watch": is_watched}
    return select_labels(conditions, "healthy", probabilities.index).where(p_distressed.notna())
