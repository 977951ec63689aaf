"""The default model beside tuned LightGBM, on the three public data sets in docs/method.md.

    python benchmarks/accuracy.py DATA_DIRECTORY [MODEL]...

Both get the same folds, features and metrics as `pulse990 run`. The default is the mean of three
seeds. LightGBM, which is tuned within each fold for each outcome and quantile, has one.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import STOPPED_FILING
from pulse990.schemas.quantities import QUANTILE_LEVELS, QUANTITIES
from pulse990.schemas.recipe import load_recipe
from pulse990.tasks.compare.baseline_estimators import (
    BASELINE_FACTORIES,
    fit_lightgbm,
    fit_selection,
)
from pulse990.tasks.evaluate.backtest import evaluate_rows
from pulse990.tasks.features.build import build_features
from pulse990.tasks.ingest.commit import commit_batch
from pulse990.tasks.ingest.staging import stage_source
from pulse990.tasks.model.held_out import predict_held_out
from pulse990.tasks.panel.current import get_current_panel
from pulse990.tasks.rebalance.folds import apply_labels, choose_folds, get_fold_masks
from pulse990.tasks.sources.local import find_sources
from pulse990.tasks.storage.partitions import read_partitioned_table
from pulse990.tasks.storage.workspace import WorkspacePaths, get_table_path
from pulse990.tasks.train.fitting import NetworkEstimator

# The file, its horizon, and the first fold that counts.
DATA_SETS = {
    "2023 archive": ("efile/2023_TEOS_XML_12A.zip", 1, 0),
    "Spokane": ("tables/spokane-filings.csv", 1, 2020),
    "triennial": ("tables/triennial-panel.csv", 3, 2016),
}
OUTCOMES = ("deficit", "drawdown", "revenue_drop", "insolvent")


def predict_with_default(training: pd.DataFrame, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    return (
        NetworkEstimator(load_recipe("default"), seed)
        .fit(training)
        .model_.predict_horizons(rows)[1]
    )


def predict_with_lightgbm(training: pd.DataFrame, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    select = fit_selection(training)

    def predict(targets: np.ndarray, **parameters: object) -> np.ndarray:
        labeled = training[~np.isnan(targets)]
        predictor = fit_lightgbm(
            select(labeled), targets[~np.isnan(targets)], labeled.ein, seed, **parameters
        )
        return predictor(select(rows))

    forecast = BASELINE_FACTORIES["lightgbm"](seed).fit(training).predict_proba(rows)
    forecast["p_watch"] = forecast[f"p_{STOPPED_FILING}"] = np.nan
    if STOPPED_FILING in training:
        forecast[f"p_{STOPPED_FILING}"] = predict(training[STOPPED_FILING].to_numpy())
    for name, quantity in QUANTITIES.items():
        changes = quantity.to_change(training, training[f"later_{name}"].to_numpy(float))
        for suffix, level in QUANTILE_LEVELS.items():
            quantiles = predict(changes, objective="quantile", alpha=level)
            forecast[f"{name}_{suffix}"] = quantity.to_dollars(rows, quantiles)
    return forecast


MODELS = {"default": (predict_with_default, range(3)), "lightgbm": (predict_with_lightgbm, [0])}


def derive_features(path: Path, horizon: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as name:
        workspace = WorkspacePaths(directory := Path(name))
        (source,) = find_sources(workspace, [str(path.resolve())])
        commit_batch(workspace, stage_source(workspace, source))
        build_features(workspace, get_current_panel(workspace), horizon, [], directory)
        return read_partitioned_table(get_table_path(directory, "features")).to_pandas()


def measure(features: pd.DataFrame, horizon: int, first_fold: int, model: str) -> Iterator[dict]:
    plan, (predict, seeds) = choose_folds(features, horizon, has_every_head=True), MODELS[model]
    for seed in seeds:
        predictions, start_time = [], time.perf_counter()
        for fold in (fold for fold in plan.outcome_folds[1] if fold >= first_fold):
            training_mask, held_out_mask = get_fold_masks(features, plan, fold)
            training, rows = (
                apply_labels(features[training_mask], plan, fold),
                features[held_out_mask],
            )
            forecasts = {1: predict(training, rows, seed)}
            predictions.append(
                predict_held_out(forecasts, training, rows, plan, fold, features.year.max())
            )
        yield {"model": model, "target": "all", "seconds": time.perf_counter() - start_time}
        result = evaluate_rows(pd.concat(predictions, ignore_index=True), plan.split).horizons[
            horizon
        ]
        outcomes = {name: result.outcomes[name] for name in OUTCOMES} | {
            STOPPED_FILING: result.stopped_filing
        }
        for name, outcome in outcomes.items():
            for label, metrics in (
                ((model, outcome.model), ("persistence", outcome.persistence)) if outcome else ()
            ):
                values = {
                    "AUC": metrics.auc.value,
                    "skill": metrics.brier_skill,
                    "ECE": metrics.calibration_error,
                }
                yield {"model": label, "target": name, **values}
        for name, ranges in result.ranges.items():
            yield {
                "model": model,
                "target": f"{name} range",
                "skill": ranges.skill,
                "coverage": ranges.coverage,
            }
            for band, (count, coverage) in ranges.coverage_by_size.items():
                yield {
                    "model": model,
                    "target": f"{name} range, {band} ({count})",
                    "coverage": coverage,
                }


def main(data_directory: Path, models: list[str]) -> None:
    results = []
    for name, (file, horizon, first_fold) in DATA_SETS.items():
        features = derive_features(data_directory / file, horizon)
        for model in models:
            results += [
                {"data": name} | row for row in measure(features, horizon, first_fold, model)
            ]
    table = pd.DataFrame(results).groupby(["data", "target", "model"], sort=False).mean()
    print(table.unstack().dropna(axis=1, how="all").round(3).to_string(na_rep=""))
    for targets in (OUTCOMES, [f"{name} range" for name in QUANTITIES]):
        means = table[table.index.isin(targets, "target")].groupby("model").mean()
        print(means.dropna(axis=1).round(4).to_string())


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or list(MODELS))
