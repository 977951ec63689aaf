"""A region's history of changes, which each published report copies from the previous one."""

from datetime import date
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pulse990.schemas.drift import Drift
from pulse990.tasks.storage.workspace import CHANGES

RETENTION_DAYS = 90


class ScoreChange(BaseModel):
    ein: str
    name: str | None
    what: str
    # `p_distressed`; null where the organization was, or is, not in the region.
    before: float | None
    after: float | None


class Change(BaseModel):
    day: date
    # Organizations whose own figures are new or amended.
    new_filings: int
    own_filing: list[ScoreChange]
    own_filing_count: int
    # Score changes of organizations whose figures are the same: the model or their peers changed.
    retraining: list[ScoreChange]
    retraining_count: int
    drift: list[Drift]

    @property
    def is_empty(self) -> bool:
        return not (self.new_filings or self.own_filing or self.retraining or self.drift)


_CHANGES = TypeAdapter(list[Change])


def load_changes(directory: Path) -> list[Change]:
    return _CHANGES.validate_json((directory / CHANGES).read_bytes())


def save_changes(directory: Path, changes: list[Change]) -> None:
    (directory / CHANGES).write_bytes(_CHANGES.dump_json(changes))
