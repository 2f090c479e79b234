"""Two reasons why a long sum might go wrong, and edits of the attention that tell them apart.

*Theft*: some far tokens score high, since training never showed them beside the one that reads.
*Thinning*: they score no higher than any token that a head has no use for, but there are more.
"""

import math
from collections.abc import Callable
from functools import partial

import pandas as pd
import torch
from torch import Tensor

from carrylens.experiments.lengths.trials import asking
from carrylens.experiments.lengths.trials.asking import NEAR
from carrylens.model.transformer import Model

LADDER = (10, 15, 20, 25, 30, 40, 50)
IDLE = 3  # from this many columns away up to NEAR, tokens are of no use, and common in training

UNCHANGED = "unchanged"
HIDDEN = "all far tokens hidden"
LEVELLED = "far scores levelled"
HIGHEST = "highest quarter hidden"
LOWEST = "lowest three quarters hidden"
DOUBLED = "all scores doubled"


def _is_far(scores: Tensor, distances: Tensor) -> Tensor:
    return (distances > NEAR) & scores.isfinite()  # the future is hidden already


def _hidden(scores: Tensor, distances: Tensor) -> Tensor:
    """Either reason says that this mends it."""
    return scores.masked_fill(distances > NEAR, -math.inf)


def _levelled(scores: Tensor, distances: Tensor) -> Tensor:
    """Each far token gets the mean attention of an idle one. That ends theft, and not thinning."""
    is_idle = (distances >= IDLE) & (distances <= NEAR) & scores.isfinite()
    total = scores.masked_fill(~is_idle, -math.inf).logsumexp(-1, keepdim=True)
    level = total - is_idle.sum(-1, keepdim=True).log()
    return torch.where(_is_far(scores, distances), level, scores)


def _hide_share(scores: Tensor, distances: Tensor, share: float, sign: int) -> Tensor:
    """Of the far tokens: those with the highest scores, or with a sign of -1 the lowest."""
    is_far = _is_far(scores, distances)
    rank = (sign * scores).masked_fill(~is_far, -math.inf).argsort(-1, descending=True).argsort(-1)
    return scores.masked_fill(rank < share * is_far.sum(-1, keepdim=True), -math.inf)


_EDITS: dict[str, Callable[..., Tensor]] = {
    UNCHANGED: lambda scores, distances: scores,
    HIDDEN: _hidden,
    LEVELLED: _levelled,
    HIGHEST: partial(_hide_share, share=1 / 4, sign=1),
    LOWEST: partial(_hide_share, share=3 / 4, sign=-1),
    DOUBLED: lambda scores, distances: 2 * scores,  # the usual remedy for thinning
}


def edits(model: Model, seed: int) -> pd.DataFrame:
    rows = []
    for digits in LADDER:
        questions = asking.sums(seed, asking.QUESTIONS, digits)
        distances = asking.distances(asking.at_digits(model, digits).config)[:, None]
        for name, edit in _EDITS.items():
            wrong = asking.wrong_digits(model, questions, partial(edit, distances=distances))
            rows.append((digits, name, len(questions), asking.count_right(wrong)))
    return pd.DataFrame(rows, columns=["digits", "edit", "questions", "right"])
