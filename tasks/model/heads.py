"""What a network predicts: its heads, and how a recipe's `outputs` arranges them.

Functions that take `ops` run on both `numpy` and `keras.ops`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, Literal

import numpy as np
import pandas as pd

from pulse990.schemas.outcomes import (
    HORIZON_MULTIPLES,
    OUTCOMES,
    STOPPED_FILING,
    Outputs,
    get_label_column,
)
from pulse990.schemas.quantities import QUANTILE_LEVELS, QUANTITIES, Quantity
from pulse990.schemas.recipe import Recipe
from pulse990.tasks.features.labels import AUXILIARY_LABELS
from pulse990.tasks.model.graph import compute_softplus
from pulse990.tasks.model.range_prior import RangePrior, compute_thresholds


def compute_cross_entropy(ops: Any, logits: Any, targets: Any) -> Any:
    return getattr(ops, "softplus", compute_softplus)(logits) - targets * logits


def compute_squared_error(ops: Any, outputs: Any, targets: Any) -> Any:
    return ops.square(outputs - targets)


def compute_pinball_loss(ops: Any, quantiles: Any, targets: Any, level: Any) -> Any:
    return ops.maximum(level * (targets - quantiles), (level - 1) * (targets - quantiles))


@dataclass(frozen=True)
class Head:
    """One output. Those named after an outcome or a quantity are backtested with its metrics."""

    # The label's column, or for a range that of the amount followed by the quantile.
    name: str
    # From rows of the features table to the target; null where it is undefined or unobserved.
    get_target: Callable[[pd.DataFrame], pd.Series | np.ndarray]
    loss: Literal["cross-entropy", "squared-error", "pinball"] = "cross-entropy"
    # Multiplies the loss. None is the recipe's `side_weight`.
    weight: float | None = 1
    # The multiple of the run's horizon.
    multiple: int = 1
    # For the pinball loss.
    level: float = 0.5

    @property
    def is_binary(self) -> bool:
        """A binary head is calibrated by `Calibration`, and a range's by `RangeCalibration`."""
        return self.loss == "cross-entropy"


def _get_unhealthy(rows: pd.DataFrame) -> pd.Series:
    return rows[["deficit", "distressed"]].max(axis=1)


def _get_horizon_weight(multiple: int) -> float:
    """Longer horizons weigh less, so that they do not crowd out the first in the hidden layers."""
    return 1 if multiple == 1 else 0.3


def _declare_binary_head(name: str, multiple: int = 1) -> Head:
    def get_target(rows: pd.DataFrame) -> pd.Series:
        if name != "deficit_unless_distressed":
            return rows[get_label_column(name, multiple)]
        deficit, distressed = (
            rows[get_label_column(n, multiple)] for n in ("deficit", "distressed")
        )
        return deficit.where(distressed == 0)

    weight = _get_horizon_weight(multiple)
    return Head(get_label_column(name, multiple), get_target, weight=weight, multiple=multiple)


def _declare_range_heads(quantity: Quantity, multiple: int) -> list[Head]:
    column = get_label_column(f"later_{quantity.name}", multiple)
    weight = 2 * _get_horizon_weight(multiple)

    def get_target(rows: pd.DataFrame) -> np.ndarray:
        return quantity.to_change(rows, rows[column].to_numpy(float))

    return [
        Head(f"{column}_{suffix}", get_target, "pinball", weight, multiple, level)
        for suffix, level in QUANTILE_LEVELS.items()
    ]


_OUTCOME_HEAD_NAMES = (
    "deficit",
    "insolvent",
    "drawdown",
    "revenue_drop",
    "deficit_unless_distressed",
)
# The amounts behind the outcomes carry more information than their binary labels.
_AUXILIARY_HEADS = tuple(
    Head(name, itemgetter(name), "squared-error", None) for name in AUXILIARY_LABELS
)


def _declare_optional_heads() -> dict[str, list[Head]]:
    """Return the heads that `outputs: all` adds for each label column that the lake supports."""
    heads = {}
    for multiple in HORIZON_MULTIPLES:
        if multiple > 1:
            outcome_heads = [_declare_binary_head(name, multiple) for name in _OUTCOME_HEAD_NAMES]
            heads[get_label_column("deficit", multiple)] = outcome_heads
        stopped_head = _declare_binary_head(STOPPED_FILING, multiple)
        heads[stopped_head.name] = [stopped_head]
        for name, quantity in QUANTITIES.items():
            heads[get_label_column(f"later_{name}", multiple)] = _declare_range_heads(
                quantity, multiple
            )
    return heads


OPTIONAL_HEADS = _declare_optional_heads()


