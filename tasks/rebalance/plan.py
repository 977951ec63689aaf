"""Which folds a backtest has, readable without any numeric library."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from pulse990.tasks.features.coverage import Coverage
from pulse990.tasks.storage.workspace import FOLDS


class SplitPlan(BaseModel):
    split: Literal["time", "organization"]
    horizon: int
    # For each multiple of the horizon that can be backtested, and so is forecast: its folds. A fold
    # is a base year, or a group of organizations counted from 1.
    outcome_folds: dict[int, list[int]]
    # The same for `stopped_filing`, with where it is observed.
    stopped_filing_folds: dict[int, list[int]] = {}
    coverage: dict[int, Coverage] = {}
    # Why `stopped_filing` is not forecast, if it is not.
    stopped_filing_unavailable: str | None = None

    @property
    def folds(self) -> list[int]:
        """Every fold that needs a fit."""
        by_multiple = (*self.outcome_folds.values(), *self.stopped_filing_folds.values())
        return sorted({fold for folds in by_multiple for fold in folds})

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls.model_validate_json((directory / FOLDS).read_bytes())
