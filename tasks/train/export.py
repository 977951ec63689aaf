"""Converts a Keras network to the graph that prediction runs."""

from pathlib import Path

from pulse990.schemas.errors import InputError
from pulse990.tasks.model.graph import Graph, Node

# Imported for its side effect: it registers the custom layers with Keras.
from pulse990.tasks.train import network as _  # noqa: F401
from pulse990.tasks.train.backend import keras

_CONFIG_KEYS = ("activation", "pieces", "places", "target_shape")


def export_graph(network: keras.Model) -> Graph:
    tensor_indices, nodes = {network.inputs[0].name: 0}, []
    for operation in network.operations[1:]:
        config = operation.get_config()
        nodes.append(
            Node(
                type(operation).__name__,
                [tensor_indices[tensor.name] for tensor in keras.tree.flatten(operation.input)],
                {key: config[key] for key in _CONFIG_KEYS if key in config},
                [weight.numpy() for weight in getattr(operation, "weights", [])],
            )
        )
        tensor_indices[operation.output.name] = len(nodes)
    return Graph(nodes)


def load_keras_network(path: Path) -> keras.Model:
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except ValueError, TypeError:
        raise InputError(
            f"Cannot load {path}: it contains code, or was saved by an incompatible Keras. "
            "`pulse990 run` trains a new model."
        ) from None
