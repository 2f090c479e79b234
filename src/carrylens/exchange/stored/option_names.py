"""The allow-list: every option that other tools' configs may state, and what it means to us.

An option that is in none of these tables is refused by name. `options.py` applies them.
"""

import re

# Other tools' names for the options that `StatedConfig` holds under TransformerLens's.
SYNONYMS = {
    **dict.fromkeys(["n_head", "num_heads", "heads", "nhead", "num_attention_heads"], "n_heads"),
    **dict.fromkeys(["n_layer", "num_layers", "layers", "num_hidden_layers"], "n_layers"),
    **dict.fromkeys(["act_type", "act", "activation", "activation_function"], "act_fn"),
    **dict.fromkeys(["activation_fn", "hidden_act"], "act_fn"),
    **dict.fromkeys(["layer_norm_eps", "layer_norm_epsilon", "ln_eps", "norm_eps"], "eps"),
    **dict.fromkeys(["n_embd", "hidden_size"], "d_model"),
    **dict.fromkeys(["num_digits", "digits", "ndigit"], "n_digits"),
    "operator": "operation",
    "head_dim": "d_head",
    "n_inner": "d_mlp",
    "rope_theta": "rotary_base",
    "scale_attn_weights": "use_attn_scale",
}

# Options that change what a model computes, with the values at which it is a plain transformer.
PLAIN_VALUES: dict[str, tuple[object, ...]] = {
    "attention_dir": ("causal",),
    "positional_embedding_type": ("standard", "rotary"),
    "attn_scores_soft_cap": (-1, 0),
    "output_logits_soft_cap": (-1, 0),
    "causal": (True,),
    "is_causal": (True,),
    **dict.fromkeys(
        [
            *(
                "add_cross_attention",
                "gated_mlp",
                "parallel_attn_mlp",
                "load_in_4bit",
                "scale_embedding",
            ),
            *("final_rms", "uses_rms_norm", "rmsnorm_uses_offset", "post_embedding_ln"),
            *("use_normalization_before_and_after", "use_qk_norm", "use_logn_attn"),
            *("use_attention_sinks", "norm_topk_prob", "is_stateful", "is_multimodal"),
            *("is_audio_model", "is_audio_seq2seq", "is_visual_model", "use_lora"),
        ],
        (False,),
    ),
}

# TransformerLens stores these for every model, and reads them only when positions are rotary.
ROTARY_OPTIONS = re.compile(r"(^|_)(rotary|rope|ntk|yarn)(_|$)", re.IGNORECASE)
# A rotary model must have these variants off. Their numbers then do nothing.
ROTARY_SWITCHES: dict[str, object] = {
    **dict.fromkeys(["use_ntk_by_parts_rope", "use_yarn_rope", "use_dynamic_ntk_rope"], False),
    **dict.fromkeys(["qk_norm_after_rope", "rotary_interleaved_cos_sin"], False),
    "rotary_scaling_factor": 1,
}
IDLE_ROTARY_OPTIONS = re.compile(r"(ntk|yarn)_\w+")

HARMLESS = {
    # The weights themselves show these.
    *("d_vocab", "d_vocab_out", "vocab_size", "n_ctx", "block_size", "n_positions", "seq_len"),
    *("max_seq_len", "context_length", "bias", "use_ln", "d_mlp_multiplier", "n_params"),
    *("n_key_value_heads", "tie_word_embeddings", "tie_weights", "layer_norm_folding"),
    # TransformerLens's hooks, tokenizer and bookkeeping.
    *("use_attn_result", "use_attn_in", "use_split_qkv_input", "use_hook_mlp_in"),
    *("use_hook_tokens", "ungroup_grouped_query_attention", "split_attention_weights"),
    *("attn_implementation", "default_prepend_bos", "default_padding_side", "trust_remote_code"),
    *("architecture", "architectures", "original_architecture", "model_type"),
    # Hugging Face's generation, precision, and the head of another task.
    *("bos_token_id", "eos_token_id", "pad_token_id", "use_cache", "reorder_and_upcast_attn"),
    *("summary_type", "summary_use_proj", "summary_activation", "summary_proj_to_labels"),
    # Training settings whose names would pass for the model's.
    *("attn_pdrop", "attn_dropout", "attention_dropout", "embd_pdrop", "resid_pdrop"),
    *("max_grad_norm", "grad_norm", "clip_grad_norm", "grad_clip_norm", "loss_scale"),
    # quanta_maths's, Nanda's and nanoGPT's other training settings.
    *("insert_n_layers", "insert_n_heads", "mlp_slices", "op_position_name", "p"),
    *("stopping_thresh", "is_finite", "backend", "compile", "flash", "use_flash", "use_cuda"),
}

# No list can hold every name for a training setting or a note, so those are known by a word.
_TRAINING_WORDS = re.compile(
    r"lr|learning|optim\w*|adamw?|betas?\d?|momentum|wd|decay|warmup|schedul\w+|grad(ient)?"
    r"|batch|bs|epochs?|steps?|iter\w*|seeds?|train\w*|test|val|valid\w*|eval\w*|patience"
    r"|loss(es)?|acc|accuracy|metrics?|dropout|init|initializer|grokfast|insert|data(set)?"
    r"|samples|examples|tokenizer|checkpoints?|ckpt|save\w*|resume|log|logging|wandb|verbose"
    r"|dir|path|file|devices?|dtype|precision|amp|workers|name|project|run|experiment|task"
    r"|notes?|remarks?|comments?|description|author|license|version|date|time(stamp)?|created"
    r"|commit|repo(sitory)?|print"
)
# A name with one of these words is about the model, whatever other words it has.
_MODEL_WORDS = re.compile(
    r"attn|attention|heads?|qk|softmax|logits?|mask|window|causal|alibi|rotary|rope|pos|position\w*"
    r"|norm\w*|ln|rms\w*|scal\w+|mult\w*|cap|temp\w*|resid\w*|embed\w*|mlp|act|activation"
    r"|layers?|loops?|looped|recurren\w+"
)


def is_harmless(name: str) -> bool:
    """Whether an option, at any value, leaves a trained model's logits as its weights give them."""
    if name in HARMLESS:
        return True
    return _has_word(name, _TRAINING_WORDS) and not sounds_like_the_model(name)


def sounds_like_the_model(name: str) -> bool:
    return _has_word(name, _MODEL_WORDS)


def _has_word(name: str, words: re.Pattern[str]) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)  # as in TrainingLoss
    return any(words.fullmatch(word) for word in re.findall(r"[a-z0-9]+", spaced.lower()))
