"""Writes all that depends on the backtest alone, which every report of the model reuses."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pulse990.tasks.evaluate.backtest import evaluate_rows
from pulse990.tasks.evaluate.breakdowns import Breakdowns
from pulse990.tasks.evaluate.predictions import (
    copy_held_out,
    number_organizations,
    read_held_out,
)
from pulse990.tasks.evaluate.tables import write_backtest_tables
from pulse990.tasks.execution.parallel import limit_blas_threads
from pulse990.tasks.rebalance.plan import SplitPlan
from pulse990.tasks.storage.outputs import write_text
from pulse990.tasks.storage.workspace import EVALUATION


@limit_blas_threads()
def build_evaluation(
    folds_directory: Path, fit_directories: list[Path], output_directory: Path
) -> None:
    copy_held_out(fit_directories, output_directory)
    predictions = number_organizations(read_held_out(output_directory))
    horizons = sorted(predictions.horizon.unique())
    with ThreadPoolExecutor(1) as executor:
        tables = executor.submit(write_backtest_tables, predictions, horizons, output_directory)
        breakdowns = executor.submit(Breakdowns.compute, predictions)
        evaluation = evaluate_rows(predictions, SplitPlan.load(folds_directory).split)
    tables.result()
    breakdowns.result().save(output_directory)
    write_text(output_directory / EVALUATION, evaluation.model_dump_json())
