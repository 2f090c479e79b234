"""How a model's shape and a recipe are written into a run or a study, and read back.

The settings listed here are always written. Any that is added later is written only where it
differs from its default. So adding one changes neither the files nor the fingerprint of a model
that does not use it, and earlier versions can still open that model.
"""

from dataclasses import fields
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from carrylens.arithmetic.operations.choices import ADD
from carrylens.model.config import ModelConfig
from carrylens.runs.recipe import Recipe, require_consistent

# Never add to these two.
_FORMAT_1_CONFIG = (
    "layout layers heads d_model d_head d_mlp vocabulary outputs context activation layer_norm "
    "attention_bias output_bias"
)
_FORMAT_1_RECIPE = (
    "digits layout train_size sum9_batches sum9_columns sum9_spread curriculum layers heads "
    "d_model d_mlp outputs activation layer_norm attention_bias output_bias init_scale "
    "unembed_std steps batch_size lr weight_decay beta1 beta2 warmup_steps cooldown repairs "
    "repair_steps evaluations checkpoints folded"
)


def config_settings(config: ModelConfig) -> dict[str, Any]:
    settings = _settings(config, _FORMAT_1_CONFIG.split()) | {"layout": str(config.layout)}
    if config.layout.hidden_places:
        settings["hidden_places"] = config.layout.hidden_places
    if config.layout.operation != ADD:
        settings["operation"] = config.layout.operation
    return settings


def recipe_settings(recipe: Recipe | None) -> dict[str, Any] | None:
    return None if recipe is None else _settings(recipe, _FORMAT_1_RECIPE.split())


def _settings(holder: ModelConfig | Recipe, always: list[str]) -> dict[str, Any]:
    """The later settings follow in alphabetical order, wherever their class lists them."""
    defaults = {field.name: field.default for field in fields(holder)}
    later = sorted(defaults.keys() - set(always))
    changed = [name for name in later if getattr(holder, name) != defaults[name]]
    return {name: getattr(holder, name) for name in [*always, *changed]}


def _with_slots(stored: Any) -> Any:
    """A layout is stored as one string, with any hidden places and operation beside it."""
    if not (isinstance(stored, dict) and isinstance(stored.get("layout"), str)):
        return stored
    config = dict(stored)
    beside = {name: config.pop(name) for name in ("hidden_places", "operation") if name in config}
    return config | {"layout": {"slots": stored["layout"].split(), **beside}}


# For the fields of a `Document`.
StoredConfig = Annotated[ModelConfig, BeforeValidator(_with_slots)]
StoredRecipe = Annotated[Recipe, AfterValidator(require_consistent)]
