import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pulse990.flows.compare import compare
from pulse990.tasks.compare.candidates import BASELINES, select_candidates
from pulse990.tasks.compare.leaderboard import bootstrap_metrics
from pulse990.tasks.runs.record import load_published_run_ids
from tests.support import write_file, write_simulated_filings


@pytest.mark.slow
def test_all_candidates_are_evaluated_on_the_same_rows(workspace, tmp_path, prefect_server):
    write_simulated_filings(tmp_path / "filings", 620, range(2017, 2020))
    write_file(workspace.recipes / "mine.yaml", "extends: mohawk\nepochs: 1\nlayers: [4]")
    run = compare("us", [str(tmp_path / "filings")], ["mine", *BASELINES], ["epochs"])
    table = pd.read_csv(run.get_output_directory(workspace, "leaderboards") / "leaderboard.csv")
    deficit = table[table.outcome == "deficit"].set_index("model")
    sweep = [f"mine, {epochs} epochs" for epochs in range(10, 101, 10)]
    assert set(deficit.index) == {"default", "mine", *BASELINES, *sweep}
    assert deficit.rows.nunique() == 1 and deficit.seconds[sweep].is_monotonic_increasing
    gains = deficit.auc - deficit.auc["default"]
    assert deficit.auc_over_default.to_numpy() == pytest.approx(gains.to_numpy())
    assert deficit.brier_skill["base-rate"] == 0 and deficit.auc_over_default_high["base-rate"] < 0
    assert "mine" not in set(table.model[table.outcome == "drawdown"])
    assert not load_published_run_ids(workspace)


def test_sweeps_vary_one_thing(workspace):
    candidates = select_candidates(workspace, ["tanh"], ["rebalancing", "inputs"])
    recipes = {item.name: item.recipe for item in candidates}
    assert recipes["tanh, none"].rebalance == "none" and "tanh, class-weights" not in recipes
    assert {"leverage", "margin"} & set(recipes["tanh without debt"].inputs) == {"margin"}


def test_resampling_draws_whole_organizations():
    random = np.random.default_rng(0)
    probability = random.random(300).round(1)
    rows = (
        random.random(300) < probability,
        probability,
        np.full(300, 0.5),
        np.arange(300),
        np.zeros(300),
    )
    samples = bootstrap_metrics(*rows)
    assert samples[0, 0] == pytest.approx(roc_auc_score(*rows[:2]))
    assert bootstrap_metrics(*(np.tile(item, 3) for item in rows)) == pytest.approx(samples)
