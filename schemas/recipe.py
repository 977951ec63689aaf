"""A model is a recipe: data for the one Keras builder."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from pulse990.schemas.errors import InputError, suggest_closest
from pulse990.schemas.outcomes import Outputs
from pulse990.schemas.parameters import Method, Training
from pulse990.schemas.yaml_files import OneOrMore, read_yaml, validate_model

_BUILT_IN = Path(__file__).with_name("recipes")

_Share = Annotated[float, Field(ge=0, lt=1)]
ScalingMethod = Literal["min-max", "z", "signed-log", "piecewise-linear"]


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    description: str = Field(default="", description="One sentence for the report.")
    inputs: OneOrMore[str] = Field(
        default=[], description="Features by name; with none, the usual set."
    )
    years: int = Field(
        default=1, ge=1, le=6, description="How many filed years of each input are seen."
    )
    scaling: ScalingMethod = Field(default="z", description="How numbers are scaled.")
    pieces: PositiveInt = Field(
        default=12, description="Linear pieces that each input is cut into."
    )
    clip: float = Field(default=0.005, ge=0, lt=0.5, description="The share cut off each tail.")
    coding: Literal["one-hot", "effects"] = Field(
        default="one-hot", description="Of categories. With `effects`, flags are -1 and +1."
    )
    pca: _Share = Field(
        default=0, description="If set, keep components with this share of the variance."
    )
    recurrent: int = Field(
        default=0, ge=0, description="Units of a GRU that reads the years in order."
    )
    layers: OneOrMore[PositiveInt] | Literal["two-thirds"] = Field(
        default=[], description="Hidden units; `two-thirds` is 2/3 of the inputs, plus the outputs."
    )
    activation: Literal["relu", "silu", "gelu", "elu", "tanh", "sigmoid"] = Field(
        default="relu", description="Of the hidden layers."
    )
    dropout: OneOrMore[_Share] = Field(default=[0], description="One rate, or one for each layer.")
    skip: bool = Field(
        default=False, description="Add direct weights from the inputs to the outputs."
    )
    members: PositiveInt = Field(
        default=1, description="Networks trained side by side, and averaged."
    )
    outputs: Outputs = Field(
        default="deficit", description="What is learnt, and through which outputs."
    )
    side_weight: float = Field(
        default=1, ge=0, description="With `all`, the weight of the side heads."
    )
    range_prior: bool = Field(
        default=False,
        description="With `all`, an outcome's log odds start from its amount's range.",
    )
    input_noise: float = Field(
        default=0,
        ge=0,
        description="In training, the jitter of piecewise-linear inputs, in pieces.",
    )
    optimizer: Literal["adamw", "rmsprop", "sgd", "bfgs"] = Field(
        default="adamw", description="`bfgs` takes all rows at once, and ten iterations an epoch."
    )
    learning_rate: PositiveFloat = Field(default=0.001, description="The first, if it decays.")
    cosine_decay: bool = Field(default=False, description="Lower the rate to zero along a cosine.")
    momentum: _Share = Field(default=0, description="For `sgd` and `rmsprop`.")
    weight_decay: float = Field(
        default=0, ge=0, description="For `bfgs`, as in R's nnet; else decoupled."
    )
    batch_size: PositiveInt = Field(default=128, description="Rows in each step.")
    epochs: PositiveInt = Field(default=20, description="Passes over the training rows.")
    most_steps: PositiveInt | None = Field(
        default=None, description="Past this, an epoch is a sample."
    )
    grows_from: PositiveInt | None = Field(
        default=None,
        description="Past this many rows, layers and batches grow, and regularization fades.",
    )
    validation: float = Field(
        default=0.2, gt=0, le=0.4, description="Share that one member leaves out."
    )
    keep_best_epoch: bool = Field(
        default=False, description="Judge epochs on those rows, and calibrate on as many again."
    )
    rebalance: Method = Field(default="none", description="Unless `--rebalance` says otherwise.")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        depth = 1 if self.layers == "two-thirds" else len(self.layers)
        if len(self.dropout) != 1 and len(self.dropout) != depth:
            raise ValueError("dropout needs one rate, or one for each layer.")
        if self.pca and self.scaling == "piecewise-linear":
            raise ValueError("pca needs another scaling than piecewise-linear.")
        if self.recurrent and (self.pca or self.scaling == "piecewise-linear" or self.years < 2):
            raise ValueError("recurrent needs 2 or more years, no pca and no piecewise scaling.")
        if self.keep_best_epoch and self.members > 1:
            raise ValueError("keep_best_epoch needs a single member.")
        if self.inputs:
            from pulse990.schemas.inputs import get_feature

            for name in self.inputs:
                get_feature(name)
        return self

    @property
    def has_every_head(self) -> bool:
        """Whether it also forecasts longer horizons, ranges and `stopped_filing`."""
        return self.outputs == "all"

    def scale_to_row_count(self, row_count: int) -> Recipe:
        """Return the recipe at the size that this many training rows can support."""
        growth = min(2, (row_count / self.grows_from) ** 0.25) if self.grows_from else 1
        if growth <= 1 or self.layers == "two-thirds":
            return self
        updates = {
            "layers": [8 * round(units * growth**0.5 / 8) or units for units in self.layers],
            "members": max(min(3, self.members), round(self.members / growth**1.5)),
            "dropout": [rate / growth**2 for rate in self.dropout],
            "input_noise": self.input_noise * (2 - growth),
            "weight_decay": self.weight_decay / growth**2,
            "batch_size": round(self.batch_size * growth**1.5),
        }
        return self.model_copy(update=updates)


def _find_recipe_files(user_directory: Path | None) -> dict[str, Path]:
    directories = filter(None, [user_directory, _BUILT_IN])
    return {
        path.stem: path
        for directory in directories
        for path in sorted(directory.glob("[!.]*.y*ml"))
    }


def list_recipe_names(user_directory: Path | None = None) -> list[str]:
    return sorted(_find_recipe_files(user_directory), key=lambda name: (name != "default", name))


def load_recipe(name: str, user_directory: Path | None = None) -> Recipe:
    files = _find_recipe_files(user_directory)
    if user_directory and name in files and files[name].parent != user_directory:
        for user_path in user_directory.glob(f"{name}.y*ml"):
            raise InputError(f"{user_path} has a built-in model's name. Rename it.")
    content = _read_with_bases(name, files, [])
    return validate_model(Recipe, content, f"{files[name]}: ")


def resolve_recipe(training: Training, user_directory: Path | None = None) -> Recipe:
    recipe = load_recipe(training.model, user_directory)
    if training.rebalance == "recipe":
        return recipe
    return recipe.model_copy(update={"rebalance": training.rebalance})


def _read_with_bases(name: str, files: dict[str, Path], descendants: list[str]) -> dict[str, Any]:
    if name not in files:
        raise InputError(
            f"There is no model named {name!r}.{suggest_closest(name, files)} "
            f"The models are: {', '.join(sorted(files))}."
        )
    if name in descendants:
        raise InputError(f"{files[name]} extends itself.")
    content = read_yaml(files[name])
    base = content.pop("extends", None)
    return _read_with_bases(str(base), files, [*descendants, name]) | content if base else content
