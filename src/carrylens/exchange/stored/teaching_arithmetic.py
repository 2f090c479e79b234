"""The options of Lee et al.'s fork of nanoGPT, which say how its questions were written.

It reads characters, numbered in their sorted order. With `data_type="text"` it writes the sums
itself, without padding. Otherwise it reads a prepared file of tokens, whose alphabet is not stored.
"""

import string

from carrylens.exchange.stored.checkpoints import Checkpoint
from carrylens.exchange.stored.formats import NANOGPT
from carrylens.exchange.stored.options import Option, Options
from carrylens.model.token_ids import OUR_IDS, TokenIds
from carrylens.support.errors import InputError

_TELLING = ("reverse_c", "reverse_ab", "algo_reason")  # no other tool has these
_OF_QUESTIONS = (*_TELLING, "zero_pad", "add_space", "binary", "vocabulary")
# How it was tested (`eps` is an answer's tolerance), and what its scratchpads held.
_IDLE = ("multi_digit", "other_operator", "eps", "simple", "random_a", "random_c")
_PROMPTS = ("start", "start_ar", "start_other")

_SYMBOLS = f"{string.digits}{string.punctuation} \n"
# Its two fixed alphabets, and those of files that hold only sums. Their sizes tell them apart.
_ALPHABETS = {
    len(alphabet): sorted(alphabet)
    for alphabet in (
        _SYMBOLS + string.ascii_letters,
        _SYMBOLS,
        f"{string.digits}+=\n",
        f"{string.digits}+=\n$",
    )
}
_WRAP_A_FUNCTION = "Wrap a function that calls it (docs/your-models.md)"


def is_its_checkpoint(checkpoint: Checkpoint) -> bool:
    return checkpoint.format is NANOGPT and any(name in checkpoint.options for name in _TELLING)


def options_of_the_model(options: Options) -> Options:
    """Without those that are dealt with here, and with the activation that its code fixes."""
    own = (*_OF_QUESTIONS, *_IDLE, *_PROMPTS)
    activation = Option("act_fn", "gelu_tanh", "teaching_arithmetic's code")
    return {"act_fn": activation} | {name: o for name, o in options.items() if name not in own}


def require_plain_answers(options: Options) -> None:
    """No layout can stand for these."""
    if _is_on(options, "binary"):
        raise InputError(f"it has {options['binary']}, and carrylens has only decimal digits")
    for name, value in (("algo_reason", True), ("data_format", "algo_reasoning")):
        if _value(options, name) == value:
            raise InputError(
                f"it has {options[name]}, so it writes out its working before the answer. "
                f"{_WRAP_A_FUNCTION}"
            )


def stated_layout(checkpoint: Checkpoint, options: Options) -> tuple[str, TokenIds]:
    """A shorthand with the model's own token ids, or a refusal if the options allow none."""
    _require_one_token_a_digit(options)
    form = str(_value(options, "data_format"))
    a, b = ("~a", "~b") if _is_on(options, "reverse_ab") else ("a", "b")
    c = "~c" if _is_on(options, "reverse_c") or "reverse" in form else "c"
    alphabet = _ALPHABETS.get(len(checkpoint.weights["transformer.wte.weight"]))
    layout, ids = f"{a} 10 {b} 11 {c}", OUR_IDS
    if alphabet:
        layout = f"{a} {alphabet.index('+')} {b} {alphabet.index('=')} {c}"
        ids = TokenIds(zero=alphabet.index("0"))
        is_for_sums_alone = "*" not in alphabet
        if "$" in alphabet and (is_for_sums_alone or form in ("reverse", "plain2")):
            layout = f"{alphabet.index('$')} {layout}"
    if unpadded := _why_unpadded(options):
        raise InputError(
            f"{unpadded}, and a layout has a fixed length. {_WRAP_A_FUNCTION}. To import it all "
            f"the same, and ask it padded sums, give --layout '{layout}' --zero-token {ids.zero}"
        )
    return layout, ids


def doubts(options: Options) -> list[str]:
    if unpadded := _why_unpadded(options):
        return [f"{unpadded}. carrylens pads them with zeros, so its scores may be far too low"]
    return []


def _why_unpadded(options: Options) -> str | None:
    if _value(options, "data_type") != "text":
        return None
    return f"it has {options['data_type']}, so it was trained on numbers without padding"


def _require_one_token_a_digit(options: Options) -> None:
    causes = {
        "zero_pad": (_is_on(options, "zero_pad"), "a 0 comes before each digit"),
        "add_space": (_is_on(options, "add_space"), "a space comes between its characters"),
        "tokenizer": (_value(options, "tokenizer") not in (None, "char"), "it reads no characters"),
        "operation": (_value(options, "operation") not in (None, "+"), "it does not write sums"),
    }
    for name, (applies, cause) in causes.items():
        if applies:
            raise InputError(
                f"it has {options[name]}, so {cause}. {_WRAP_A_FUNCTION}, or if its questions "
                "have a fixed length, give --layout as slots, and --zero-token"
            )


def _value(options: Options, name: str) -> object:
    return options[name].value if name in options else None


def _is_on(options: Options, name: str) -> bool:
    return bool(_value(options, name))
