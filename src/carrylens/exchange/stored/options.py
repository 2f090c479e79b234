"""What a stored config says about its model. Each option is honoured or refused, never ignored."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from carrylens.exchange.stored.formats import BRIDGE, GPT2, HOOKED, Format, UnsupportedError
from carrylens.exchange.stored.option_names import (
    IDLE_ROTARY_OPTIONS,
    PLAIN_VALUES,
    ROTARY_OPTIONS,
    ROTARY_SWITCHES,
    SYNONYMS,
    is_harmless,
)
from carrylens.model.config import ModelConfig
from carrylens.model.transformer import LAYER_NORM_EPS, Model
from carrylens.support.errors import InputError

UNSET = -1  # TransformerLens's value for "work it out"

Percent = Annotated[float, Field(ge=0, le=100)]


@dataclass(frozen=True)
class Option:
    name: str  # as its source spells it
    value: Any
    source: str  # such as "config.json"

    def __str__(self) -> str:
        return f"{self.name}={reprlib.repr(self.value)} in {self.source}"


Options = Mapping[str, Option]  # by `standard_name`


class StatedConfig(BaseModel):
    """The options that we act on, under TransformerLens's names. None stands for not stated."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    layout: str | None = None
    n_digits: int | None = None
    num_digit: int | None = None  # the longest operands that teaching_arithmetic tests a model on
    operation: str | None = None
    perc_add: Percent | None = None
    perc_sub: Percent | None = None
    perc_mult: Percent | None = None
    act_fn: str | None = None
    normalization_type: str | None = None
    eps: float = LAYER_NORM_EPS
    n_layers: int = UNSET
    n_heads: int = UNSET
    d_model: int = UNSET
    d_head: int = UNSET
    d_mlp: int = UNSET
    use_attn_scale: bool = True
    attn_scale: float = UNSET  # what scores are divided by
    scale_attn_by_inverse_layer_idx: bool = False
    use_local_attn: bool | None = None
    window_size: int | None = None
    attn_types: list[str] | None = None
    attn_only: bool | None = None
    positional_embedding_type: str = "standard"
    rotary_dim: int | None = None
    rotary_base: float = ModelConfig.rotary_base
    rotary_adjacent_pairs: bool | None = None

    @property
    def is_rotary(self) -> bool:
        return self.positional_embedding_type == "rotary"


def is_rotary(options: Options) -> bool:
    kind = options.get("positional_embedding_type")
    return kind is not None and kind.value == "rotary"


def stated_context(options: Options) -> int | None:
    """A rotary model's weights do not reveal it."""
    context = options.get("n_ctx")
    return context.value if context and isinstance(context.value, int) else None


def standard_name(name: str) -> str:
    return SYNONYMS.get(name.lower(), name.lower())


def is_model_option(name: str) -> bool:
    """Whether we know the option, and it bears on what the model computes."""
    return standard_name(name) in StatedConfig.model_fields or standard_name(name) in PLAIN_VALUES


