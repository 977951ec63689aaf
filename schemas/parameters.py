"""The training parameters that the command line, the API and the Prefect UI share."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Method = Literal["none", "class-weights", "oversample", "undersample", "both"]

ModelName = Annotated[str, Field(title="Model", description="The recipe to train.")]
Horizon = Annotated[
    int,
    Field(title="Horizon", description="How many years ahead to forecast.", ge=0, le=10),
]
Rebalancing = Annotated[
    Literal["recipe", Method],
    Field(
        title="Rebalancing",
        description="How to rebalance the classes; by default the recipe's method.",
    ),
]
Seed = Annotated[
    int,
    Field(title="Seed", description="The random seed, for repeatable results.", ge=0, lt=2**31),
]


class Training(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: ModelName = "default"
    horizon: Horizon = 1
    rebalance: Rebalancing = "recipe"
    seed: Seed = 0
