"""What the low places compete for: remove a rival, stop the sharing, or move the top's carry."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
import torch
from numpy.random import default_rng
from numpy.typing import NDArray

from carrylens.arithmetic.addition import carries, samplers
from carrylens.experiments.order.streams import Stream
from carrylens.experiments.order.trials.grafts import ATTENTION, PARTS
from carrylens.model.fast.folded import folded_forward
from carrylens.model.transformer import Model, digit_loss
from carrylens.runs.recipe import Recipe
from carrylens.training import drops as rule
from carrylens.training.data import Batch
from carrylens.training.drops import Drops, drop_table
from carrylens.training.optimiser import ADAM_EPS
from carrylens.training.trial import Trial, low_dropped, new_trial

NO_WINNER, NO_LAST = "no loss on the winner", "no loss on the last"
OWN_POSITIONS, OWN_REST = "own position vectors", "own neurons and values"
LATE = 1.5  # the second drop is late if it takes this many times the steps of the first
MOVED_COLUMN = 1  # its place is the commonest winner, and so has the most to lose


def without_a_rival(recipe: Recipe, seed: int, ordinary: Drops) -> pd.DataFrame:
    """Each trial runs until the runner-up's turn: the first drop if the winner is gone."""
    order, losses = np.argsort(rule.low(ordinary), kind="stable"), {}
    for name, gone, turn in ((NO_WINNER, order[0], 1), (NO_LAST, order[-1], 2)):
        weights = tuple(float(place != gone) for place in range(recipe.digits + 1))
        trial = new_trial(recipe, seed, place_weights=weights)
        losses[name] = trial.train_until(low_dropped(turn)).losses
    return drop_table(losses)


def without_sharing(recipe: Recipe, seed: int, ordinary: Drops) -> pd.DataFrame:
    """From the top place's drop on, each low place trains its own copy of some weights."""
    start = new_trial(recipe, seed).train_to(rule.top(ordinary))
    rest = [name for name in start.model.weights if name not in PARTS[ATTENTION]]
    copied = {OWN_POSITIONS: ["pos_embed.W_pos"], OWN_REST: rest}
    return drop_table({name: with_own_copies(start.fork(), own) for name, own in copied.items()})


def with_own_copies(trial: Trial, names: Sequence[str]) -> NDArray[np.float64]:
    """The losses from step 0, until the second low place has dropped or is late."""
    recipe, config, shared = trial.recipe, trial.state.model.config, trial.state.model.weights
    *low, top, leading = config.layout.positions
    copies = [{name: shared[name].detach().clone().requires_grad_() for name in names} for _ in low]
    readers = [(Model(config, shared | own), [at]) for own, at in zip(copies, low, strict=True)]
    readers.append((Model(config, shared), [top, leading]))
    optimiser, losses = _optimiser(trial, [shared, *copies]), list(trial.losses)
    for tokens, digits in islice(trial.batches, recipe.steps - trial.step):
        logits = torch.cat([folded_forward(model, tokens, at) for model, at in readers], dim=1)
        by_place = digit_loss(logits, digits).mean(0)
        optimiser.zero_grad()
        torch.autograd.backward(by_place.mean())
        optimiser.step()
        losses.append(by_place.detach().numpy())
        drops = rule.drop_steps(np.array(losses))
        is_late = len(losses) > LATE * rule.nth_low(drops, 1) + rule.WINDOW
        if is_late or low_dropped(2)(drops):
            break
    return np.array(losses)


def _optimiser(trial: Trial, groups: Sequence[dict[str, torch.Tensor]]) -> torch.optim.AdamW:
    """Each copy of a weight goes on with the original's moments, at the recipe's full rate."""
    recipe, named = trial.recipe, [pair for group in groups for pair in group.items()]
    betas, decay = (recipe.beta1, recipe.beta2), recipe.weight_decay
    weights = [weight for _, weight in named]
    optimiser = torch.optim.AdamW(weights, recipe.lr, betas, ADAM_EPS, decay, fused=True)
    for name, weight in named:
        optimiser.state[weight] = {
            "step": torch.tensor(float(trial.step)),
            "exp_avg": trial.state.first_moments[name].clone(),
            "exp_avg_sq": trial.state.second_moments[name].clone(),
        }
    return optimiser


def with_carry_moved(recipe: Recipe, seed: int) -> pd.DataFrame:
    """A trial, under the column's number, for each column that the top place's carry comes from.

    With the column just under the top, that is true addition but for the top's cascades.
    """
    losses = {}
    for column in (recipe.digits - 2, MOVED_COLUMN):
        trial = new_trial(recipe, seed)
        trial.batches = batches_with_carry_from(recipe, seed, column)
        losses[str(column)] = trial.train_until(low_dropped(1)).losses
    return drop_table(losses)


def batches_with_carry_from(recipe: Recipe, seed: int, column: int) -> Iterator[Batch]:
    """The two leftmost digits take their carry from this column. The others are true."""
    rng, layout = default_rng([seed, Stream.OTHER_QUESTIONS]), recipe.model_config().layout
    while True:
        questions = samplers.uniform(rng, recipe.batch_size, recipe.digits)
        sums, digits = questions.a + questions.b, carries.answer(questions).astype(np.int64)
        digits[:, -1], digits[:, -2] = np.divmod(sums[:, -1] + (sums[:, column] >= 10), 10)
        yield torch.from_numpy(layout.tokens(questions, digits)), torch.from_numpy(digits)
