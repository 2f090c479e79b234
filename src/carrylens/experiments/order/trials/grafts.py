"""Which weights make a phase change: graft them in from after it, or freeze them before it."""

import pandas as pd

from carrylens.runs.recipe import Recipe
from carrylens.training import drops as rule
from carrylens.training.drops import Drops, drop_table
from carrylens.training.trial import new_trial, place_dropped

ATTENTION, NEURONS = "attention", "neurons"
PARTS = {
    # The weights that aim the heads. A position's query and a digit's key come mostly from W_pos.
    ATTENTION: ("pos_embed.W_pos", "blocks.0.attn.W_Q", "blocks.0.attn.W_K"),
    NEURONS: tuple(f"blocks.0.mlp.{name}" for name in ("W_in", "b_in", "W_out", "b_out")),
}
BEFORE, AFTER = 80, 40  # steps from the winner's drop to the fork, and to the donor
PATIENCE = 4  # a trial waits this many times as long as the winner ordinarily does


def grafts(recipe: Recipe, seed: int, ordinary: Drops) -> pd.DataFrame:
    """Trials such as "graft attention" and "freeze neurons". None if there is no winner."""
    winner, drop = rule.winner(ordinary), rule.nth_low(ordinary, 1)
    if winner is None or drop < BEFORE:
        return drop_table({})
    before = new_trial(recipe, seed).train_to(drop - BEFORE)
    donor = before.fork().train_to(drop + AFTER).model
    trials = {f"graft {part}": before.graft(donor, names) for part, names in PARTS.items()}
    trials |= {f"freeze {part}": before.fork(frozen=names) for part, names in PARTS.items()}
    done, last = place_dropped(winner), before.step + PATIENCE * BEFORE
    return drop_table({name: t.train_until(done, last).losses for name, t in trials.items()})
