"""The compare flow."""

from pulse990.flows.ingest import ingest_sources
from pulse990.flows.parameters import Candidates, OneRegion, Sources, Sweeps
from pulse990.flows.request import Request
from pulse990.flows.runtime.artifacts import show_leaderboard
from pulse990.flows.runtime.cluster import map_task_or_raise
from pulse990.flows.runtime.decorator import define_flow
from pulse990.flows.runtime.flow_context import record_run
from pulse990.flows.runtime.run_context import RunContext
from pulse990.flows.training import run_features_stage, run_panel_stage
from pulse990.schemas.parameters import Horizon, Seed
from pulse990.tasks.compare.candidates import select_candidates
from pulse990.tasks.compare.task import cross_validate_candidate, rank_candidates
from pulse990.tasks.regions.registry import DEFAULT_REGION
from pulse990.tasks.runs.record import Run


@define_flow
def compare(
    context: RunContext,
    region: OneRegion = DEFAULT_REGION,
    sources: Sources = [],  # noqa: B006
    models: Candidates = [],  # noqa: B006
    sweeps: Sweeps = [],  # noqa: B006
    horizon: Horizon = 1,
    seed: Seed = 0,
) -> Run:
    """Run recipes and baselines on the same folds, and rank them. Nothing is published."""
    workspace = context.workspace
    with record_run(workspace) as run:
        request = Request.check(workspace, [region], sources, {"horizon": horizon, "seed": seed})
        candidates = select_candidates(workspace, models, sweeps)
        ingest_sources(context, run, request.sources)
        recipes = [candidate.recipe for candidate in candidates if candidate.recipe]
        panel = run_panel_stage(workspace, run)
        features = run_features_stage(run, panel, horizon, recipes)
        calls = [(features, horizon, candidate, seed) for candidate in candidates]
        with run.measure("cross-validate"):
            cross_validations = [
                run.record_output(output)
                for output in map_task_or_raise(context, cross_validate_candidate, calls)
            ]
        (selected_region,) = request.regions.values()
        leaderboard = rank_candidates(workspace, panel, cross_validations, selected_region)
        show_leaderboard(run.record_output(leaderboard).directory)
    return run
