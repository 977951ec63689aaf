from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from pulse990.schemas.errors import InputError
from pulse990.schemas.inputs import get_input_names
from pulse990.schemas.recipe import list_recipe_names, load_recipe
from pulse990.tasks.model.model import Model
from pulse990.tasks.model.preprocessing import Preprocessor
from pulse990.tasks.rebalance.diagnostics import ResamplingDiagnostics
from pulse990.tasks.rebalance.methods import compute_class_costs, rebalance_rows
from pulse990.tasks.storage.workspace import WorkspacePaths
from pulse990.tasks.train import fitting
from pulse990.tasks.train.export import export_graph, load_keras_network
from pulse990.tasks.train.training_data import split_training_rows
from tests.support import (
    compute_reasons,
    derive_all_features,
    ingest_paths,
    write_file,
    write_simulated_filings,
)

ORIGIN = {"form": "990", "source": "table", "reconstructed": False}
INPUT_NAMES = ["revenue", "expenses", "assets", "liabilities", "gap"]


def fit_model(rows, recipe, seed=0):
    return fitting.NetworkEstimator(recipe, seed).fit(rows).model_


def load_modified_recipe(name, **changes):
    return load_recipe(name).model_copy(update=changes)


def build_labeled_rows(inputs, label):
    return pd.DataFrame(inputs, columns=INPUT_NAMES).assign(
        deficit=label.astype(float),
        distressed=0.0,
        ein=[str(n) for n in range(len(label))],
        **ORIGIN,
    )


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    workspace = WorkspacePaths(tmp_path_factory.mktemp("recipes"))
    ingest_paths(workspace, *write_simulated_filings(workspace.root / "filings", 1200))
    extra = [name for item in list_recipe_names() for name in get_input_names(load_recipe(item))]
    rows = derive_all_features(workspace, extra=extra).query("deficit.notna()")
    return rows[rows.year < 2018], rows[rows.year == 2018]


def assert_graph_matches_keras(estimator, rows, directory):
    estimator.network_.save(directory / "network.keras")
    network = load_keras_network(directory / "network.keras")
    keras_model = Model(
        estimator.model_.metadata,
        SimpleNamespace(predict=lambda x, reduce: reduce(network(x).numpy(), slice(None))),
    )
    exported_model = Model(estimator.model_.metadata, export_graph(network))
    for model in (estimator.model_, exported_model):
        difference = model.predict_proba(rows) - keras_model.predict_proba(rows)
        assert difference.abs().max(axis=None) < 1e-5


@pytest.mark.parametrize("activation", ["gelu", "elu"])
def test_graph_matches_keras_for_options_that_no_recipe_combines(rows, tmp_path, activation):
    recipe = load_modified_recipe(
        "chain", epochs=1, members=2, keep_best_epoch=False, skip=True, activation=activation
    )
    assert_graph_matches_keras(fitting.NetworkEstimator(recipe).fit(rows[0]), rows[1], tmp_path)


@pytest.mark.parametrize("name", list_recipe_names())
def test_every_recipe_trains_is_calibrated_and_loads_again(rows, tmp_path, name):
    training, testing = rows
    estimator = fitting.NetworkEstimator(load_modified_recipe(name, epochs=4)).fit(training)
    model = estimator.model_
    assert_graph_matches_keras(estimator, testing, tmp_path)
    probabilities = model.predict_proba(testing)
    assert probabilities.p_deficit.mean() == pytest.approx(testing.deficit.mean(), abs=0.06)
    if not name.startswith("mohawk"):
        assert roc_auc_score(testing.deficit, probabilities.p_deficit) > 0.55
    outcome_counts = {"deficit": 1, "deficit-softmax": 1, "outlook": 3, "chain": 3, "all": 6}
    assert probabilities.notna().any().sum() == outcome_counts[model.metadata.recipe.outputs]
    model.save(tmp_path)
    pd.testing.assert_frame_equal(Model.load(tmp_path).predict_proba(testing), probabilities)


def test_the_studys_98_percent_came_from_uniform_random_numbers():
    inputs = np.random.default_rng(0).random((1725, 5))
    rows = build_labeled_rows(inputs, inputs.sum(axis=1) > 1.5)
    training, testing = rows[:1380], rows[1380:]
    model = fit_model(training, load_modified_recipe("mohawk", inputs=INPUT_NAMES))
    assert sum(array.size for node in model.graph.nodes for array in node.weights) == 4674
    accuracy = np.mean((model.predict_proba(testing).p_deficit > 0.5) == testing.deficit)
    assert accuracy > max(0.93, testing.deficit.mean())


