"""The smallest set of neurons found for each task, beside a subspace that does as well."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.random import default_rng
from torch import Tensor

from carrylens.arithmetic.operations.choices import depth
from carrylens.arithmetic.operations.pairs import Variable
from carrylens.arithmetic.tasks import BASE_ADD, DIGIT_TASKS, FORCE_CARRY
from carrylens.instruments.circuits.head_roles import CAUSAL
from carrylens.instruments.circuits.interchange import MIN_PAIRS, Interchange, Pairs, halves
from carrylens.model.any_model import AnyModel
from carrylens.model.config import AnyConfig
from carrylens.model.fast.patching import Neurons
from carrylens.model.interventions import require_every_layer, require_site
from carrylens.support.streams import Stream

PAIRS = 2000  # enough to meet a neuron that serves one digit pair in a hundred
KEEP = 0.98  # a set does this share of what all neurons do together
GROWTH = 0.25  # each round of the search adds this share of the set so far
FEW = 8
RANKS = (1, 2, 4, FEW)
FEW_ENOUGH = 0.9  # the interchange accuracy at which a task is said to live in something


@dataclass(frozen=True)
class NeuronSet:
    """Interchange accuracies are on held-out, leak-free pairs; NaN if the layout has none."""

    place: int
    task: str
    neurons: Neurons  # in the order found; empty unless they are causal
    accuracy: float
    random: float  # the control: as many random neurons
    by_size: dict[int, float]  # of the first so many neurons, or of the whole set if it is smaller
    by_rank: dict[int, float]  # of so many directions in the residual stream, before the neurons

    @property
    def lives_in(self) -> str:
        if not self.by_size:
            return "not tested"
        if any(score >= FEW_ENOUGH for size, score in self.by_size.items() if size <= FEW):
            return "a few neurons"
        for rank, score in self.by_rank.items():
            if score >= FEW_ENOUGH:
                return "one direction" if rank == 1 else f"{rank} directions"
        return "many neurons" if len(self.neurons) else "not found"


def task_pairs(config: AnyConfig, place: int, task: str) -> tuple[Pairs, Pairs]:
    """Pairs whose digit differs by this task alone. UseSum9's are depth 2 against a near miss."""
    column = config.operation.columns_below(config.digits, place) - DIGIT_TASKS.index(task)
    if task != BASE_ADD:
        return halves(config, Variable(place, FORCE_CARRY, column), PAIRS)
    search, test = halves(config, Variable(place, BASE_ADD, place), 2 * PAIRS)
    search, test = (p[np.asarray(depth(p.recipients)[:, place] == 0)] for p in (search, test))
    return search, test


def neuron_sets(model: AnyModel) -> list[NeuronSet]:
    config = model.config
    require_every_layer(config, "mlp.post")
    require_site(config, "resid_mid", config.layers - 1, None)
    return [
        _neuron_set(model, p, task)
        for p in config.places
        for task in config.operation.tasks_at(config.digits, p)
    ]


def _neuron_set(model: AnyModel, place: int, task: str) -> NeuronSet:
    # The search keeps the pairs that leak, or it would miss the neurons that serve a Sum9 column.
    search_pairs, test_pairs = task_pairs(model.config, place, task)
    test_pairs = test_pairs.leak_free(model.config.layout)
    if len(test_pairs) < MIN_PAIRS:
        return NeuronSet(place, task, np.arange(0), np.nan, np.nan, {}, {})
    search, test = Interchange(model, search_pairs), Interchange(model, test_pairs)
    neurons, directions = _search(search), main_directions(search)
    obeyed, total = test.obeyed, model.config.layers * model.config.d_mlp
    accuracy = float(obeyed(neurons).mean())
    random = default_rng([Stream.RANDOM_NEURON_SETS, place]).permutation(total)[: len(neurons)]
    return NeuronSet(
        place,
        task,
        neurons if accuracy >= CAUSAL else neurons[:0],
        accuracy,
        float(obeyed(random).mean()),
        {2**i: float(obeyed(neurons[: 2**i]).mean()) for i in range(total.bit_length())},
        {rank: test.direction_accuracy(directions[:rank]) for rank in RANKS},
    )


def _search(search: Interchange) -> Neurons:
    """Keep adding the neurons that help most on the pairs that still disobey."""
    obeyed, effects = search.obeyed, search.attributions()
    attainable = obeyed(np.arange(effects.shape[1]))
    target = KEEP * attainable.mean()
    chosen, before = np.arange(0), 0
    while (right := obeyed(chosen)).mean() < target and len(chosen) < effects.shape[1]:
        helps = (attainable & ~right).astype(np.float32) @ effects
        helps[chosen] = -np.inf
        count = min(math.ceil(GROWTH * len(chosen) + 0.5), effects.shape[1] - len(chosen))
        # Where no neuron helps to first order, the least harmful go in, so the search always ends.
        count = min(count, int((helps > 0).sum()) or count)
        chosen, before = np.append(chosen, np.argsort(-helps, kind="stable")[:count]), len(chosen)
    # The last round may have added more than it took.
    sizes = range(before, len(chosen))
    enough = bisect_left(sizes, True, key=lambda n: obeyed(chosen[:n]).mean() >= target)
    return chosen[: before + enough]


def main_directions(search: Interchange) -> Tensor:
    """Those in which donors differ, as the last layer's neurons see it: rows, the largest first."""
    shift = search.patcher.stream_shift()[:, 0].double().nan_to_num(0, 0, 0)
    directions: Tensor = torch.linalg.eigh(shift.T @ shift).eigenvectors.flip(1).T
    return directions


def set_table(sets: Sequence[NeuronSet]) -> pd.DataFrame:
    return pd.DataFrame(
        {"place": s.place, "task": s.task, "set_size": len(s.neurons)}
        | {"interchange_accuracy": s.accuracy, "random": s.random}
        | {
            "few_neurons": s.by_size.get(FEW, s.accuracy),
            "few_directions": s.by_rank.get(FEW, np.nan),
        }
        | {"lives_in": s.lives_in}
        for s in sets
    )


def member_table(model: AnyModel, sets: Sequence[NeuronSet]) -> pd.DataFrame:
    rows = [
        (s.place, s.task, rank, *divmod(neuron, model.config.d_mlp))
        for s in sets
        for rank, neuron in enumerate(s.neurons.tolist())
    ]
    return pd.DataFrame(rows, columns=["place", "task", "rank", "layer", "neuron"])


def sweep_table(sets: Sequence[NeuronSet]) -> pd.DataFrame:
    rows = [
        (s.place, s.task, basis, size, accuracy)
        for s in sets
        for basis, scores in (("neurons", s.by_size), ("directions", s.by_rank))
        for size, accuracy in scores.items()
    ]
    return pd.DataFrame(
        rows, columns=["place", "task", "basis", "set_size", "interchange_accuracy"]
    )
