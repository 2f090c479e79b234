"""Which runs a study is made of."""

import math
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import count, islice, product
from typing import Any

from carrylens.addition.samplers import require_seed
from carrylens.claims import CLAIMS
from carrylens.errors import InputError, require_count
from carrylens.runs.lists import plain_value, setting_text
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import TRAINING, Run, fingerprint
from carrylens.studies.folder import Member
from carrylens.training import data
from carrylens.training.presets import PRESETS, preset_recipe

FULL = "full"
SEEDS = 8
MAX_SEEDS = 1000
MAX_RUNS = 10_000
_LONGEST_NAME = 120


def plan_training(
    presets: Sequence[str],
    seeds: int | Iterable[int] | None,
    settings: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]] | None = None,
) -> list[Member]:
    """The same seeds of each preset at each point of the grid.

    `full` stands for every preset that some claim needs.
    """
    chosen = _seeds(SEEDS if seeds is None else seeds)
    presets = [preset.strip().lower() for preset in presets]
    unknown = [preset for preset in presets if preset not in (FULL, *PRESETS)]
    if unknown:
        raise InputError(f"unknown preset {unknown[0]!r}; choose from {FULL}, {', '.join(PRESETS)}")
    needed = [preset for claim in CLAIMS for preset in claim.needs.presets]
    names: list[str] = []
    for preset in presets:
        names += needed if preset == FULL else [preset]
    names = list(dict.fromkeys(names))
    grid = {name: plain_value(values) for name, values in (grid or {}).items()}
    _require_grid(grid, settings, len(names) * len(chosen))

    recipes: dict[str, Recipe] = {}
    for name, values in product(names, product(*grid.values())):
        point = dict(zip(grid, values, strict=True))
        recipe = preset_recipe(name, {**settings, **point})
        label = _label(name, point, recipe)
        if label in recipes:
            raise InputError(f"the grid has {label} twice")
        recipes[label] = recipe
        data.train_set(recipe, 0)  # an impossible set is refused before any folder is made
    stems: dict[str, str] = {}
    for label in recipes:
        stems[_unused(re.sub(r"[^\w.=-]+", "_", label)[:_LONGEST_NAME], stems)] = label
    return [
        Member(f"{stem}-{seed}", label, recipes[label].digits, recipes[label], seed)
        for stem, label in stems.items()
        for seed in chosen
    ]


def _label(preset: str, point: Mapping[str, Any], recipe: Recipe) -> str:
    """Such as "quick lr=0.01 place_weights=4,1,1". A list reads the same however it was given."""
    words = [preset]
    for name, given in point.items():
        value = getattr(recipe, name)
        words.append(f"{name}={setting_text(name, value) if isinstance(value, tuple) else given}")
    return " ".join(words)


def _seeds(asked: int | Iterable[int]) -> list[int]:
    """A count stands for the seeds from 0 up. A list is sorted, as its order means nothing."""
    if isinstance(asked, str) or not isinstance(asked, Iterable):
        require_count("seeds", asked, MAX_SEEDS)
        return list(range(int(asked)))
    seeds = list(islice(asked, MAX_SEEDS + 1))
    if not 1 <= len(seeds) <= MAX_SEEDS:
        raise InputError(f"a list of seeds must hold from 1 to {MAX_SEEDS:,} of them")
    for seed in seeds:
        require_seed(seed)
        if seeds.count(seed) > 1:
            raise InputError(f"the seed {seed} is given twice")
    return sorted(int(seed) for seed in seeds)


def _require_grid(grid: Mapping[str, Sequence[Any]], settings: Container[str], each: int) -> None:
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise InputError(f"the grid's {name} must be a list of values, not {values!r}")
        if name in settings:
            raise InputError(f"{name} is both set and varied by the grid")
    if (runs := each * math.prod(len(values) for values in grid.values())) > MAX_RUNS:
        raise InputError(f"this study has {runs:,} runs; the limit is {MAX_RUNS:,}")


def plan_given(runs: Sequence[Run]) -> list[Member]:
    """Runs with one recipe form a group; any other model stands alone."""
    members: dict[str, Member] = {}
    groups: dict[Recipe | str, str] = {}
    for run in runs:
        if run.status == TRAINING:
            raise InputError(f"{run.path} has not finished training; resume it first")
        mark = fingerprint(run.model())
        for other in members.values():
            if other.fingerprint == mark:
                raise InputError(f"{run.path} is the same model as {other.name}; give it once")
        name = _unused(run.name, members)
        key = run.recipe or name
        if key not in groups:
            groups[key] = _unused(run.origin if run.recipe else name, groups.values())
        history = run.has_history and run.recipe is None
        members[name] = Member(
            name, groups[key], run.config.digits, run.recipe, run.seed, mark, history
        )
    return list(members.values())


def _unused(name: str, taken: Container[str]) -> str:
    names = (f"{name}~{number}" if number > 1 else name for number in count(1))
    return next(name for name in names if name not in taken)