def test_skip_layer_without_hidden_units_is_logistic_regression():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(3000, 5)) @ random.normal(size=(5, 5))
    rows = build_labeled_rows(
        inputs, inputs @ [0.5, -0.3, 0.2, 0, 0.1] + random.logistic(size=3000) > 0.4
    )
    recipe = load_modified_recipe("skip-layer", inputs=INPUT_NAMES, layers=[], weight_decay=0)
    model = fit_model(rows, recipe)
    training_rows = rows.iloc[split_training_rows(rows.ein, recipe, 0).train_indices]
    expected = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    expected.fit(
        model.metadata.preprocessor.transform(training_rows).astype(float), training_rows.deficit
    )
    weights, bias = model.graph.nodes[0].weights
    assert [*weights.ravel(), *bias] == pytest.approx(
        [*expected.coef_[0], *expected.intercept_], abs=0.001
    )


def test_three_way_codes_its_inputs_and_sizes_its_layer():
    rows = pd.DataFrame({"sector": [1.0, 4, 9] * 4, "is_charity": [0.0, 1] * 6})
    recipe = load_modified_recipe("three-way", inputs=list(rows), epochs=1)
    coded = Preprocessor.fit(rows, recipe).transform(rows)[:3]
    assert coded.tolist() == [[1, 0, -1], [0, 1, 1], [-1, -1, -1]]
    rows = pd.concat([rows] * 10).assign(
        **ORIGIN,
        ein=[str(n) for n in range(120)],
        deficit=1.0,
        distressed=0.0,
        deficit_unless_distressed=1.0,
    )
    assert fit_model(rows, recipe).graph.nodes[0].weights[0].shape == (3, 2 + 3)


def test_each_class_costs_the_others_share():
    assert compute_class_costs(np.array([0.2, 0.8])) == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize(
    ("method", "total"),
    [("class-weights", 1000), ("oversample", 1600), ("undersample", 400), ("both", 1000)],
)
def test_each_method_evens_the_classes(method, total):
    classes = pd.Categorical(["rare"] * 200 + ["usual"] * 800)
    resampling = rebalance_rows(classes, method, 0)
    sample_weights = resampling.repeat_counts * resampling.sample_weights
    assert [sample_weights[:200].sum(), sample_weights[200:].sum()] == pytest.approx(
        [total / 2] * 2
    )


def test_a_spread_that_moved_within_a_class_is_flagged():
    classes = pd.Categorical(["a"] * 100 + ["b"] * 100)
    inputs = pd.DataFrame({"moved": np.tile(np.arange(100.0), 2), "same": [0.0, 1] * 100})
    effects = ResamplingDiagnostics.measure(inputs, classes, np.r_[np.ones(150), np.zeros(50)])
    assert effects.shares["b"] == pytest.approx((1 / 2, 1 / 3))
    assert [item.spread_moved_in for item in effects.features] == [["b"], []]


@pytest.mark.parametrize("cause", ["leverage", "months_of_cash"])
def test_reasons_follow_what_the_model_learnt(rows, cause):
    # Shuffled, so that no other figure can stand in for the cause.
    training, testing = (
        r.assign(**{cause: r[cause].sample(frac=1, random_state=0).to_numpy()}) for r in rows
    )
    sign = 1 if cause == "leverage" else -1
    is_high = 1.0 * (sign * training[cause] > (sign * training[cause]).quantile(0.8))
    model = fit_model(
        training.assign(drawdown=is_high.where(training.drawdown_defined)), load_recipe("default")
    )
    is_adverse = testing.leverage.between(0.6, 1) if sign > 0 else testing.months_of_cash < 2
    riskiest = testing[
        testing.drawdown_defined
        & is_adverse
        & (testing.months_of_reserves > 2)
        & (testing.balance > 0)
    ]
    first = compute_reasons(model, testing, riskiest).str.partition(";")[0]
    wording = {"leverage": "liabilities are", "months_of_cash": "spendable cash covers"}[cause]
    assert first.str.startswith(wording).mean() > 0.8


def test_a_users_recipe_extends_another(workspace):
    write_file(workspace.recipes / "mine.yaml", "extends: mohawk\nscaling: signed-log\nlayers: [8]")
    recipe = load_recipe("mine", workspace.recipes)
    assert (recipe.scaling, recipe.layers, recipe.optimizer) == ("signed-log", [8], "rmsprop")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("layres: [8]", "Did you mean layers"),
        ("inputs: [leverag]", "Did you mean leverage"),
        ("inputs: [deficit]", "no input 'deficit'"),
        ("extends: mine", "extends itself"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(workspace, content, message):
    write_file(workspace.recipes / "mine.yaml", content)
    with pytest.raises(InputError, match=rf"mine\.yaml.*{message}"):
        load_recipe("mine", workspace.recipes)
