"""A row of the leaderboard, and how it is stored and written out."""

import csv
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pulse990.tasks.evaluate.results import Interval
from pulse990.tasks.storage.workspace import LEADERBOARD

HEADER = ["Model", "AUC", "AP", "Skill", "ECE", "Top 10%", "Accuracy", "Seconds"]
HEADER += ["AUC less default's (95%)", "Skill less default's (95%)"]


class LeaderboardRow(BaseModel):
    outcome: str
    model: str
    rows: int
    auc: float
    average_precision: float
    brier_skill: float
    calibration_error: float
    top_tenth_precision: float
    accuracy: float
    majority_accuracy: float
    # To fit and forecast every fold and outcome, with any tuning.
    seconds: float
    auc_over_default: Interval
    skill_over_default: Interval

    def format_cells(self) -> list[str]:
        metrics = [self.auc, self.average_precision, self.brier_skill, self.calibration_error]
        return [
            self.model,
            *(f"{value:z.3f}" for value in metrics),
            f"{self.top_tenth_precision:.1%}",
            f"{self.accuracy:.1%}",
            f"{self.seconds:.1f}",
            *(
                f"{gain.value:+z.3f} ({gain.low:+z.3f} to {gain.high:+z.3f})"
                if gain.low or gain.high
                else ""
                for gain in (self.auc_over_default, self.skill_over_default)
            ),
        ]

    def to_flat_dict(self) -> dict[str, object]:
        row: dict[str, object] = {}
        for name, value in self:
            is_interval = isinstance(value, Interval)
            row[name] = value.value if is_interval else value
            row |= {f"{name}_low": value.low, f"{name}_high": value.high} if is_interval else {}
        return row


_ROWS_ADAPTER = TypeAdapter(list[LeaderboardRow])


def save_leaderboard(directory: Path, leaderboard_rows: list[LeaderboardRow]) -> None:
    (directory / LEADERBOARD).with_suffix(".json").write_bytes(
        _ROWS_ADAPTER.dump_json(leaderboard_rows)
    )
    with (directory / LEADERBOARD).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, leaderboard_rows[0].to_flat_dict())
        writer.writeheader()
        writer.writerows(row.to_flat_dict() for row in leaderboard_rows)


def load_leaderboard(directory: Path) -> dict[str, list[LeaderboardRow]]:
    """Return each outcome's rows, the best Brier skill first."""
    by_outcome: dict[str, list[LeaderboardRow]] = {}
    for row in _ROWS_ADAPTER.validate_json(
        (directory / LEADERBOARD).with_suffix(".json").read_bytes()
    ):
        by_outcome.setdefault(row.outcome, []).append(row)
    return by_outcome


def format_caption(leaderboard_rows: list[LeaderboardRow]) -> str:
    first = leaderboard_rows[0]
    return (
        f"{first.outcome}: {first.rows:,} held-out forecasts; always naming the majority class "
        f"is {first.majority_accuracy:.1%} accurate"
    )
