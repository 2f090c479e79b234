"""Which runs a study is made of."""

from collections.abc import Container, Mapping, Sequence
from itertools import count
from typing import Any

from carrylens.claims import CLAIMS
from carrylens.errors import InputError
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import TRAINING, Run
from carrylens.studies.folder import Member, fingerprint
from carrylens.training import data
from carrylens.training.presets import PRESETS, preset_recipe

FULL = "full"
MAX_SEEDS = 1000


def plan_training(presets: Sequence[str], seeds: int, settings: Mapping[str, Any]) -> list[Member]:
    """Seeds 0, 1, ... of each preset. `full` stands for every preset that some claim needs."""
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds must be from 1 to {MAX_SEEDS}, not {seeds}")
    for preset in set(presets) - {FULL, *PRESETS}:
        raise InputError(f"unknown preset {preset!r}; choose from {FULL}, {', '.join(PRESETS)}")
    needed = [preset for claim in CLAIMS for preset in claim.needs.presets]
    names = [name for preset in presets for name in (needed if preset == FULL else [preset])]
    recipes = {name: preset_recipe(name, settings) for name in names}
    for recipe in recipes.values():
        data.train_set(recipe, 0)  # an impossible set is refused before any folder is made
    return [
        Member(f"{name}-{seed}", name, recipe.digits, recipe, seed)
        for name, recipe in recipes.items()
        for seed in range(seeds)
    ]


def plan_given(runs: Sequence[Run]) -> list[Member]:
    """Runs with one recipe form a group; any other model stands alone."""
    members: dict[str, Member] = {}
    groups: dict[Recipe | str, str] = {}
    for run in runs:
        if run.status == TRAINING:
            raise InputError(f"{run.path} has not finished training; resume it first")
        mark = fingerprint(run)
        for other in members.values():
            if other.fingerprint == mark:
                raise InputError(f"{run.path} is the same model as {other.name}; give it once")
        name = _unused(run.name, members)
        key = run.recipe or name
        if key not in groups:
            groups[key] = _unused(run.origin if run.recipe else name, groups.values())
        members[name] = Member(name, groups[key], run.config.digits, run.recipe, run.seed, mark)
    return list(members.values())


def _unused(name: str, taken: Container[str]) -> str:
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(name for name in names if name not in taken)
