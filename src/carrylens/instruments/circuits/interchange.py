"""Interchange interventions: give a model one variable of another question, and watch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.random import default_rng
from numpy.typing import NDArray
from torch import Tensor

from carrylens.arithmetic.operations.choices import answer
from carrylens.arithmetic.operations.pairs import Variable, draw_pairs
from carrylens.arithmetic.questions import Integers, Mask, Questions, half
from carrylens.arithmetic.tasks import BASE_TASKS
from carrylens.model.any_model import AnyModel
from carrylens.model.config import AnyConfig
from carrylens.model.fast.patching import Neurons, Patch, make_patcher
from carrylens.model.layout import Layout
from carrylens.support.streams import Stream

MIN_PAIRS = 30  # with fewer, a variable is left untested


@dataclass(frozen=True)
class Pairs:
    place: int
    recipients: Questions
    donors: Questions

    def __len__(self) -> int:
        return len(self.recipients)

    def __getitem__(self, rows: slice | Mask | Integers) -> "Pairs":
        return Pairs(self.place, self.recipients[rows], self.donors[rows])

    @cached_property
    def original(self) -> NDArray[np.int64]:
        return answer(self.recipients)[:, self.place].astype(np.int64)

    @cached_property
    def counterfactual(self) -> NDArray[np.int64]:
        return answer(self.donors)[:, self.place].astype(np.int64)

    def obeyed(self, out: Tensor) -> Mask:
        """Whether logits `[pair, 1, output]` give the algorithm's counterfactual digit."""
        return np.asarray(out[:, 0].numpy().argmax(-1) == self.counterfactual)

    def leaks(self, layout: Layout) -> Mask:
        """Where the answer digits already written differ: teacher forcing then tells the model of
        the change by a second route."""
        written = layout.visible_places(self.place)
        return np.asarray((answer(self.recipients) != answer(self.donors))[:, written].any(1))

    def leak_free(self, layout: Layout) -> "Pairs":
        return self[~self.leaks(layout)]


def halves(config: AnyConfig, variable: Variable, count: int) -> tuple[Pairs, Pairs]:
    """About `count` pairs to search on, and as many to test on, with no recipient in common."""
    task = BASE_TASKS.index(variable.task)
    rng = default_rng([Stream.INTERCHANGE_PAIRS, variable.place, variable.column, task])
    pairs = Pairs(
        variable.place, *draw_pairs(rng, config.operation, 2 * count, config.digits, variable)
    )
    first = half(rng, pairs.recipients)
    return pairs[first], pairs[~first]


class Interchange:
    """One model on one set of pairs. The passes that its interventions share are run once."""

    def __init__(self, model: AnyModel, pairs: Pairs) -> None:
        self.pairs = pairs
        self.patcher = make_patcher(model, pairs.recipients, [pairs.place], pairs.donors)

    def head_accuracy(self, heads: Sequence[int]) -> float:
        """Heads are numbered through the whole model: layer * heads + index."""
        return float(self.pairs.obeyed(self.patcher.with_donor_units(heads)).mean())

    def direction_accuracy(self, directions: Tensor) -> float:
        """Of orthonormal directions in the residual stream, before the last neurons."""
        return float(self.pairs.obeyed(self.patcher.with_donor_directions(directions)).mean())

    def obeyed(self, neurons: Neurons) -> Mask:
        """Which pairs obey their donor when these neurons take the donor's values."""
        return self.pairs.obeyed(self._neuron_patch(neurons))

    def unmoved(self, neurons: Neurons) -> Mask:
        """Which pairs keep their own digit then."""
        said = self._neuron_patch(neurons)[:, 0].numpy().argmax(-1)
        return np.asarray(said == self.pairs.original)

    def attributions(self) -> NDArray[np.float32]:
        """`[pair, neuron]`: to first order, how far the donor's value moves the digit its way."""
        toward, away = map(torch.from_numpy, (self.pairs.counterfactual, self.pairs.original))
        return self.patcher.attributions(toward, away).nan_to_num_(0, 0, 0).numpy()

    @cached_property
    def _neuron_patch(self) -> Patch:
        return self.patcher.neuron_patch("donor")