def stated_config(options: Options) -> StatedConfig:
    """Refuses an option that we lack or do not know. Those that depend on the model come later."""
    require_plain_transformer(options)
    _refuse_unknown(options)
    try:
        return StatedConfig.model_validate({name: o.value for name, o in options.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        option = options[str(problem["loc"][0])]
        raise InputError(
            f"{option.source} gives {option.name} as {reprlib.repr(option.value)}: "
            f"{problem['msg'].lower()}"
        ) from None


def require_plain_transformer(options: Options) -> None:
    for name, option in options.items():
        if name in PLAIN_VALUES and option.value not in PLAIN_VALUES[name]:
            plain = PLAIN_VALUES[name]
            have = " and ".join(map(repr, plain if isinstance(plain[0], str) else plain[:1]))
            raise UnsupportedError(f"it has {option}, and carrylens only has {have}")
    norm = options.get("normalization_type")
    if norm and str(norm.value).lower() not in ("ln", "lnpre", "none"):
        raise UnsupportedError(f"it has {norm}, and carrylens only has 'LN', 'LNPre' and None")


def _refuse_unknown(options: Options) -> None:
    unknown = []
    for name, option in options.items():
        if ROTARY_OPTIONS.search(name):
            is_known = _is_known_rotary_option(name, option, options)
        else:
            is_known = is_model_option(name) or is_harmless(name) or is_harmless(option.name)
        if not is_known:
            unknown.append(option)
    if unknown:
        flags = " ".join(f"--ignore-option {option.name}" for option in unknown)
        raise UnsupportedError(
            f"carrylens does not know what these options do: {', '.join(map(str, unknown))}. If "
            f"they do not change what the trained model computes, add {flags}"
        )


def _is_known_rotary_option(name: str, option: Option, options: Options) -> bool:
    if not is_rotary(options):  # they then do nothing, if the config says what else it has
        return "positional_embedding_type" in options
    if name in ROTARY_SWITCHES:
        return bool(option.value == ROTARY_SWITCHES[name])
    return is_model_option(name) or bool(IDLE_ROTARY_OPTIONS.fullmatch(name))


def require_config_fits(config: ModelConfig, stated: StatedConfig, options: Options) -> None:
    """Refuse the options that are harmless for some models, but not for this one."""
    sizes = {"n_layers": config.layers, "d_model": config.d_model}
    if config.d_mlp:  # an attention-only model's config keeps a size that it does not use
        sizes["d_mlp"] = config.d_mlp
    says_no_mlp = stated.attn_only or stated.d_mlp == 0
    if config.d_mlp and stated.attn_only:
        raise InputError(f"it has {options['attn_only']}, and yet the weights of an MLP")
    for name in ("attn_only", "d_mlp"):
        if not config.d_mlp and not says_no_mlp and name in options:
            raise InputError(f"it has {options[name]}, and yet no weights of an MLP")
    for name, size in sizes.items():
        if getattr(stated, name) not in (UNSET, size):
            raise InputError(
                f"it has {options[name]}, but its weights have {size}; is that another "
                "model's config?"
            )
    if config.layer_norm and not math.isclose(stated.eps, LAYER_NORM_EPS, rel_tol=1e-6):
        raise UnsupportedError(f"it has {options['eps']}, and carrylens only has {LAYER_NORM_EPS}")
    if _attends_locally(stated, config.layout.length):
        named = [options[name] for name in ("use_local_attn", "window_size") if name in options]
        raise UnsupportedError(
            f"it has local attention ({', '.join(map(str, named))}), and in carrylens a position "
            "sees every earlier one"
        )


def _attends_locally(stated: StatedConfig, length: int) -> bool:
    if stated.use_local_attn is False:
        return False
    if stated.attn_types is not None and "local" not in stated.attn_types:
        return False
    if stated.window_size is None:
        return bool(stated.use_local_attn)
    return stated.window_size < length  # a window that holds the whole question hides nothing


def with_stated_scale(
    model: Model, format: Format, stated: StatedConfig, options: Options
) -> Model:
    """Fold another scale of the attention scores into the queries, which gives the same scores."""
    usual = math.sqrt(model.config.d_head)
    divisor = usual
    # Forks give these names other meanings, and TransformerLens 4 applies attn_scale alone.
    if not stated.use_attn_scale:
        _require_format(format, (HOOKED, GPT2), options["use_attn_scale"])
        divisor = 1
    elif stated.attn_scale != UNSET and not math.isclose(stated.attn_scale, usual, rel_tol=1e-6):
        _require_format(format, (HOOKED, BRIDGE), options["attn_scale"])
        if stated.attn_scale <= 0:
            raise InputError(f"it has {options['attn_scale']}, which is not a positive number")
        divisor = stated.attn_scale

    weights = dict(model.weights)
    for layer in range(model.config.layers):
        factor = usual / divisor
        if stated.scale_attn_by_inverse_layer_idx and layer > 0:
            _require_format(format, (HOOKED, GPT2), options["scale_attn_by_inverse_layer_idx"])
            factor /= layer + 1
        for name in (f"blocks.{layer}.attn.W_Q", f"blocks.{layer}.attn.b_Q"):
            if name in weights:
                weights[name] = weights[name] * factor
                if not weights[name].isfinite().all():
                    raise InputError(f"its attention scale of {divisor} makes {name} overflow")
    return Model(model.config, weights)


def _require_format(format: Format, known: tuple[Format, ...], option: Option) -> None:
    if format not in known:
        raise UnsupportedError(
            f"it has {option}, and carrylens cannot be sure what that does in {format.name}. If "
            f"the model ran without it, add --ignore-option {option.name}"
        )
