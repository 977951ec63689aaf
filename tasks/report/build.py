"""Writes one region's tables, report and brief."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from pulse990.schemas.groups import SIZES
from pulse990.schemas.region import Region
from pulse990.tasks.evaluate.results import Evaluation
from pulse990.tasks.execution.parallel import limit_blas_threads
from pulse990.tasks.model.metadata import ModelMetadata
from pulse990.tasks.rebalance.diagnostics import ResamplingDiagnostics
from pulse990.tasks.regions.members import compute_membership
from pulse990.tasks.report import charts, coverage, regional_trends
from pulse990.tasks.report.changes import update_change_history
from pulse990.tasks.report.data import ReportData, load_report_data
from pulse990.tasks.report.formats import OUTLOOK_WORDS
from pulse990.tasks.report.funding_cuts import sum_cut_measures
from pulse990.tasks.report.history import load_changes, save_changes
from pulse990.tasks.report.maps import draw_zip_map
from pulse990.tasks.report.page import render
from pulse990.tasks.report.region_backtest import evaluate_region
from pulse990.tasks.report.summary import Summary, TrainingOutputs, WatchlistEntry
from pulse990.tasks.report.table_rows import list_forecast_outcomes, pack_rows
from pulse990.tasks.report.tables import write_forecast_tables, write_score_tables
from pulse990.tasks.report.titles import format_region_title
from pulse990.tasks.report.totals import Headline
from pulse990.tasks.report.warnings import list_warnings
from pulse990.tasks.runs.track_record import score_published_forecasts
from pulse990.tasks.score.scores import select_exported_columns
from pulse990.tasks.score.unscored import find_rejection_reasons
from pulse990.tasks.sources.local import get_nccs_credit
from pulse990.tasks.storage.catalog import Catalog
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.workspace import (
    BRIEF,
    REPORT,
    SUMMARY,
    WorkspacePaths,
)

_SUMMARY_ENTRY_COUNT = 20


@limit_blas_threads()
def build_report(
    workspace: WorkspacePaths,
    outputs: TrainingOutputs,
    name: str,
    region: Region,
    input_fingerprint: str,
    is_published: bool,
    previous_directory: Path | None,
    output_directory: Path,
) -> None:
    catalog, today = Catalog.load(workspace), date.today()
    evaluation = Evaluation.load(outputs.evaluation.directory)
    data = load_report_data(outputs, today)
    membership = compute_membership(region, data.scores)
    is_member = membership.is_member.to_numpy()
    region_data, predictions = data.select(is_member), data.predictions.select(is_member)
    scores, forecasts = region_data.scores, region_data.forecasts
    exported, digests = select_exported_columns(scores), scores[["ein", "figures"]]
    outcomes = list_forecast_outcomes(data.scores)

    # Arrow, NumPy and the compressors release the GIL, so their work runs on a second core.
    with ThreadPoolExecutor(2) as executor:
        packed = executor.submit(pack_rows, region_data, outcomes)
        track_future = executor.submit(
            score_published_forecasts, workspace, name, outputs.panel.directory
        )
        writes = [
            executor.submit(write_score_tables, exported, digests, output_directory),
            executor.submit(
                write_forecast_tables,
                outputs,
                None if is_member.all() else forecasts,
                predictions,
                list(evaluation.horizons),
                output_directory,
            ),
        ]
        changes, has_changed = [], False
        if previous_directory:
            changes = update_change_history(previous_directory, exported, digests, today)
            has_changed = bool(changes) and changes[:1] != load_changes(previous_directory)[:1]
        save_changes(output_directory, changes)

        metadata = ModelMetadata.load(outputs.model.directory)
        unscored_eins = set(region.eins) - set(scores.ein[scores.ein.isin(region.eins)])
        context = _compute_figures(data, region_data, region, outcomes[0]) | {
            "region_name": name,
            "training": outputs.training,
            "is_published": is_published,
            "outcomes": outcomes,
            "changes": changes,
            "backtest": evaluate_region(outputs.evaluation.directory, evaluation, predictions),
            "metadata": metadata,
            "resampling": ResamplingDiagnostics.load(outputs.folds.directory),
            "membership": membership,
            "unscored": find_rejection_reasons(workspace, catalog, unscored_eins),
            "lake": catalog.total,
            "sources": coverage.list_sources(catalog),
            "rejected": coverage.list_rejected_rows(workspace, catalog),
            "credit": get_nccs_credit(catalog),
            "charts": charts,
            "SIZES": list(SIZES.values()),
            "OUTLOOK_WORDS": OUTLOOK_WORDS,
        }
        track = track_future.result()
        track.input_drift = metadata.input_drift
        summary = Summary(
            input_fingerprint=input_fingerprint,
            title=format_region_title(name, region),
            day=today,
            organizations=len(scores),
            watchlist=scores.on_watchlist.sum(),
            charity_watchlist=(scores.on_watchlist & scores.is_charity).sum(),
            top_of_watchlist=_list_top_entries(scores),
            cautions=list(
                list_warnings(catalog.total, evaluation, scores, outputs.training.horizon)
            ),
            track_record=list(track.describe()),
            changed=has_changed,
        )
        write_text(output_directory / SUMMARY, summary.model_dump_json(indent=1))
        context |= {"summary": summary, "track": track, "packed": packed.result()}
        for file_name in (REPORT, BRIEF):
            write_text(output_directory / file_name, render(file_name, **context))
        for write in writes:
            write.result()


def _compute_figures(
    data: ReportData, region_data: ReportData, region: Region, ranking_outcome: str
) -> dict[str, Any]:
    """Return the templates' variables that describe the region's organizations."""
    headline = Headline.from_scores(region_data.scores, region)
    trends = regional_trends.compute_trends(data, region_data.history, headline)
    solvent = headline.active.loc[
        ~headline.active.already_insolvent, ["zip", f"p_{ranking_outcome}"]
    ]
    return {
        "scores": region_data.scores,
        "headline": headline,
        "trends": trends,
        "deficit_path": regional_trends.compute_deficit_path(
            trends, region_data.forecasts, headline
        ),
        "breakdowns": regional_trends.compute_breakdowns(data, headline),
        "zip_map": draw_zip_map(solvent, ranking_outcome),
        "cuts": sum_cut_measures(data.cut_measures, headline.active.index),
        "years": data.years,
    }


def _list_top_entries(scores: pd.DataFrame) -> list[WatchlistEntry]:
    top = scores.loc[scores.on_watchlist, list(WatchlistEntry.model_fields)]
    top = top.head(_SUMMARY_ENTRY_COUNT).astype(object)
    return [WatchlistEntry(**row) for row in top.where(top.notna(), None).to_dict("records")]
