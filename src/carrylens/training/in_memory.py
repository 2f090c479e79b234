"""Whole runs that leave no files, for a study that keeps only their tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from carrylens.model.transformer import Model
from carrylens.runs.held import HeldRun
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import COMPLETE, DIVERGED, Run
from carrylens.support.errors import UnmeasurableError
from carrylens.training import data, lengths
from carrylens.training.machine import choose_device, cpu_threads
from carrylens.training.optimiser import stacked_state, unstacked
from carrylens.training.trial import Trial, new_trial

STRETCH = 100  # steps, after which the weights are copied in case the next ones diverge


@dataclass(frozen=True)
class MemoryRun(HeldRun):
    """It has its last model and its training losses, but no test scores."""

    batch_losses: NDArray[np.float32] = field(kw_only=True, repr=False, compare=False)

    def _history(self, name: str) -> pd.DataFrame:
        if name != "train":
            raise UnmeasurableError("a run that was trained in memory has no test scores")
        table = pd.DataFrame(self.batch_losses).add_prefix("place_")
        return table.rename_axis("step").reset_index()


@torch.inference_mode(False)
@torch.enable_grad()
def train_in_memory(recipe: Recipe, seeds: Sequence[int], origin: str, device: str) -> list[Run]:
    """One seed on the CPU ends with the very weights of `carrylens.train` on one thread.

    Several seeds are stacked, as suits a GPU, and then round differently.
    """
    chosen = choose_device(device)
    is_alone = len(seeds) == 1 and chosen.type == "cpu"
    trial = new_trial(recipe, seeds[0]) if is_alone else _stack(recipe, seeds, chosen)
    states = [trial.state] if is_alone else [unstacked(trial.state, i) for i in range(len(seeds))]
    finite = [(0, state.model.detached()) for state in states]  # each seed's last, with its step
    with cpu_threads(1):
        while trial.step < recipe.steps and any(step == trial.step for step, _ in finite):
            trial.train_to(trial.step + STRETCH)
            for index, state in enumerate(states):
                if all(weight.isfinite().all() for weight in state.model.weights.values()):
                    finite[index] = trial.step, state.model.detached()
    losses = trial.losses.reshape(trial.step, len(seeds), -1).astype(np.float32)
    return [
        _as_run(recipe, seed, origin, losses[:, index], *finite[index])
        for index, seed in enumerate(seeds)
    ]


def _stack(recipe: Recipe, seeds: Sequence[int], device: torch.device) -> Trial:
    """Its weights and batches have the seed as their first axis, and its losses as their second."""
    state = stacked_state([data.initial_model(recipe, seed) for seed in seeds], device)
    streams = [data.batches(recipe, seed, 0) for seed in seeds]
    batches = (data.stacked(by_seed, 0) for by_seed in zip(*streams, strict=True))
    return Trial(recipe, seeds[0], state, batches, np.empty((0, len(seeds), recipe.place_count)))


def _as_run(
    recipe: Recipe, seed: int, origin: str, losses: NDArray[np.float32], kept: int, model: Model
) -> Run:
    is_finite = lengths.is_finite(recipe, 0, losses)
    step = len(losses) if is_finite.all() else int(is_finite.argmin())
    status = COMPLETE if step == kept == recipe.steps else DIVERGED
    return MemoryRun(
        Path(f"{origin}-{seed}"),
        model.config,
        origin,
        status,
        step,
        (kept,),
        recipe,
        seed,
        held=model.to("cpu"),
        batch_losses=losses[:step],
    )
