"""A trained network's forward pass in NumPy, so that prediction does not import TensorFlow."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from pulse990.tasks.execution.parallel import limit_blas_threads, map_in_threads

# Small enough for the activations to stay in the CPU cache.
_BATCH_SIZE = 512


@dataclass(frozen=True)
class Node:
    """One Keras operation, with its configuration under Keras's own keys."""

    operation: str
    # Index 0 is the network's input, and index n is the output of node n - 1.
    input_indices: list[int]
    config: dict[str, Any]
    weights: list[np.ndarray]


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]

    def predict(
        self,
        inputs: np.ndarray,
        reduce: Callable[[np.ndarray, slice], np.ndarray] = lambda units, _: units,
    ) -> np.ndarray:
        """Return the units shaped (row, member, unit). `reduce` gets each batch and its rows."""

        def predict_batch(start: int) -> np.ndarray:
            rows = slice(start, start + _BATCH_SIZE)
            return reduce(self._run(inputs[rows]), rows)

        with limit_blas_threads():
            starts = range(0, max(len(inputs), 1), _BATCH_SIZE)
            return np.concatenate(list(map_in_threads(predict_batch, starts)))

    def _run(self, batch: np.ndarray) -> np.ndarray:
        values = [batch]
        for node in self.nodes:
            arguments = (values[index] for index in node.input_indices)
            values.append(_OPERATIONS[node.operation](node, *arguments))
        return values[-1]

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            f"{node_index}.{index}": array
            for node_index, node in enumerate(self.nodes)
            for index, array in enumerate(node.weights)
        }
        nodes = [vars(node) | {"weights": len(node.weights)} for node in self.nodes]
        np.savez(path, nodes=json.dumps(nodes), **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            nodes = json.loads(arrays["nodes"].item())
            for node_index, node in enumerate(nodes):
                node["weights"] = [arrays[f"{node_index}.{i}"] for i in range(node["weights"])]
        return cls([Node(**node) for node in nodes])


def compute_sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)


def compute_softplus(values: np.ndarray) -> np.ndarray:
    """Return `np.logaddexp(0, values)`, in a third of its time."""
    return np.maximum(values, 0) + np.log(1 + np.exp(-np.abs(values)))


def _apply_silu(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        divisor = np.exp(-values)
    divisor += 1
    return np.divide(values, divisor, out=divisor)


def _apply_gelu(values: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return values * ndtr(values)


_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda values: values,
    "relu": lambda values: np.maximum(values, 0),
    "silu": _apply_silu,
    "gelu": _apply_gelu,
    "elu": lambda values: np.maximum(values, 0) + np.expm1(np.minimum(values, 0)),
    "tanh": np.tanh,
    "sigmoid": compute_sigmoid,
}


def _apply_dense(node: Node, inputs: np.ndarray) -> np.ndarray:
    kernel, *bias = node.weights
    if inputs.ndim == 3:
        outputs = (inputs.swapaxes(0, 1) @ kernel).swapaxes(0, 1)
    else:
        outputs = np.tensordot(inputs, kernel, 1)
    if bias:
        outputs += bias[0]
    return _ACTIVATIONS[node.config["activation"]](outputs)


def _apply_gru(node: Node, inputs: np.ndarray) -> np.ndarray:
    kernel, recurrent_kernel, (input_bias, recurrent_bias) = node.weights
    state = np.zeros((len(inputs), len(recurrent_kernel)), np.float32)
    for step in inputs.swapaxes(0, 1):
        from_input = np.split(step @ kernel + input_bias, 3, axis=1)
        from_state = np.split(state @ recurrent_kernel + recurrent_bias, 3, axis=1)
        update, reset = (compute_sigmoid(from_input[gate] + from_state[gate]) for gate in (0, 1))
        state = update * state + (1 - update) * np.tanh(from_input[2] + reset * from_state[2])
    return state


@lru_cache
def get_piece_centers(piece_counts: tuple[int, ...]) -> np.ndarray:
    return np.concatenate([np.arange(count, dtype=np.float32) for count in piece_counts]) + 0.5


def _encode_pieces(node: Node, positions: np.ndarray) -> np.ndarray:
    encoded = np.repeat(positions, node.config["pieces"], axis=1)
    encoded -= get_piece_centers(tuple(node.config["pieces"]))
    return encoded.clip(-0.5, 0.5, out=encoded)


_OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    "PiecewiseLinearEncoding": _encode_pieces,
    "GatherTimeSteps": lambda node, x: np.pad(x, [(0, 0), (0, 1)])[:, node.config["places"]],
    "GRU": _apply_gru,
    "Dense": _apply_dense,
    "EinsumDense": _apply_dense,
    "Dropout": lambda _, x: x,
    "Reshape": lambda node, x: x.reshape(len(x), *node.config["target_shape"]),
    "Concatenate": lambda _, *parts: np.concatenate(parts, axis=-1),
    "Add": lambda _, first, second: first + second,
}
