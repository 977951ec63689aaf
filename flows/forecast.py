"""The pipeline from sources to reports, and the three flows that run it."""

from contextlib import closing
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Cancelled

from pulse990.flows.ingest import ingest_sources
from pulse990.flows.parameters import Publish, Regions, Retrain, Sources
from pulse990.flows.request import Request, RunFailedError
from pulse990.flows.runtime import artifacts
from pulse990.flows.runtime.addresses import get_reports_url
from pulse990.flows.runtime.cluster import map_task
from pulse990.flows.runtime.decorator import define_flow
from pulse990.flows.runtime.flow_context import record_run
from pulse990.flows.runtime.night_summary import describe_lake_changes, describe_region_changes
from pulse990.flows.runtime.notifications import format_changes_message, notify
from pulse990.flows.runtime.run_context import RunContext
from pulse990.flows.training import run_training_stages
from pulse990.schemas.errors import is_disk_full
from pulse990.schemas.parameters import Horizon, ModelName, Rebalancing, Seed, Training
from pulse990.tasks.evaluate.results import Evaluation
from pulse990.tasks.report.index import write_index
from pulse990.tasks.report.summary import Summary
from pulse990.tasks.report.task import report
from pulse990.tasks.runs.publish_criteria import check_publish_criteria
from pulse990.tasks.runs.record import Run, get_published_report, list_runs, publish_run
from pulse990.tasks.storage.access import push_mirror
from pulse990.tasks.storage.catalog import Catalog

_DEFAULT_TRAINING = Training()


@define_flow
def forecast(context: RunContext, regions: Regions = [], sources: Sources = []) -> Run:  # noqa: B006
    """Read any sources, then publish a report for each region with the home's model."""
    workspace = context.workspace
    with record_run(workspace) as run:
        _run_pipeline(context, run, Request.check(workspace, regions, sources))
    return run


@define_flow
def experiment(
    context: RunContext,
    regions: Regions = [],  # noqa: B006
    sources: Sources = [],  # noqa: B006
    model: ModelName = _DEFAULT_TRAINING.model,
    horizon: Horizon = _DEFAULT_TRAINING.horizon,
    rebalance: Rebalancing = _DEFAULT_TRAINING.rebalance,
    seed: Seed = _DEFAULT_TRAINING.seed,
    publish: Publish = False,
) -> Run:
    """Try another model, horizon, rebalancing or seed. Only Publish replaces any results."""
    overrides = {"model": model, "horizon": horizon, "rebalance": rebalance, "seed": seed}
    workspace = context.workspace
    with record_run(workspace) as run:
        request = Request.check(workspace, regions, sources, overrides, publish, is_experiment=True)
        _run_pipeline(context, run, request)
    return run


@define_flow
def nightly(context: RunContext, retrain: Retrain = False) -> Run | State[Any]:
    """Read what is new in the home's sources, retrain if due, and report every enabled region."""
    workspace = context.workspace
    scheduled_time = flow_run.scheduled_start_time
    nightly_runs = (
        run
        for run in list_runs(workspace)
        if run.flow == "nightly" and run.state in ("completed", "failed")
    )
    if "auto-scheduled" in flow_run.tags and any(
        run.started > scheduled_time for run in nightly_runs
    ):
        return Cancelled(name="Skipped", message="A later run has done this night's work.")
    with record_run(workspace) as run:
        run.retraining_reason = "it was requested" if retrain else None
        _run_pipeline(context, run, Request.from_settings(workspace, retrain))
    return run


