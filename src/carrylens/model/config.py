"""A model's shape, and the weights that the shape calls for."""

from dataclasses import dataclass

from pydantic import ConfigDict, with_config

from carrylens.arithmetic.operations.operation import Operation
from carrylens.model.layout import Layout
from carrylens.support.errors import InputError

ACTIVATIONS = ("relu", "gelu", "gelu_tanh")
POSITIONS = ("learned", "rotary")
MAX_PARAMETERS = 200_000_000


@with_config(ConfigDict(extra="forbid"))  # a stored setting that we do not know is never ignored
@dataclass(frozen=True)
class ModelConfig:
    """A new setting needs a default that keeps models as they were. See also `support.py`."""

    layout: Layout
    layers: int
    heads: int
    d_model: int
    d_head: int
    d_mlp: int  # 0 if the model is attention-only
    vocabulary: int
    outputs: int  # 10 for digits alone, or one for each token
    context: int  # rows of the position embedding, of which the layout may use fewer
    activation: str = "relu"
    layer_norm: bool = False
    attention_bias: bool = False
    output_bias: bool = False
    positions: str = "learned"  # "rotary" turns queries and keys, and has no position embedding
    rotary_dim: int | None = None  # how many of a head's dimensions turn, if not all
    rotary_base: float = 10_000

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise InputError(
                f"unknown activation {self.activation!r}; choose from {', '.join(ACTIVATIONS)}"
            )
        if self.positions not in POSITIONS:
            raise InputError(
                f"unknown positions {self.positions!r}; choose from {', '.join(POSITIONS)}"
            )
        if self.positions == "rotary" and self.turned_dimensions % 2:
            raise InputError(
                "rotary positions turn a head's dimensions in pairs, so their number (d_model / "
                f"heads) must be even, not {self.turned_dimensions}"
            )
        layout = self.layout
        needs = {
            "vocabulary": layout.vocabulary,
            "context": layout.length,
            "outputs": layout.outputs,
        }
        for name, least in needs.items():
            if getattr(self, name) < least:
                raise InputError(
                    f"the layout '{self.layout}' needs {name} of at least {least}, and the model "
                    f"has {getattr(self, name)}"
                )
        per_layer = 4 * self.heads * self.d_head + 2 * self.d_mlp
        rows = self.layers * per_layer + self.vocabulary + self.context + self.outputs
        if rows * self.d_model > MAX_PARAMETERS:
            raise InputError(
                f"this shape has {rows * self.d_model:,} weights; the limit is {MAX_PARAMETERS:,}"
            )

    @property
    def digits(self) -> int:
        return self.layout.digits

    @property
    def turned_dimensions(self) -> int:
        return self.rotary_dim or self.d_head

    @property
    def places(self) -> tuple[int, ...]:
        return self.layout.places

    @property
    def operation(self) -> Operation:
        return self.layout.only_operation


def weight_shapes(config: ModelConfig) -> dict[str, tuple[int, ...]]:
    """Names and axes are those of TransformerLens's HookedTransformer."""
    d, h, e, m = config.d_model, config.heads, config.d_head, config.d_mlp
    block: dict[str, tuple[int, ...]] = {f"attn.W_{x}": (h, d, e) for x in "QKV"}
    block |= {"attn.W_O": (h, e, d), "mlp.W_in": (d, m), "mlp.b_in": (m,)}
    block |= {"mlp.W_out": (m, d), "mlp.b_out": (d,)}
    shapes: dict[str, tuple[int, ...]] = {
        "embed.W_E": (config.vocabulary, d),
        "pos_embed.W_pos": (config.context, d),
        "unembed.W_U": (d, config.outputs),
    }
    if config.positions == "rotary":
        del shapes["pos_embed.W_pos"]
    if config.attention_bias:
        block |= {f"attn.b_{x}": (h, e) for x in "QKV"} | {"attn.b_O": (d,)}
    if config.layer_norm:
        block |= dict.fromkeys(["ln1.w", "ln1.b", "ln2.w", "ln2.b"], (d,))
        shapes |= dict.fromkeys(["ln_final.w", "ln_final.b"], (d,))
    if config.output_bias:
        shapes["unembed.b_U"] = (config.outputs,)
    if not config.d_mlp:
        block = {
            name: shape for name, shape in block.items() if not name.startswith(("mlp", "ln2"))
        }
    for layer in range(config.layers):
        shapes |= {f"blocks.{layer}.{name}": shape for name, shape in block.items()}
    return shapes
