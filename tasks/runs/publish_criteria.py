"""The criteria that a run's backtest must meet to replace the published results."""

from pathlib import Path

from pulse990.tasks.evaluate.results import Evaluation
from pulse990.tasks.runs.record import get_latest_published_run
from pulse990.tasks.storage.workspace import WorkspacePaths


def check_publish_criteria(workspace: WorkspacePaths, evaluation_directory: Path) -> str | None:
    """Return the reason to reject the run, or None."""
    evaluation, last_run = (
        Evaluation.load(evaluation_directory),
        get_latest_published_run(workspace),
    )
    # A first run with insufficient data replaces nothing, and its report carries a warning.
    is_first = (
        not last_run
        or last_run.get_output_directory(workspace, "evaluations") == evaluation_directory
    )
    if not evaluation.worse_than_persistence or (is_first and evaluation.has_insufficient_data):
        return None
    name, result = next(iter(evaluation.worse_than_persistence.items()))
    gain = result.brier_gain_over_persistence
    return (
        f"Not published: the Brier score for {name}, {result.model.brier:.4f}, is worse than "
        f"persistence's {result.persistence.brier:.4f}, by {-gain.high:.4f} to {-gain.low:.4f} "
        "(paired 95% interval). The last published results stay."
    )
