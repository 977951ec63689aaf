"""The last fold of a large home's backtest, with training capped as usual and not capped at all.

python benchmarks/sampling.py HOME
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from pulse990.schemas.recipe import load_recipe
from pulse990.tasks.evaluate.backtest import evaluate_rows
from pulse990.tasks.features.task import derive_features
from pulse990.tasks.rebalance import folds
from pulse990.tasks.rebalance.build import build_folds
from pulse990.tasks.rebalance.plan import SplitPlan
from pulse990.tasks.runs.record import get_latest_published_run
from pulse990.tasks.storage.workspace import HELD_OUT, WorkspacePaths
from pulse990.tasks.train.build import build_fit


def run_backtest(
    panel: Path, features: Path, max_row_count: int, **changes: object
) -> pd.DataFrame:
    folds.MAX_TRAINING_ROWS = max_row_count
    recipe = load_recipe("default").model_copy(update=changes)
    with tempfile.TemporaryDirectory() as name:
        build_folds(features, 1, recipe, 0, directory := Path(name))
        plan = SplitPlan.load(directory)
        build_fit(panel, features, directory, plan.folds[-1], recipe, 0, True, directory)
        results = evaluate_rows(pd.read_parquet(directory / HELD_OUT), plan.split).outcomes
    return pd.DataFrame(
        {
            name: {"AUC": r.model.auc.value, "skill": r.model.brier_skill}
            for name, r in results.items()
        }
    )


def main(workspace: WorkspacePaths) -> None:
    output = get_latest_published_run(workspace).get_output(workspace, "panel")
    panel = output.directory
    features = derive_features.create_plan(workspace, output, 1, []).execute().directory
    capped = run_backtest(panel, features, folds.MAX_TRAINING_ROWS)
    uncapped = run_backtest(panel, features, sys.maxsize, most_steps=None, epochs=4)
    print("Capped, less four epochs on every row:")
    print((capped - uncapped).round(4).to_string())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(WorkspacePaths(Path(sys.argv[1])))
