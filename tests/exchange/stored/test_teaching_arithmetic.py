"""Checkpoints of Lee et al.'s fork of nanoGPT, with every option that it stores."""

import re
import shlex

import pytest
import torch

from carrylens import InputError, InputWarning

pytestmark = pytest.mark.usefixtures("no_doubts")

SHAPE = {"n_layer": 1, "n_head": 2, "n_embd": 4, "block_size": 32, "bias": False, "dropout": 0.2}
OFF = """resume_iter eval_only wandb_log multi_digit binary train_both eval_text eval_addition_ar
    eval_other reverse_ab reverse_c zero_pad algo_reason add_space simple random_A random_C use_lora
    eps"""
ON = """out_dir resume_dir eval_interval log_interval eval_iters always_save_checkpoint init_from
    wandb_entity wandb_project wandb_run_name exp_name dataset gradient_accumulation_steps
    test_batch_size batch_size train_data_path val_data_path data_ratio train_data_path2
    val_data_path2 eval_text_data_path eval_addition start start_ar start_other other_operator
    eval_addition_train start_train ckpt_path_name save_final learning_rate max_iters weight_decay
    beta1 beta2 grad_clip decay_lr warmup_iters lr_decay_iters min_lr backend device dtype compile
    use_flash data_shuffle meta_path_specified print_interval result_dir"""
CONFIG = dict.fromkeys(OFF.split(), False) | dict.fromkeys(ON.split(), 1) | SHAPE
CONFIG |= {"num_digit": 2, "operator": "+", "data_type": "binary", "data_format": "plain"}
CONFIG |= {"vocabulary": "all_ascii_chars", "tokenizer": "char"}


def checkpoint(tokens=13, **options):
    """Each token's embedding is its id, which shows how the tokens were renumbered."""
    shapes = {"attn.c_attn": (12, 4), "attn.c_proj": (4, 4), "mlp.c_fc": (16, 4)}
    shapes |= {"mlp.c_proj": (4, 16), "ln_1": (4,), "ln_2": (4,)}
    weights = {f"h.0.{name}": torch.ones(shape) for name, shape in shapes.items()}
    embedding = torch.arange(float(tokens))[:, None].repeat(1, 4)
    weights |= {"wte": embedding, "wpe": torch.ones(32, 4), "ln_f": torch.ones(4)}
    state = {f"transformer.{name}.weight": weight for name, weight in weights.items()}
    return {
        "model": state | {"lm_head.weight": embedding},
        "model_args": SHAPE | {"vocab_size": tokens, "use_flash": True},
        "config": CONFIG | options,
        "best_accuracy": 99.0,
    }


def as_read(run):
    """The layout with the model's own ids, and its id for 0."""
    ids = run.model().weights["embed.W_E"][:, 0].int().tolist()
    slots = [str(ids[int(slot)]) if slot.isdigit() else slot for slot in run.config.layout.slots]
    return " ".join(slots), ids[0]


@pytest.mark.parametrize(
    ("tokens", "options", "layout", "zero"),
    [
        (13, {}, "a1 a0 1 b1 b0 12 c2 c1 c0", 2),
        (13, {"reverse_c": True, "num_digit": 1}, "a0 1 b0 12 c0 c1", 2),
        (14, {"reverse_c": True, "reverse_ab": True}, "1 a0 a1 2 b0 b1 13 c0 c1 c2", 3),
        (96, {}, "a1 a0 12 b1 b0 30 c2 c1 c0", 17),
        (12, {"reverse_c": True}, "a1 a0 10 b1 b0 11 c0 c1 c2", 0),
    ],
)
@pytest.mark.filterwarnings("error")
def test_its_options_give_the_layout_and_its_code_the_activation(
    imported, tokens, options, layout, zero
):
    run = imported(checkpoint(tokens, **options))
    assert (*as_read(run), run.config.activation) == (layout, zero, "gelu_tanh")


@pytest.mark.parametrize(
    "option",
    [
        {"use_lora": True},
        {"binary": True},
        {"algo_reason": True},
        {"data_format": "algo_reasoning"},
        {"zero_pad": True},
        {"add_space": True},
        {"tokenizer": "gpt2"},
        {"operator": "-"},
        {"operator": "*"},
        {"operator": "sqrt"},
        {"flavour": 2},
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused_by_name(imported, option):
    ((name, value),) = option.items()
    with pytest.raises(InputError, match=re.escape(f"{name}={value!r}")):
        imported(checkpoint(**option))


def test_unpadded_sums_are_imported_only_on_request_and_with_a_warning(imported):
    saved = checkpoint(96, data_type="text", data_format="reverse", reverse_c=True)
    with pytest.raises(InputError, match=r"without padding.*Wrap a function") as refusal:
        imported(saved)
    *_, layout, _, zero = shlex.split(str(refusal.value).rpartition("give")[2])
    with pytest.warns(InputWarning, match="without padding"):
        run = imported(saved, layout=layout, zero_token=int(zero))
    assert as_read(run) == ("5 a1 a0 12 b1 b0 30 c0 c1 c2", 17)
