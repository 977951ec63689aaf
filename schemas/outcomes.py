"""What is forecast: each outcome compares an organization's target year with its base year."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

# A fall to under this share of the base year's value counts as a drawdown or a drop.
RETENTION_THRESHOLD = 0.75

# Takes the panel rows of the base year and of the target year, and returns a boolean Series.
LabelFunction = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Outcome:
    name: str
    label: str
    description: str
    compute_label: LabelFunction
    # Where it is defined, from the base year alone; everywhere if None.
    is_defined: Callable[[Any], Any] | None = None

    @property
    def measured_label(self) -> str:
        """The label in tables of metrics, where distress counts solvent organizations only."""
        return f"{self.label}, if solvent" if self.name == "distressed" else self.label


def _is_insolvent(_: Any, target_year: Any) -> Any:
    return target_year.gap < 0


def _is_drawdown(base_year: Any, target_year: Any) -> Any:
    return target_year.gap < RETENTION_THRESHOLD * base_year.gap


OUTCOMES = {
    outcome.name: outcome
    for outcome in (
        Outcome(
            "deficit",
            "Deficit",
            "Expenses exceed revenue.",
            lambda _, target_year: target_year.difference < 0,
        ),
        Outcome(
            "insolvent",
            "Insolvency",
            "Liabilities exceed assets.",
            _is_insolvent,
        ),
        Outcome(
            "drawdown",
            "Drawdown",
            "Assets less liabilities fall by more than a quarter. Defined while they are positive.",
            _is_drawdown,
            is_defined=lambda base_year: base_year.gap > 0,
        ),
        Outcome(
            "revenue_drop",
            "Revenue drop",
            "Revenue falls by more than a quarter. Defined while it is positive.",
            lambda base_year, target_year: (
                target_year.annual_revenue < RETENTION_THRESHOLD * base_year.annual_revenue
            ),
            is_defined=lambda base_year: base_year.annual_revenue > 0,
        ),
        Outcome(
            "distressed",
            "Distress",
            "Insolvent, or in drawdown.",
            lambda base_year, target_year: (
                _is_insolvent(base_year, target_year)
                | ((base_year.gap > 0) & _is_drawdown(base_year, target_year))
            ),
        ),
    )
}

# `distressed`, else `watch` if in deficit, else `healthy`.
OUTLOOKS = ("healthy", "watch", "distressed")

# The least `p_distressed` of each risk level, for a solvent organization.
RISK_THRESHOLDS = {"high": 0.2, "elevated": 0.1, "low": 0.0}
RISK_LEVELS = ("insolvent", *RISK_THRESHOLDS)

# Unlike the outcomes above, it is observed where the later filing is absent.
STOPPED_FILING = "stopped_filing"

# A run forecasts these multiples of its horizon, where the lake can backtest them.
HORIZON_MULTIPLES = (1, 2, 3)


def get_label_column(name: str, multiple: int) -> str:
    return name if multiple == 1 else f"{name}_x{multiple}"


Outputs = Literal["all", "deficit", "deficit-softmax", "outlook", "chain"]
