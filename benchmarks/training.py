"""Each recipe's training loop beside plain `model.fit`: same network, batch size and steps.

    python benchmarks/training.py [RECIPE]...

Both get 400,000 simulated rows and five epochs, and are charged their tracing and compiling.
`skip-layer` is left out: it trains by BFGS, which `fit` does not have.
"""

import sys
import time

import numpy as np
import pandas as pd

from pulse990.schemas.inputs import get_input_names
from pulse990.schemas.recipe import list_recipe_names, load_recipe
from pulse990.tasks.model.heads import OUTPUT_LAYOUTS
from pulse990.tasks.model.preprocessing import Preprocessor
from pulse990.tasks.train.backend import keras
from pulse990.tasks.train.loop import Dataset, build_optimizer, train_epochs
from pulse990.tasks.train.network import build_network

ROWS, EPOCHS = 400_000, 5


def compare_loops(name: str) -> None:
    recipe = load_recipe(name).model_copy(update={"epochs": EPOCHS, "most_steps": None})
    random, names = np.random.default_rng(0), get_input_names(recipe)
    rows = pd.DataFrame(random.normal(size=(ROWS, len(names))).round(1), columns=names)
    preprocessor = Preprocessor.fit(rows, recipe)
    inputs = preprocessor.project(preprocessor.transform(rows))
    layout = OUTPUT_LAYOUTS[recipe.outputs]
    heads = len(layout.heads)
    custom_loop_network, fit_network = (
        build_network(recipe, preprocessor, layout, np.zeros(heads), 0) for _ in range(2)
    )
    targets = random.integers(2, size=(ROWS, heads)).astype(np.float32)

    started = time.perf_counter()
    dataset = Dataset(
        inputs, targets, np.ones_like(targets), np.full(ROWS, -1), 0 * targets, targets[:, :0]
    )
    list(
        train_epochs(custom_loop_network, recipe, layout, dataset, np.arange(ROWS), np.zeros(0), 0)
    )
    custom_loop_seconds = time.perf_counter() - started

    def compute_loss(actual, outputs):
        return layout.compute_losses(keras.ops, layout.link(keras.ops, outputs), actual)

    started = time.perf_counter()
    fit_network.compile(build_optimizer(recipe, EPOCHS * ROWS // recipe.batch_size), compute_loss)
    fit_network.fit(inputs, targets, recipe.batch_size, EPOCHS, verbose=0)
    seconds = time.perf_counter() - started
    print(
        f"{name:15} {custom_loop_seconds:6.1f} s, fit {seconds:6.1f} s: "
        f"{seconds / custom_loop_seconds:.1f}x"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or list_recipe_names():
        if load_recipe(name).optimizer != "bfgs":
            compare_loops(name)
