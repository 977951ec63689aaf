"""Selects the candidates of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from pulse990.schemas.errors import InputError, suggest_closest
from pulse990.schemas.parameters import Method
from pulse990.schemas.recipe import Recipe, list_recipe_names, load_recipe
from pulse990.tasks.storage.workspace import WorkspacePaths

Sweep = Literal["epochs", "rebalancing", "inputs"]

REFERENCE = "default"
BASELINES = ("base-rate", "persistence", "tuckman-chang", "logistic", "tree", "forest", "lightgbm")


@dataclass(frozen=True)
class Candidate:
    name: str
    # None for a baseline.
    recipe: Recipe | None = None
    # The epoch counts at which to evaluate it, all from one fit. With none, its recipe's last.
    epochs: tuple[int, ...] = ()


def list_candidate_names(workspace: WorkspacePaths) -> list[str]:
    return [*list_recipe_names(workspace.recipes), *BASELINES]


def select_candidates(
    workspace: WorkspacePaths, names: Sequence[str], sweeps: Sequence[Sweep]
) -> list[Candidate]:
    """The reference is always included. Sweeps vary the first recipe named, or the reference."""
    available_names = list_candidate_names(workspace)
    for name in names:
        if name not in available_names:
            raise InputError(
                f"There is no model named {name!r}.{suggest_closest(name, available_names)} "
                f"The models are: {', '.join(available_names)}."
            )
    candidates = {
        name: Candidate(name, None if name in BASELINES else load_recipe(name, workspace.recipes))
        for name in (REFERENCE, *(names or available_names))
    }
    base_candidate = candidates[next((name for name in names if name not in BASELINES), REFERENCE)]
    variants = [
        variant
        for sweep in dict.fromkeys(sweeps)
        for variant in _create_variants(base_candidate, sweep)
    ]
    return [*candidates.values(), *variants]


def _create_variants(base_candidate: Candidate, sweep: Sweep) -> list[Candidate]:
    recipe = base_candidate.recipe
    assert recipe
    if sweep == "epochs":
        long_recipe = recipe.model_copy(update={"epochs": 100, "most_steps": None})
        return [Candidate(base_candidate.name, long_recipe, tuple(range(10, 101, 10)))]
    if sweep == "rebalancing":
        return [
            Candidate(
                f"{base_candidate.name}, {method}", recipe.model_copy(update={"rebalance": method})
            )
            for method in get_args(Method)
            if method != recipe.rebalance
        ]
    from pulse990.schemas.features import FEATURES
    from pulse990.schemas.inputs import get_feature

    topics = {name: get_feature(name).topic for name in recipe.inputs or FEATURES}
    return [
        Candidate(
            f"{base_candidate.name} without {topic}",
            recipe.model_copy(update={"inputs": remaining_inputs}),
        )
        for topic in dict.fromkeys(topics.values())
        if (remaining_inputs := [name for name in topics if topics[name] != topic])
    ]
