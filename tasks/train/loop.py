"""The training loop. An epoch is one call into TensorFlow, where `fit` makes one call per batch."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from pulse990.schemas.recipe import Recipe
from pulse990.tasks.execution.concurrent_calls import raise_if_cancelled
from pulse990.tasks.model.heads import OutputLayout
from pulse990.tasks.train.backend import keras, tf

_BFGS_ITERATIONS_PER_EPOCH = 10
# XLA takes a second or two to compile. Steps are counted once for each member.
_MIN_STEPS_TO_COMPILE = 6000


class Dataset(NamedTuple):
    """Training arrays, with one row per example. An unknown target has a weight of zero."""

    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    # The member that never trains on the row, or -1.
    holdout_member: np.ndarray
    # Added to the outputs; see source_effects.py.
    offsets: np.ndarray
    thresholds: np.ndarray

    def take(self, row_indices: np.ndarray) -> Dataset:
        return Dataset(*(array[row_indices] for array in self))

    def compute_losses(self, ops: Any, layout: OutputLayout, units: Any) -> Any:
        """Return weighted losses shaped (row, member, head), given the network's `units`."""
        outputs = layout.compute_outputs(ops, units, self.thresholds) + self.offsets[:, None, :]
        return self.weights[:, None, :] * layout.compute_losses(ops, outputs, self.targets)


type LossFunction = Callable[[Dataset], Any]


def train_epochs(
    network: keras.Model,
    recipe: Recipe,
    layout: OutputLayout,
    dataset: Dataset,
    row_indices: np.ndarray,
    noise_scales: np.ndarray,
    seed: int,
) -> Iterator[None]:
    """Train `network` in place on `row_indices`, which may repeat, and yield after each epoch.

    `noise_scales` has the standard deviation of the noise that minibatches get in each input.
    """
    compute_loss = partial(_compute_total_loss, network, recipe, layout)
    variables = network.trainable_variables
    if recipe.optimizer == "bfgs":
        return _run_bfgs(compute_loss, variables, recipe, dataset.take(row_indices))
    return _run_minibatches(
        compute_loss, variables, recipe, dataset, row_indices, noise_scales, seed
    )


def _compute_total_loss(
    network: keras.Model, recipe: Recipe, layout: OutputLayout, batch: Dataset
) -> Any:
    losses = batch.compute_losses(keras.ops, layout, network(batch.inputs, training=True))
    if recipe.members > 1:
        member_mask = tf.one_hot(batch.holdout_member, recipe.members, on_value=0.0, off_value=1.0)
        losses *= member_mask[:, :, None]
    # The line search of BFGS stops early on the rounding error of a float32 sum.
    return tf.reduce_sum(tf.cast(losses, tf.float64) if recipe.optimizer == "bfgs" else losses)


def build_optimizer(recipe: Recipe, step_count: int) -> keras.Optimizer:
    rate = recipe.learning_rate
    if recipe.cosine_decay:
        rate = keras.optimizers.schedules.CosineDecay(rate, step_count)
    if recipe.optimizer == "adamw":
        return keras.optimizers.AdamW(rate, weight_decay=recipe.weight_decay)
    optimizer_class = (
        keras.optimizers.SGD if recipe.optimizer == "sgd" else keras.optimizers.RMSprop
    )
    return optimizer_class(rate, momentum=recipe.momentum, weight_decay=recipe.weight_decay or None)


def _run_minibatches(
    compute_loss: LossFunction,
    variables: list[Any],
    recipe: Recipe,
    dataset: Dataset,
    row_indices: np.ndarray,
    noise_scales: np.ndarray,
    seed: int,
) -> Iterator[None]:
    step_count = math.ceil(len(row_indices) / recipe.batch_size)
    if recipe.most_steps:
        step_count = min(step_count, math.ceil(recipe.most_steps / recipe.epochs))
    batch_size = min(recipe.batch_size, len(row_indices) // step_count)
    optimizer = build_optimizer(recipe, step_count * recipe.epochs)
    optimizer.build(variables)
    is_long = step_count * recipe.epochs * recipe.members >= _MIN_STEPS_TO_COMPILE
    # XLA samples random numbers slowly, which matters unless many members share a dropout mask.
    has_cheap_dropout = recipe.members > 2 or not any(recipe.dropout)

    @tf.function(autograph=False, jit_compile=is_long and has_cheap_dropout)
    def run_epoch(batches: Dataset) -> None:
        def run_step(index: Any) -> Any:
            with tf.GradientTape() as tape:
                loss = compute_loss(batches.take(index)) / batch_size
            optimizer.apply(tape.gradient(loss, variables), variables)
            return [index + 1]

        tf.while_loop(lambda index: index < step_count, run_step, [0], parallel_iterations=1)

    generator, remaining = np.random.default_rng(seed), row_indices[:0]
    for _ in range(recipe.epochs):
        if len(remaining) < step_count * batch_size:
            remaining = generator.permutation(row_indices)
        selected, remaining = np.split(remaining, [step_count * batch_size])
        batches = dataset.take(selected.reshape(step_count, -1))
        if noise_scales.any():
            noise = generator.standard_normal(batches.inputs.shape, np.float32)
            batches = batches._replace(inputs=batches.inputs + noise_scales * noise)
        run_epoch(batches)
        yield


def _run_bfgs(
    compute_loss: LossFunction, variables: list[Any], recipe: Recipe, dataset: Dataset
) -> Iterator[None]:
    sizes = [math.prod(variable.shape) for variable in variables]
    tensors = Dataset(*map(tf.constant, dataset))

    @tf.function(autograph=False)
    def assign_and_evaluate(parameters: Any, batch: Dataset) -> tuple[Any, Any]:
        for variable, values in zip(variables, tf.split(parameters, sizes), strict=True):
            variable.assign(tf.reshape(values, variable.shape))
        with tf.GradientTape() as tape:
            loss = compute_loss(batch)
        return loss, tf.concat([tf.reshape(g, [-1]) for g in tape.gradient(loss, variables)], 0)

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        raise_if_cancelled()
        loss, gradient = assign_and_evaluate(parameters.astype(np.float32), tensors)
        penalty = recipe.weight_decay * parameters
        return float(loss) + penalty @ parameters, gradient.numpy() + 2 * penalty

    iterates = [np.concatenate([variable.numpy().ravel() for variable in variables]).astype(float)]
    options = {"maxiter": recipe.epochs * _BFGS_ITERATIONS_PER_EPOCH, "ftol": 0, "gtol": 0}
    minimize(
        compute_objective,
        iterates[0],
        jac=True,
        method="L-BFGS-B",
        callback=iterates.append,
        options=options,
    )
    for epoch in range(1, recipe.epochs + 1):
        compute_objective(iterates[min(epoch * _BFGS_ITERATIONS_PER_EPOCH, len(iterates) - 1)])
        yield
