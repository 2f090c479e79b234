"""Runs that were not trained here, and that their owner declares to be seeds of one recipe.

How they were trained cannot be checked. What can be is that they are alike, and are not one run.
"""

import warnings
from collections.abc import Sequence
from dataclasses import fields
from itertools import combinations

from carrylens.exchange.stored.storing import are_unrelated
from carrylens.model.config import ModelConfig
from carrylens.runs.run import Run
from carrylens.support.errors import InputError, InputWarning
from carrylens.support.text import printable


def recipe_names(runs: Sequence[Run], seeds_of: str | Sequence[str] | None) -> list[str | None]:
    """The recipe that is declared for each run. One name stands for them all."""
    if seeds_of is None:
        return [None] * len(runs)
    names = list(seeds_of) if isinstance(seeds_of, list | tuple) else [seeds_of]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f'seeds_of is a name for the recipe, such as "mine", not {seeds_of!r}')
    if len(names) not in (1, len(runs)):
        raise InputError(f"seeds_of needs one name, or one for each of the {len(runs)} runs")
    each = [printable(str(name).strip()) for name in names] * (len(runs) // len(names))
    for name in dict.fromkeys(each):
        _require_seeds([run for run, own in zip(runs, each, strict=True) if own == name])
    return list(each)


def _require_seeds(runs: Sequence[Run]) -> None:
    for run in runs:
        if run.recipe is not None:
            raise InputError(
                f"{run.path} was trained here, so its recipe is known: give it without seeds_of"
            )
    longest = max(runs, key=lambda run: len(run.history_steps))
    theirs = _description(longest)
    for run in runs:
        refusal = f"{run.name} and {longest.name} cannot be seeds of one recipe"
        for name, value in _description(run).items():
            if value != theirs.get(name):
                raise InputError(
                    f"{refusal}: {name} is {value} in one, and {theirs.get(name)} in the other"
                )
        # Charts compare the seeds step by step. One may end sooner, or have a few extra scorings.
        shared = set(run.history_steps) & set(longest.history_steps)
        if len(shared) < len(run.history_steps) / 2:
            raise InputError(f"{refusal}: their histories were scored at different steps")
    _warn_of_relatives([run for run in runs if run.checkpoints])


def _description(run: Run) -> dict[str, object]:
    """What seeds have in common."""
    config = run.config
    kind = {"the kind of run": _kind(run), "layout": config.layout}
    if isinstance(config, ModelConfig):
        return kind | {setting.name: getattr(config, setting.name) for setting in fields(config)}
    kind |= {"outputs": config.outputs, "sites": config.sites}
    if run.checkpoints and (parameters := run.model().parameters) is not None:
        kind["the number of weights"] = sum(w.numel() for w in parameters.values())
    return kind


def _kind(run: Run) -> str:
    if run.tracked_steps:
        return "tracked, with its model" if run.checkpoints else "tracked"
    return "a history" if run.has_history else run.config.kind


def _warn_of_relatives(runs: Sequence[Run]) -> None:
    """Checkpoints of one run would agree on everything, and so pass for strong evidence."""
    embeddings = {index: run.model().embedding for index, run in enumerate(runs)}
    for first, second in combinations(embeddings, 2):
        one, other = embeddings[first], embeddings[second]
        if one is not None and other is not None and not are_unrelated(one, other):
            warnings.warn(
                f"{runs[first].name} and {runs[second].name} have much the same token embedding. "
                "If they began from the same weights, they are not independent seeds, and the "
                "intervals are too narrow",
                InputWarning,
                stacklevel=6,
            )
            return
