"""Everything about a fitted model except its weights: the content of model.json."""

from datetime import date
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from pulse990.schemas.drift import Drift
from pulse990.schemas.recipe import Recipe
from pulse990.schemas.stored_keys import map_stored_keys
from pulse990.tasks.model.calibration import Calibration
from pulse990.tasks.model.preprocessing import Preprocessor
from pulse990.tasks.model.ranges import RangeCalibration
from pulse990.tasks.storage.workspace import MODEL_METADATA


class ModelMetadata(BaseModel):
    model_config = map_stored_keys(
        training_row_count="training_rows", preprocessor="scaling", loss_history="curves"
    )

    recipe: Recipe
    training_row_count: int
    # The lake's rows with a known first outcome, before sampling. 0 in storage format 1.
    labeled_row_count: int = 0
    # Whether any of the filings behind it were simulated.
    is_simulated: bool = False
    preprocessor: Preprocessor
    # The keys of `OPTIONAL_HEADS` that it was trained with.
    optional_labels: list[str] = []
    calibrations: dict[str, Calibration]
    # By label column.
    range_calibrations: dict[str, RangeCalibration] = {}
    # The first horizon, in years.
    horizon: int = 1
    # None for a model of storage format 1.
    trained_on: date | None = None
    # Why it does not forecast `stopped_filing`, if it does not.
    stopped_filing_unavailable: str | None = None
    # Inputs whose distribution in recent filings differs from that in the training rows.
    input_drift: list[Drift] = []
    # P(deficit | distressed), for a network that predicts only the three outlooks.
    deficit_if_distressed: float
    # Each epoch's training loss and validation loss.
    loss_history: list[tuple[float, float]]

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls.model_validate_json((directory / MODEL_METADATA).read_bytes())
