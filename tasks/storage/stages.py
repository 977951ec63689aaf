"""The pipeline's stages, and the references to their stored outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pulse990.tasks.storage.checksums import find_corrupt_file
from pulse990.tasks.storage.code_fingerprint import compute_code_fingerprint
from pulse990.tasks.storage.outputs import build_if_missing, compute_fingerprint
from pulse990.tasks.storage.workspace import WorkspacePaths


@dataclass(frozen=True)
class Stage:
    # The modules, under `pulse990.tasks`, from which all of the stage's code is imported.
    entry_modules: tuple[str, ...]
    # Files that it reads from outside its own packages.
    data_files: tuple[str, ...] = ()

    @property
    def module_names(self) -> tuple[str, ...]:
        return tuple(f"pulse990.tasks.{name}" for name in self.entry_modules)

    def compute_code_fingerprint(self) -> str:
        return compute_code_fingerprint(self.module_names, self.data_files)


# The stages whose outputs have a directory of their own, by the stored name of that directory.
OUTPUT_STAGES = {
    "panel": Stage(("panel.current",)),
    "features": Stage(("features.task",)),
    "folds": Stage(("rebalance.task",)),
    "fits": Stage(("train.task",)),
    "models": Stage(("train.task",)),
    "evaluations": Stage(("evaluate.task",)),
    "heats": Stage(("compare.task",), data_files=("schemas/recipes/default.yaml",)),
    "leaderboards": Stage(("compare.task",)),
}
STAGES = OUTPUT_STAGES | {
    "batches": Stage(("ingest.staging", "ingest.commit")),
    "reports": Stage(("report.task",)),
}


def compute_installation_fingerprint() -> str:
    """Return a fingerprint that two installations share only if every stage's code is the same."""
    return compute_fingerprint([stage.compute_code_fingerprint() for stage in STAGES.values()])


@dataclass(frozen=True)
class OutputRef:
    """Identifies an output of a stage, whether or not it has been built."""

    workspace: WorkspacePaths
    stage: str
    fingerprint: str
    # Reports only.
    region: str | None = None

    @property
    def directory(self) -> Path:
        if self.region:
            return self.workspace.get_region_directory(self.region) / self.fingerprint
        return self.workspace.get_stage_directory(self.stage) / self.fingerprint

    def __str__(self) -> str:
        """Return what later fingerprints include, which is the same in every workspace."""
        return f"{self.stage}/{self.fingerprint}"


@dataclass(frozen=True)
class BuildPlan:
    """An output, and the function that fills a directory with its files."""

    output: OutputRef
    build: Callable[[Path], None]

    def is_built(self) -> bool:
        return not find_corrupt_file(self.output.directory)

    def execute(self) -> OutputRef:
        build_if_missing(self.output.workspace, self.output.directory, self.build)
        return self.output


def compute_stage_fingerprint(stage: str, inputs: Any) -> str:
    return compute_fingerprint(inputs, STAGES[stage].compute_code_fingerprint())


def plan_output(
    workspace: WorkspacePaths, stage: str, inputs: Any, build: Callable[[Path], None]
) -> BuildPlan:
    """Plan the output that is named after `inputs` and the code of `stage`."""
    return BuildPlan(OutputRef(workspace, stage, compute_stage_fingerprint(stage, inputs)), build)
