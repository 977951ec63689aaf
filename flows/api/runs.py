"""Validates the arguments of a run before a server starts, runs its flow, and reads the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pulse990.flows.api.status import LakeSummary, summarize_lake
from pulse990.flows.request import Request
from pulse990.flows.server.launcher import connect_to_prefect
from pulse990.flows.server.local_run import run_flow
from pulse990.schemas.errors import InputError
from pulse990.tasks.compare.candidates import Sweep, select_candidates
from pulse990.tasks.compare.leaderboard_rows import LeaderboardRow, load_leaderboard
from pulse990.tasks.evaluate.results import Evaluation
from pulse990.tasks.execution.progress import log
from pulse990.tasks.regions.registry import load_region
from pulse990.tasks.report.summary import Summary
from pulse990.tasks.runs.record import Run
from pulse990.tasks.sources.names import append_years
from pulse990.tasks.sources.selection import SourceSelection, resolve_source_path
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.workspace import LEADERBOARD, REPORT, WorkspacePaths

DEMO_REGION = "mohawk-valley"


@dataclass(frozen=True)
class RegionResult:
    title: str
    report_path: Path
    organization_count: int
    watchlist_count: int
    cautions: list[str]


@dataclass(frozen=True)
class RunResult:
    id: str
    home: Path
    is_published: bool
    regions: dict[str, RegionResult]
    lake: LakeSummary
    # How the backtest was split: `time` or `organization`.
    split: str
    # The backtest's main metrics, as a sentence.
    accuracy: str
    # What a nightly run changed.
    changes: list[str]


@dataclass(frozen=True)
class Leaderboard:
    # The best Brier skill first.
    rows_by_outcome: dict[str, list[LeaderboardRow]]
    csv_path: Path


def load_run_result(workspace: WorkspacePaths, run: Run) -> RunResult:
    if not run.regions:
        raise InputError(f"Run {run.id} has no reports. Choose another from `pulse990 status`.")
    evaluation = Evaluation.load(run.get_output_directory(workspace, "evaluations"))
    regions = {}
    for name in run.regions:
        summary = Summary.load(directory := run.get_region_directory(workspace, name))
        cautions = [heading for heading, _ in summary.cautions]
        regions[name] = RegionResult(
            summary.title, directory / REPORT, summary.organizations, summary.watchlist, cautions
        )
    return RunResult(
        run.id,
        workspace.root,
        run.published,
        regions,
        summarize_lake(workspace),
        evaluation.split,
        evaluation.describe(),
        run.summary,
    )


def resolve_sources(names: Sequence[str], years: str | None = None) -> list[str]:
    return list(map(resolve_source_path, append_years(names, years)))


def run_ingest(
    workspace: WorkspacePaths, sources: list[str], columns: list[str], dask_address: str | None
) -> None:
    if not sources:
        raise InputError("sources is empty. Name a file, a directory, a URL or a named source.")
    SourceSelection.check(workspace, sources, columns)
    run_flow("ingest", workspace, {"sources": sources, "columns": columns}, dask_address)


def run_forecast(
    workspace: WorkspacePaths,
    regions: list[str],
    sources: list[str],
    columns: list[str],
    training_overrides: dict[str, Any],
    publish: bool,
    dask_address: str | None,
) -> RunResult:
    if columns and not sources:
        raise InputError("--column says how to read a --source, and there is none.")
    overrides = _drop_unset(training_overrides)
    request = Request.check(workspace, regions, sources, overrides, publish)
    parameters: dict[str, Any] = {"regions": regions, "sources": sources}
    if is_experiment := bool(overrides) and request.is_experiment:
        parameters |= request.training.model_dump() | {"publish": publish}
    with connect_to_prefect(workspace, will_train=True):
        if columns:
            run_ingest(workspace, sources, columns, dask_address)
        run = run_flow(
            "experiment" if is_experiment else "forecast", workspace, parameters, dask_address
        )
    return load_run_result(workspace, run)


def run_nightly(workspace: WorkspacePaths, retrain: bool, dask_address: str | None) -> RunResult:
    # The flow validates the settings itself, so that an error is recorded and sent out.
    run = run_flow("nightly", workspace, {"retrain": retrain}, dask_address)
    return load_run_result(workspace, run)


def run_demo(workspace: WorkspacePaths) -> RunResult:
    from pulse990.tasks.simulate.demo import ORGANIZATION_COUNT, write_demo_filings

    lake = Catalog.load(workspace).total
    if lake.simulated_count < lake.filing_count - lake.unusable_count:
        raise InputError(
            f"{workspace.root} holds real filings. Give the demo another --home, or none."
        )
    log.info("Simulating %d Mohawk Valley organizations", ORGANIZATION_COUNT)
    write_demo_filings(load_region(workspace, DEMO_REGION), workspace.simulated)
    return run_forecast(workspace, [DEMO_REGION], [str(workspace.simulated)], [], {}, False, None)


def run_comparison(
    workspace: WorkspacePaths,
    region: str,
    sources: list[str],
    models: list[str],
    sweeps: list[Sweep],
    training_overrides: dict[str, Any],
    dask_address: str | None,
) -> Leaderboard:
    training = Request.check(workspace, [region], sources, _drop_unset(training_overrides)).training
    select_candidates(workspace, models, sweeps)
    parameters = {"region": region, "sources": sources, "models": models, "sweeps": sweeps}
    parameters |= training.model_dump(include={"horizon", "seed"})
    run = run_flow("compare", workspace, parameters, dask_address)
    directory = run.get_output_directory(workspace, "leaderboards")
    return Leaderboard(load_leaderboard(directory), directory / LEADERBOARD)


def _drop_unset(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}
