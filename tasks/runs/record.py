"""A run's record, and the list of which run is published for each region."""

import platform
import secrets
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from pulse990.schemas.errors import InputError, suggest_closest
from pulse990.schemas.parameters import Training
from pulse990.tasks.runs.measurements import StageMeasurement, measure_stage
from pulse990.tasks.storage.catalog import BatchChecksums
from pulse990.tasks.storage.outputs import read_json, write_json, write_text
from pulse990.tasks.storage.stages import OutputRef
from pulse990.tasks.storage.workspace import WorkspacePaths

_RECORDED_PACKAGES = (
    "pulse990",
    "keras",
    "tensorflow",
    "numpy",
    "pandas",
    "pyarrow",
    "prefect",
    "great-expectations",
)


class Run(BaseModel):
    id: str
    flow: str
    flow_run_id: str | None = None
    started: datetime
    finished: datetime | None = None
    state: Literal["running", "completed", "failed", "cancelled", "crashed"] = "running"
    error: str | None = None
    warnings: list[str] = []
    parameters: dict[str, object] = {}
    training: Training | None = None
    # Of the model's settings and code. None in storage format 1.
    training_fingerprint: str | None = None
    # A nightly run has one of these: why it trained, or the `model_id` with which it scored.
    retraining_reason: str | None = None
    kept_model: str | None = None
    versions: dict[str, str] = {}
    # The SHA-256 of each archive and table in the lake, or a digest of a directory's returns.
    checksums: dict[str, str] = {}
    # What its panel was built from, and can be rebuilt from. Empty in older records.
    batches: BatchChecksums = {}
    # The names of the output directories, by stage and by region. The final model is the last one.
    stages: dict[str, list[str]] = {}
    regions: dict[str, str] = {}
    published: bool = False
    # In the order in which the stages ran.
    measurements: list[StageMeasurement] = []
    # What a nightly run changed, as lines of text.
    summary: list[str] = []

    @classmethod
    def create(cls, flow: str, parameters: dict[str, object]) -> Run:
        now = datetime.now(UTC)
        versions = {"python": platform.python_version()}
        return cls(
            id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}",
            flow=flow,
            started=now,
            parameters=parameters,
            versions=versions | {name: version(name) for name in _RECORDED_PACKAGES},
        )

    def save(self, workspace: WorkspacePaths) -> None:
        write_text(workspace.get_run_record_path(self.id), self.model_dump_json(indent=1))

    def record_output(self, output: OutputRef) -> OutputRef:
        """Save the reference at once, so that `output` is not pruned even if the run fails."""
        self.stages.setdefault(output.stage, []).append(output.fingerprint)
        self.save(output.workspace)
        return output

    def measure(self, stage: str) -> AbstractContextManager[StageMeasurement]:
        return measure_stage(self.measurements, stage)

    @property
    def model_id(self) -> str:
        """The fingerprint under which its model was first stored."""
        return self.kept_model or self.stages["models"][-1]

    def get_output(self, workspace: WorkspacePaths, stage: str) -> OutputRef:
        return OutputRef(workspace, stage, self.stages[stage][-1])

    def get_output_directory(self, workspace: WorkspacePaths, stage: str) -> Path:
        return self.get_output(workspace, stage).directory

    def get_region_directory(self, workspace: WorkspacePaths, region: str) -> Path:
        return workspace.get_region_directory(region) / self.regions[region]


def _find_record_paths(workspace: WorkspacePaths) -> dict[str, Path]:
    return {path.stem: path for path in workspace.runs.glob("[!.]*.json")}


def list_runs(workspace: WorkspacePaths) -> list[Run]:
    """Return the recorded runs, newest first."""
    runs = (Run.model_validate(read_json(path)) for path in _find_record_paths(workspace).values())
    return sorted(runs, key=lambda run: run.started, reverse=True)


def load_run(workspace: WorkspacePaths, run_id: str) -> Run:
    files = _find_record_paths(workspace)
    if run_id not in files:
        raise InputError(
            f"There is no run {run_id!r}.{suggest_closest(run_id, files)} See `pulse990 status`."
        )
    return Run.model_validate(read_json(files[run_id]))


def load_published_run_ids(workspace: WorkspacePaths) -> dict[str, str]:
    return read_json(workspace.published) if workspace.published.exists() else {}


def get_published_report(workspace: WorkspacePaths, region: str) -> OutputRef | None:
    if not (run_id := load_published_run_ids(workspace).get(region)):
        return None
    return OutputRef(workspace, "reports", load_run(workspace, run_id).regions[region], region)


def get_published_directory(workspace: WorkspacePaths, region: str) -> Path | None:
    report = get_published_report(workspace, region)
    return report.directory if report else None


def get_latest_published_run(workspace: WorkspacePaths) -> Run | None:
    runs = (
        load_run(workspace, run_id) for run_id in set(load_published_run_ids(workspace).values())
    )
    return max(runs, key=lambda run: run.started, default=None)


def publish_run(workspace: WorkspacePaths, run: Run) -> None:
    """Publish all regions of `run` atomically."""
    run.published = True
    run.save(workspace)
    write_json(
        workspace.published, load_published_run_ids(workspace) | dict.fromkeys(run.regions, run.id)
    )
