"""All that a study measures about one run, as named tables. Claims and charts use only these."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import pandas as pd

from carrylens.addition.families import families
from carrylens.addition.tasks import SUM9
from carrylens.analysis.ablation import ablation_table
from carrylens.analysis.accuracy import evaluate
from carrylens.analysis.attention import attention
from carrylens.analysis.circuit import find_circuit
from carrylens.analysis.generalisation import recall
from carrylens.analysis.head_roles import head_groups
from carrylens.analysis.independence import independence
from carrylens.analysis.mistakes import find_mistakes
from carrylens.analysis.neurons import neuron_table
from carrylens.analysis.phases import cascade_phases, late_changes, run_phases
from carrylens.analysis.portraits import digit_maps, head_outputs
from carrylens.analysis.probes import probe_table
from carrylens.analysis.timeline import mastery
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import Run

QUESTIONS = 50_000


@dataclass(frozen=True)
class Results:
    name: str
    seed: int | None
    status: str
    tables: Mapping[str, pd.DataFrame]

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.tables[table]


@dataclass(frozen=True)
class Group:
    """The seeds of one recipe, or a single model that was not trained here."""

    name: str
    digits: int
    recipe: Recipe | None
    runs: tuple[Results, ...]

    def has(self, *tables: str) -> bool:
        return all(table in run.tables for run in self.runs for table in tables)


def with_curricula(plain: Group, groups: Sequence[Group]) -> list[Group]:
    """The groups whose recipe is this one's but for a curriculum."""
    return [
        group
        for group in groups
        if group.recipe and group.recipe.curriculum and group.has("mastery")
        if replace(group.recipe, curriculum="") == plain.recipe
    ]


def measure(run: Run, have: Callable[[str], bool]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table that applies to the run, skipping those that `have` says are done."""
    model, digits = run.model(), run.config.digits
    scores = cache(lambda: evaluate(model, QUESTIONS))
    phases = cache(lambda: run_phases(run))
    groups = cache(lambda: head_groups(model))
    circuit = cache(lambda: find_circuit(model, groups()))
    mistakes = cache(lambda: find_mistakes(model))
    overall = ("questions", "accuracy", "low", "high", "loss")
    makers: dict[str, Callable[[], pd.DataFrame]] = {
        "accuracy": lambda: pd.DataFrame([{key: getattr(scores(), key) for key in overall}]),
        "places": lambda: scores().places,
        "depths": lambda: scores().depths,
        "attention": lambda: attention(model),
        "neurons": lambda: neuron_table(model, families(digits)),
        "ablation": lambda: ablation_table(model, [f for f in families(digits) if f.task != SUM9]),
        "roles": lambda: circuit().roles,
        "variables": lambda: circuit().variables,
        "neuron_sets": lambda: circuit().neuron_sets,
        "set_members": lambda: circuit().neurons,
        "sweeps": lambda: circuit().sweeps,
        "faithfulness": lambda: circuit().faithfulness,
        "digit_maps": lambda: digit_maps(model, circuit().neurons),
        "head_outputs": lambda: head_outputs(model),
        "independence": lambda: independence(model),
        "cases": lambda: mistakes().cases,
        "look_back": lambda: mistakes().look_back,
        "scoring": lambda: mistakes().scoring,
        "simplest": lambda: mistakes().simplest,
    }
    if run.recipe is not None:
        makers |= {
            "heldout": run.heldout,
            "answers": run.answers,
            "curves": lambda: phases().curves,
            "changes": lambda: phases().changes,
            "mastery": lambda: mastery(run.heldout(), digits),
            "probes": lambda: probe_table(run, groups()),
            "late_changes": lambda: late_changes(run),
            "cascade_changes": lambda: cascade_phases(run.heldout()).changes,
        }
        if not run.recipe.train_size:
            makers["recall"] = lambda: recall(run)
    return ((name, make()) for name, make in makers.items() if not have(name))