def _run_pipeline(context: RunContext, run: Run, request: Request) -> None:
    workspace = context.workspace
    run.training, catalog_before = request.training, Catalog.load(workspace)
    ingest_sources(context, run, request.sources, _get_artifact_label(request, request.publish))
    outputs = run_training_stages(context, run, request)
    failures = list(request.region_errors)
    if rejection_reason := request.publish and check_publish_criteria(
        workspace, outputs.evaluation.directory
    ):
        failures.append(rejection_reason)
    is_publishing = request.publish and not rejection_reason
    label = (
        artifacts.UNPUBLISHED_LABEL
        if rejection_reason and not request.is_experiment
        else _get_artifact_label(request, is_publishing)
    )
    artifacts.show_metrics(Evaluation.load(outputs.evaluation.directory), label)

    previous_reports = {
        name: get_published_report(workspace, name) if is_publishing else None
        for name in request.regions
    }
    calls = {
        name: (outputs, name, region, is_publishing, previous_reports[name])
        for name, region in request.regions.items()
    }
    previous_directories = {
        name: output.directory for name, output in previous_reports.items() if output
    }
    with run.measure("report") as measurement:
        directories = _build_reports(context, outputs.panel.directory, calls, failures)
        measurement.row_count = sum(Summary.load(d).organizations for d in directories.values())
    reports_url = get_reports_url(workspace, request.settings)
    for name, directory in directories.items():
        run.regions[name] = directory.name
        artifacts.show_region(directory, reports_url, label)
    if is_publishing and directories:
        publish_run(workspace, run)
        write_index(workspace)
        push_mirror(workspace)
    if request.settings.notify_changes:
        for name, directory in directories.items():
            link = artifacts.format_report_url(reports_url, directory)
            if directory != previous_directories.get(name) and (
                message := format_changes_message(directory, link)
            ):
                notify(workspace, *message)
    if run.flow == "nightly":
        changes = list(describe_lake_changes(catalog_before, Catalog.load(workspace)))
        if run.retraining_reason:
            changes.append(f"Retrained, because {run.retraining_reason}.")
        elif run.kept_model and changes:
            changes.append("Scored with the published model: retraining is not due.")
        for name, directory in directories.items() if is_publishing else ():
            changes += describe_region_changes(directory, previous_directories.get(name))
        _record_night_summary(run, changes, bool(failures))
    if failures:
        raise RunFailedError("\n".join(failures), run)


def _get_artifact_label(request: Request, is_published: bool) -> artifacts.ArtifactLabel:
    if request.is_experiment:
        return artifacts.ArtifactLabel.for_experiment(request.training, is_published)
    return artifacts.NO_LABEL


def _build_reports(
    context: RunContext, panel_directory: Path, calls: dict[str, tuple], failures: list[str]
) -> dict[str, Path]:
    """Return the report directories by region. A region that fails is added to `failures`."""
    workspace = context.workspace
    # A report that exists has passed the check, which would load pandas on a no-op run.
    unbuilt_regions = {
        name: call[2] for name, call in calls.items() if not report.is_built(workspace, *call)
    }
    errors = {}
    if unbuilt_regions:
        from pulse990.tasks.regions.empty import explain_empty_regions

        errors = explain_empty_regions(panel_directory, unbuilt_regions)
    failures += errors.values()
    valid_calls = {name: call for name, call in calls.items() if name not in errors}
    directories = {}
    results = map_task(context, report, [*valid_calls.values()], is_concurrent=True)
    with closing(results):
        for name, result in zip(valid_calls, results, strict=True):
            if not isinstance(result, Exception):
                directories[name] = result.directory
            elif is_disk_full(result):
                raise result
            else:
                failures.append(f"The report for {name} failed: {result}")
    return directories


def _record_night_summary(run: Run, changes: list[str], has_failed: bool) -> None:
    run.summary = changes or ["Nothing changed: no new filings, and the same watchlists."]
    if has_failed:
        run.summary = [*changes, "The run failed, so some results are out of date. See its error."]
    if run.warnings:
        run.summary.append("Some sources were not read. See the run's warnings.")
    # The run's logger reaches only the UI. The command prints `run.summary` with its results.
    get_run_logger().info("%s", "\n".join(run.summary))
    artifacts.show_night_summary(run.summary)
