"""The results of a backtest, readable without any numeric library."""

from pathlib import Path

from pydantic import BaseModel

from pulse990.tasks.storage.workspace import EVALUATION

# With fewer held-out forecasts than this, the metrics are mostly noise.
MIN_EVALUATION_ROWS = 500


class Interval(BaseModel):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


class CalibrationBin(BaseModel):
    rows: int
    forecast: float
    actual: float


class Confusion(BaseModel):
    """Counts at a probability threshold of 0.5."""

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int


class Metrics(BaseModel):
    auc: Interval
    average_precision: float
    brier: float
    brier_skill: float
    calibration: list[CalibrationBin]
    calibration_error: float
    confusion: Confusion
    # True positive rates, at evenly spaced false positive rates.
    roc: list[float]
    # Precision, at evenly spaced recalls.
    precision: list[float]


class OutcomeResult(BaseModel):
    rows: int
    rate: float
    expected_rate: float
    # The positive rate in each fold's top decile.
    top_tenth_rate: float
    model: Metrics
    persistence: Metrics
    brier_gain_over_persistence: Interval


class RangeResult(BaseModel):
    rows: int
    # The share of actual amounts between the 10th and the 90th percentile.
    coverage: float
    # 1 less the ratio of the pinball loss to that of the training rows' pooled quantiles.
    skill: float
    # For each size band: the row count, and the coverage.
    coverage_by_size: dict[str, tuple[int, float]]


class HorizonResult(BaseModel):
    folds: list[int]
    # Outcomes with too few positives or negatives are left out.
    outcomes: dict[str, OutcomeResult]
    stopped_filing: OutcomeResult | None
    ranges: dict[str, RangeResult]


class Evaluation(BaseModel):
    """All but `horizons` describes the run's own horizon."""

    split: str
    rows: int
    reconstructed: int
    rows_by_form: dict[str, int]
    horizons: dict[int, HorizonResult]
    # For each actual class of the three, how often each was the likeliest.
    outlooks: dict[str, dict[str, int]]
    # For each risk level of solvent organizations: the forecast count, and the distress count.
    risk_levels: dict[str, tuple[int, int]]

    @classmethod
    def load(cls, directory: Path) -> Evaluation:
        return cls.model_validate_json((directory / EVALUATION).read_bytes())

    @property
    def outcomes(self) -> dict[str, OutcomeResult]:
        return self.horizons[min(self.horizons)].outcomes

    @property
    def has_insufficient_data(self) -> bool:
        return self.rows < MIN_EVALUATION_ROWS or "deficit" not in self.outcomes

    @property
    def beats_persistence(self) -> bool:
        deficit = self.outcomes.get("deficit")
        return bool(deficit and deficit.brier_gain_over_persistence.low > 0)

    @property
    def worse_than_persistence(self) -> dict[str, OutcomeResult]:
        """The results, of the deficit and of the outcome that ranks the watchlist, that lose."""
        return {
            name: result
            for name, result in self.outcomes.items()
            if name in ("deficit", "distressed") and result.brier_gain_over_persistence.high < 0
        }

    def describe(self) -> str:
        if not (deficit := self.outcomes.get("deficit")):
            return "too few deficits, or too few surpluses, to judge"
        auc = deficit.model.auc
        return (
            f"deficit AUC {auc.value:.3f} ({auc.low:.3f}-{auc.high:.3f}) and Brier skill "
            f"{deficit.model.brier_skill:.3f}, against {deficit.persistence.auc.value:.3f} and "
            f"{deficit.persistence.brier_skill:.3f} for persistence, on {self.rows:,} held-out "
            f"forecasts split by {self.split}"
        )
