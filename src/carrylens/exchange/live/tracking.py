"""Record a model's curves from inside its owner's training loop."""

import math
import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from carrylens.exchange.history import History, Scores, history_tables, questions_for, score_step
from carrylens.exchange.layout_check import better_layout
from carrylens.exchange.live.site_names import Sites
from carrylens.exchange.live.wrapping import require_causal, wrap_module
from carrylens.exchange.scoring import WORKS
from carrylens.model.token_ids import token_ids
from carrylens.runs.held import HeldRun
from carrylens.runs.run import COMPLETE, DIVERGED, MANIFEST, Run, load_run, save_manifest
from carrylens.support.errors import InputError, InputWarning, require_count
from carrylens.support.files import owning, write_table

MAX_STEP = 10**12
FIRST_LAYOUT_CHECK = 1000  # a step; the search costs as much as several scorings
EARLY_STEPS = 100  # the leading digit can be learnt within these, so they are scored densely


class Tracker:
    """Score a module on held-out questions while you train it, and keep the curves as a run.

    Make one before the loop, and call `step()` after each step of the optimiser. `out` is a whole
    run after every scoring, so nothing needs closing. Training is not affected.

    layout, digits, operation, sites, heads, zero_token, sign_tokens: as for `wrap`.
    every: the steps from one scoring to the next. By default this grows as the root of the step.
    start_step: the steps already taken, if the loop goes on from a checkpoint of yours. What `out`
        holds from that step on is replaced, and a tracker that was writing there can go no further.
    """

    def __init__(
        self,
        module: nn.Module,
        *,
        out: str | os.PathLike[str],
        layout: str | None = None,
        digits: int | None = None,
        operation: str | None = None,
        sites: Sites | None = None,
        heads: int | None = None,
        zero_token: int = 0,
        sign_tokens: tuple[int, int] | None = None,
        every: int | None = None,
        start_step: int = 0,
    ) -> None:
        if not isinstance(module, nn.Module):
            raise InputError(
                "a Tracker needs losses, and so a PyTorch module from token ids to logits, not a "
                f"{type(module).__name__}"
            )
        if every is not None:
            require_count("every", every, MAX_STEP)
        if start_step != 0:
            require_count("start_step", start_step, MAX_STEP)
        ids = token_ids(zero_token, sign_tokens)
        self._model = wrap_module(module, layout, digits, operation, sites, heads, ids)
        self._questions = questions_for(self._model.config.layout)
        self._out, self._every, self._steps_taken = Path(out).resolve(), every, int(start_step)
        self._status, self._next_layout_check = COMPLETE, FIRST_LAYOUT_CHECK
        self._history = self._history_so_far()
        self._last_saved = self._saved_losses()
        self._record()

    def step(self) -> None:
        """Count one step of training, and score the module if that is due."""
        self._steps_taken += 1
        if self._status == COMPLETE and self._is_due(self._steps_taken):
            self._record()

    @property
    def run(self) -> Run:
        """The curves up to this step, together with the module itself, as from `wrap`."""
        if self._status == COMPLETE and self._steps_taken not in self._history:
            self._record()
        self._require_no_successor()
        stored = self._stored_run()
        if self._status == DIVERGED:  # the module is no longer the one that was last scored
            return stored
        return HeldRun(**vars(replace(stored, checkpoints=(stored.step,))), held=self._model)

    def _is_due(self, step: int) -> bool:
        """By default, at each square and halfway to the next: 140 times in 3,000 steps."""
        if self._every is not None:
            return step % self._every == 0
        if step < EARLY_STEPS:
            return step % 2 == 0
        root = math.isqrt(step)
        return step - root**2 in (0, root)

    def _history_so_far(self) -> History:
        if not (self._out / MANIFEST).exists():
            return {}
        there, start = load_run(self._out), self._steps_taken
        if not there.tracked_steps or there.config.layout != self._model.config.layout:
            raise InputError(f"{self._out} already holds another run; choose a new folder")
        if start == 0 and there.step > 0:
            raise InputError(
                f"{self._out} already holds a run, tracked up to step {there.step}. Choose a new "
                "folder, or to go on from a checkpoint of that run, give its step as start_step"
            )
        if start <= there.tracked_steps[0]:
            return {}
        tables = there.losses().set_index("step"), there.heldout(), there.answers()
        kept = tuple(step for step in there.tracked_steps if step < start)
        with owning(self._out, MANIFEST):  # before the tables are cut, in case of a kill
            save_manifest(replace(there, step=kept[-1], tracked_steps=kept))
        return {step: _scores_at(step, *tables) for step in kept}

    @torch.no_grad()
    def _record(self) -> None:
        step = self._steps_taken
        scores = score_step(self._model, self._questions, step)
        if np.isfinite(scores.place_losses).all():
            require_causal(self._model)  # small starting weights can hide a missing mask
            self._history[step] = scores
            if scores.best_accuracy < WORKS and step >= self._next_layout_check:
                self._check_layout()
        elif not self._history:
            raise InputError("the module's loss is infinite or NaN, so it has no curves to record")
        else:
            self._status = DIVERGED
            message = f"the loss is not finite at step {step}, so the tracked run ends before it"
            warnings.warn(message, InputWarning, stacklevel=4)
        self._save()

    def _check_layout(self) -> None:
        """With a wrong layout, the curves would only show a model that never learns."""
        self._next_layout_check = 2 * self._steps_taken
        if hint := better_layout(self._model, self._model.ids):
            warnings.warn(f"at step {self._steps_taken}, {hint}", InputWarning, stacklevel=5)

    def _save(self) -> None:
        with owning(self._out, MANIFEST):
            self._require_no_successor()
            run = self._stored_run()
            if not (self._out / MANIFEST).exists():
                # Claim the folder first, or tables left by a kill would pass for someone else's.
                save_manifest(run)
            try:
                for name, table in history_tables(self._model.config.layout, self._history).items():
                    write_table(self._out / f"{name}.csv", table)
            finally:  # a loop that was interrupted here may go on
                self._last_saved = self._saved_losses()
            save_manifest(run)

    def _require_no_successor(self) -> None:
        """A tracker is never closed, so it cannot keep a lock. It sees instead if another wrote."""
        if self._saved_losses() not in (None, self._last_saved):
            raise InputError(
                f"another Tracker has written to {self._out} since this one did, and its rows "
                "would be lost. Use the newer one, or give each a folder of its own"
            )

    def _saved_losses(self) -> bytes | None:
        path = self._out / "train.csv"
        return path.read_bytes() if path.is_file() else None

    def _stored_run(self) -> Run:
        steps, origin = tuple(self._history), f"tracked {type(self._model.module).__name__}"
        return Run(
            self._out, self._model.config, origin, self._status, steps[-1], (), tracked_steps=steps
        )


def _scores_at(
    step: int, losses: pd.DataFrame, cases: pd.DataFrame, answers: pd.DataFrame
) -> Scores:
    def rows(table: pd.DataFrame) -> list[tuple[object, ...]]:
        return list(table[table.step == step].itertuples(index=False, name=None))

    return Scores(losses.loc[[step]].to_numpy()[0].tolist(), rows(cases), rows(answers))
