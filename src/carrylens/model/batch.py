"""Questions as the tensors that a model reads and is scored against."""

import torch
from torch import Tensor

from carrylens.addition.questions import Questions
from carrylens.addition.tasks import answer
from carrylens.model.layout import Layout


def true_digits(questions: Questions) -> Tensor:
    """`[question, place]`."""
    return torch.from_numpy(answer(questions)).long()


def wanted_digits(layout: Layout, questions: Questions) -> Tensor:
    """The true digits at the places that this layout has, to compare with a model's logits."""
    return true_digits(questions)[:, : len(layout.places)]


def teacher_forced(layout: Layout, questions: Questions) -> tuple[Tensor, Tensor]:
    """Tokens `[question, position]` that include the true answer, and that answer's digits."""
    digits = wanted_digits(layout, questions)
    return torch.from_numpy(layout.tokens(questions, digits.numpy())), digits