@dataclass(frozen=True)
class OutputLayout:
    heads: tuple[Head, ...]
    # From the last layer's units to one output for each head.
    link: Callable[[Any, Any], Any] = lambda _, units: units
    # From each head's initial output to the last layer's initial bias.
    inverse_link: Callable[[np.ndarray], Any] = lambda outputs: outputs
    # Whether each head has hidden layers of its own.
    has_separate_towers: bool = False
    range_prior: RangePrior | None = None

    def get_thresholds(self, rows: pd.DataFrame) -> np.ndarray:
        return (
            compute_thresholds(rows) if self.range_prior else np.empty((len(rows), 0), np.float32)
        )

    def compute_outputs(self, ops: Any, units: Any, thresholds: Any) -> Any:
        """Return (row, member, head) outputs. `thresholds` is `get_thresholds` of the same rows."""
        outputs = self.link(ops, units)
        return self.range_prior.apply(ops, outputs, thresholds) if self.range_prior else outputs

    def get_targets(self, rows: pd.DataFrame) -> np.ndarray:
        # The heads of one range share their function.
        functions = dict.fromkeys(head.get_target for head in self.heads)
        targets = {function: np.asarray(function(rows), np.float32) for function in functions}
        return np.column_stack([targets[head.get_target] for head in self.heads])

    @property
    def is_binary(self) -> np.ndarray:
        return np.array([head.is_binary for head in self.heads])

    def compute_losses(self, ops: Any, outputs: Any, targets: Any) -> Any:
        """Return each head's loss. `outputs` is (row, member, head), and `targets` (row, head)."""
        levels = np.array([head.level for head in self.heads], np.float32)
        functions: dict[str, Callable[..., Any]] = {
            "cross-entropy": compute_cross_entropy,
            "squared-error": compute_squared_error,
            "pinball": partial(compute_pinball_loss, level=levels),
        }
        first, *others = dict.fromkeys(head.loss for head in self.heads)
        losses = functions[first](ops, outputs, targets[:, None, :])
        for loss in others:
            head_mask = np.array([head.loss == loss for head in self.heads])
            losses = ops.where(
                head_mask, functions[loss](ops, outputs, targets[:, None, :]), losses
            )
        return losses


def _link_three_classes(ops: Any, units: Any) -> Any:
    """Return two log odds whose cross-entropies add up to that of the three-class softmax."""
    healthy, watch, distressed = (units[..., index : index + 1] for index in range(3))
    return ops.concatenate([distressed - ops.logaddexp(healthy, watch), watch - healthy], -1)


OUTPUT_LAYOUTS: dict[Outputs, OutputLayout] = {
    "all": OutputLayout((*map(_declare_binary_head, _OUTCOME_HEAD_NAMES), *_AUXILIARY_HEADS)),
    "deficit": OutputLayout((_declare_binary_head("deficit"),)),
    "deficit-softmax": OutputLayout(
        (_declare_binary_head("deficit"),),
        lambda _, units: units[..., 1:] - units[..., :1],
        lambda logits: [0, logits[0]],
    ),
    "outlook": OutputLayout(
        (_declare_binary_head("distressed"), _declare_binary_head("deficit_unless_distressed")),
        _link_three_classes,
        lambda logits: [0, logits[1], logits[0] + np.logaddexp(0, logits[1])],
    ),
    "chain": OutputLayout(
        (
            Head("unhealthy", _get_unhealthy),
            Head(
                "distressed_if_unhealthy",
                lambda rows: rows.distressed.where(_get_unhealthy(rows) == 1),
            ),
        ),
        has_separate_towers=True,
    ),
}


def get_layout(recipe: Recipe, optional_labels: Sequence[str] = ()) -> OutputLayout:
    layout = OUTPUT_LAYOUTS[recipe.outputs]
    heads = (*layout.heads, *(head for label in optional_labels for head in OPTIONAL_HEADS[label]))
    range_prior = RangePrior.create([head.name for head in heads]) if recipe.range_prior else None
    return replace(layout, heads=heads, range_prior=range_prior)


def compute_outcome_probabilities(
    head_probabilities: pd.DataFrame, rows: pd.DataFrame, deficit_if_distressed: float
) -> pd.DataFrame:
    """Return the probability of each outcome and of `watch`; null if undefined or not forecast."""
    p = head_probabilities.copy()
    for name, outcome in OUTCOMES.items():
        if outcome.is_defined and name in p:
            p[name] = p[name].where(rows[f"{name}_defined"])
    if "drawdown" in p:
        # From a positive gap, insolvency is one kind of drawdown; otherwise it is all of distress.
        p["insolvent"] = np.fmin(p.insolvent, p.drawdown)
        p["distressed"] = p.drawdown.fillna(p.insolvent)
    if "unhealthy" in p:
        p["distressed"] = p.unhealthy * p.distressed_if_unhealthy
        p["watch"] = p.unhealthy - p.distressed
    elif "distressed" in p:
        p["watch"] = (1 - p.distressed) * p.deficit_unless_distressed
    if "deficit" not in p:
        p["deficit"] = p.watch + deficit_if_distressed * p.distressed
    return p.reindex(columns=[*OUTCOMES, "watch", STOPPED_FILING]).add_prefix("p_")
