"""A report's inputs, and the summary of it that a run stores."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import BaseModel

from pulse990.schemas.parameters import Training
from pulse990.schemas.stored_keys import map_stored_keys
from pulse990.tasks.storage.stages import OutputRef
from pulse990.tasks.storage.workspace import SUMMARY


@dataclass(frozen=True)
class TrainingOutputs:
    """The outputs of the stages that all regions share."""

    training: Training
    panel: OutputRef
    folds: OutputRef
    model: OutputRef
    evaluation: OutputRef


class WatchlistEntry(BaseModel):
    ein: str
    name: str | None
    city: str | None
    p_distressed: float
    p_deficit: float
    reasons: str


class Summary(BaseModel):
    model_config = map_stored_keys(input_fingerprint="basis")

    # A fingerprint of everything that the report shows, apart from its history of changes.
    input_fingerprint: str
    title: str
    day: date
    organizations: int
    watchlist: int
    # The charities among `watchlist`; None in storage format 1.
    charity_watchlist: int | None = None
    top_of_watchlist: list[WatchlistEntry]
    cautions: list[tuple[str, str]]
    # Whether the newest entry in its history of changes is its own.
    changed: bool
    # The track record when it was written, as lines of text.
    track_record: list[str] = []

    @classmethod
    def load(cls, directory: Path) -> Summary:
        return cls.model_validate_json((directory / SUMMARY).read_bytes())
