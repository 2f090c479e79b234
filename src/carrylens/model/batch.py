"""Questions as the tensors that a model reads and is scored against."""

import torch
from torch import Tensor

from carrylens.arithmetic.operations.choices import answer
from carrylens.arithmetic.questions import Questions
from carrylens.model.layout import Layout


def true_digits(questions: Questions) -> Tensor:
    """`[question, place]`. If any is a difference, the sign's token is one more place."""
    places = questions.digits + 1 + bool(questions.is_difference.any())
    return torch.from_numpy(answer(questions)[:, :places]).long()


def wanted_digits(layout: Layout, questions: Questions) -> Tensor:
    """The true digits at the places that this layout has, to compare with a model's logits."""
    return torch.from_numpy(answer(questions)[:, : len(layout.places)]).long()


def teacher_forced(layout: Layout, questions: Questions) -> tuple[Tensor, Tensor]:
    """Tokens `[question, position]` that include the true answer, and that answer's digits."""
    digits = wanted_digits(layout, questions)
    return torch.from_numpy(layout.tokens(questions, digits.numpy())), digits
