"""Finds the published model, and migrates one that storage format 1 kept in the lake."""

import shutil
from pathlib import Path

from pulse990.schemas.errors import InputError
from pulse990.tasks.runs.record import Run, get_latest_published_run
from pulse990.tasks.storage.checksums import verify_checksums
from pulse990.tasks.storage.outputs import build_if_missing, read_json, write_json
from pulse990.tasks.storage.workspace import (
    GRAPH,
    MODEL_METADATA,
    NETWORK,
    PEERS,
    SUMMARY,
    WorkspacePaths,
)


def require_published_run(workspace: WorkspacePaths) -> Run:
    """Return the latest published run, whose model scores every organization in its lake."""
    if not (run := get_latest_published_run(workspace)):
        raise InputError(f"No model is published in {workspace.root}. Start with `pulse990 run`.")
    return run


def get_model_directory(workspace: WorkspacePaths, run: Run) -> Path:
    directory = run.get_output_directory(workspace, "models")
    format_1_directory = workspace.lake / "models" / directory.name
    if not directory.exists() and format_1_directory.exists():
        horizon = run.training.horizon if run.training else 1
        summary = run.get_region_directory(workspace, next(iter(run.regions))) / SUMMARY
        build_if_missing(
            workspace,
            directory,
            lambda target: _migrate(format_1_directory, summary, horizon, target),
        )
    return verify_checksums(directory)


def _migrate(source: Path, summary: Path, horizon: int, target: Path) -> None:
    from pulse990.tasks.train.export import export_graph, load_keras_network

    shutil.copytree(verify_checksums(source), target, dirs_exist_ok=True)
    export_graph(load_keras_network(target / NETWORK)).save(target / GRAPH)
    for path in (target / MODEL_METADATA, target / PEERS):
        # The input that format 1 called months_of_cash counted restricted funds.
        path.write_text(path.read_text().replace('"months_of_cash', '"months_of_liquid_assets'))
    is_simulated = "Simulated data." in dict(read_json(summary)["cautions"])
    write_json(
        target / MODEL_METADATA,
        read_json(target / MODEL_METADATA) | {"is_simulated": is_simulated, "horizon": horizon},
    )
