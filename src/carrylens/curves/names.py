"""What a curve's name says it measures, which names a user asked for, and how to show one."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from carrylens.support.errors import InputError
from carrylens.support.text import printable

LOSS, ACCURACY, OTHER = "loss", "accuracy", "other"
TRAIN = re.compile(r"(?<![a-z])(train|training|trn|tr)(?![a-z])")
_TEST_WORDS = "test|testing|tst|te|eval|val|valid|validation|(?<!std )dev|(held|hold) ?out"
TEST = re.compile(rf"(?<![a-z])({_TEST_WORDS})(?![a-z])")


def _any_word(words: str) -> re.Pattern[str]:
    """Matches any of these space-separated patterns as a whole word, singular or plural."""
    return re.compile(rf"\b({'|'.join(words.split())})(e?s)?\b")


# They are tried in this order, on a name that is split into lower-case words.
_ABOUT_A_METRIC = re.compile(r"\b(loss|acc|accuracy) (scale|std|var|stderr|weight|grad norm)$")
_LOSS = _any_word(
    r"\w*loss err error nll ce xent cross\sentropy mse rmse mae perplexity ppl bpc bpb wer cer"
)
_ACCURACY = _any_word(
    r"(train|test|val|eval)?acc \w*accuracy accuracie correct exact\smatch em top\s[15] f\s1 auc "
    r"auroc precision recall iou miou bleu rouge reward success"
)
# The accuracies that are a share of answers right, unlike a reward or an F1 score.
_SHARE_RIGHT = _any_word(r"\w*acc(\s1)? \w*accuracy accuracie correct exact\smatch em top\s1")
_LOOSER = _any_word(r"top\s([2-9]|\d\d) acc\s5")
_MEASUREMENT = _any_word(
    r"norm gradnorm grad gradient l\s2 rms std variance entropy sparsity gini time runtime elapsed "
    r"duration second sec ms throughput speed mfu flop tflop memory mem gpu cpu count seen "
    r"total\sflo (num|n|total)\s\w+ tokens samples examples hp\smetric"
)
_SETTING = _any_word(
    r"lr learning\srate wd weight param parameter momentum beta epsilon temperature size scale"
)
# "lr=0.01" and "wd_1e-3" are not logs of a setting, but the runs of a sweep over it.
_SETTING_VALUE = re.compile(r"=|\d\.\d|\de-\d")
# A run's curve for one answer digit: "place 0" in its phases, and "place_0" in its losses.
_PLACE = re.compile(r"(?:(?:add|subtract) - )?place[ _](\d{1,2})")


def kind_of(name: str) -> str:
    """`LOSS`, `ACCURACY` or `OTHER`. A name that says nothing, such as "token_0", is a loss."""
    # In "run - metric" only the metric counts, unless a long table has called it just "value".
    metric = re.sub(r" - values?$", "", name, flags=re.IGNORECASE).rpartition(" - ")[2]
    words = _words(metric)
    if _ABOUT_A_METRIC.search(words):
        return OTHER
    if _LOSS.search(words):
        return LOSS
    if _ACCURACY.search(words):
        return ACCURACY
    if _MEASUREMENT.search(words):
        return OTHER
    if _SETTING.search(words) and not _SETTING_VALUE.search(metric):
        return OTHER
    return LOSS


def names_metric(name: str) -> bool:
    """Whether it says outright that it is a loss or an accuracy."""
    return bool(_LOSS.search(_words(name)) or _ACCURACY.search(_words(name)))


def is_share_right(name: str, kind: str) -> bool:
    """Whether a curve of this kind is an accuracy in the strict sense, as far as its name says."""
    words = _words(name.rpartition(" - ")[2])
    names_another = _ACCURACY.search(words) and not _SHARE_RIGHT.search(words)
    return kind == ACCURACY and not names_another and not _LOOSER.search(words)


def kind_of_file(stem: str) -> str | None:
    """`LOSS` or `ACCURACY`, if a file's name says that and not the other."""
    is_loss, is_accuracy = (bool(kind.search(_words(stem))) for kind in (_LOSS, _ACCURACY))
    return None if is_loss == is_accuracy else kind_of(stem)


def split_of(name: str) -> str:
    """The word that makes it a test curve, such as "val"; or "train"; or "" if it has neither."""
    if test := TEST.search(_words(name)):
        return test[0]
    return "train" if TRAIN.search(_words(name)) else ""


def topic_of(name: str, with_metric: bool = False) -> tuple[str, ...]:
    """The words of a name besides its split, its metric and Lightning's "_step" or "_epoch"."""
    words = re.sub(r" (step|epoch)$", "", _words(name))
    for pattern in (TRAIN, TEST) if with_metric else (TRAIN, TEST, _LOSS, _SHARE_RIGHT):
        words = pattern.sub("", words)
    return (*words.split(), *re.findall(r"[^\x00-\x7f]+", name))  # `_words` knows only ASCII


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def matches(name: str, pattern: str) -> bool:
    """Whether a pattern asks for this curve, or for its end in "file - run - column".

    `*` and `?` are wildcards. Brackets are not, as names such as "loss[0]" hold them.
    """
    wanted = pattern.strip().lower().replace("[", "[[]")
    parts = name.split(" - ")
    forms = [" - ".join(parts[start:]) for start in range(len(parts))]
    if place_of(name) is not None:
        forms += [name.replace("_", " "), name.replace(" ", "_")]
    return any(fnmatchcase(form.lower(), wanted) for form in forms)


def place_of(name: str) -> int | None:
    found = _PLACE.fullmatch(name)
    return int(found[1]) if found else None


def select(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The names that any pattern asks for, or all of them if there is no pattern."""
    if not patterns:
        return list(names)
    for pattern in patterns:
        if not any(matches(name, pattern) for name in names):
            raise InputError(f"no curve matches {pattern!r}; there are: {listed(names)}")
    return [name for name in names if any(matches(name, pattern) for pattern in patterns)]


def listed(names: Sequence[str], most: int = 20) -> str:
    shown = ", ".join(printable(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
