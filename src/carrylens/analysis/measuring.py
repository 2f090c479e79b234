"""All that a study measures about one run, as named tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from carrylens.addition.families import families
from carrylens.addition.tasks import SUM9
from carrylens.analysis.ablation import ablation_table
from carrylens.analysis.accuracy import Evaluation, evaluate, overall_scores
from carrylens.analysis.attention import attention
from carrylens.analysis.circuit import Circuit, find_circuit
from carrylens.analysis.generalisation import recall
from carrylens.analysis.head_roles import HeadGroup, head_groups
from carrylens.analysis.independence import independence
from carrylens.analysis.mistakes import Mistakes, find_mistakes
from carrylens.analysis.neurons import neuron_table
from carrylens.analysis.phases import Phases, cascade_phases, late_changes, run_phases
from carrylens.analysis.portraits import digit_maps, head_outputs
from carrylens.analysis.probes import probe_table
from carrylens.analysis.timeline import mastery
from carrylens.model.transformer import Model
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import Run
from carrylens.training.machine import choose_device

QUESTIONS = 50_000


@dataclass(frozen=True)
class _Subject:
    """A run, with the work that several tables share done once, and only if it is wanted."""

    run: Run
    model: Model

    @cached_property
    def scores(self) -> Evaluation:
        return evaluate(self.model, QUESTIONS)

    @cached_property
    def phases(self) -> Phases:
        return run_phases(self.run)

    @cached_property
    def groups(self) -> list[HeadGroup]:
        return head_groups(self.model)

    @cached_property
    def circuit(self) -> Circuit:
        return find_circuit(self.model, self.groups)

    @cached_property
    def mistakes(self) -> Mistakes:
        return find_mistakes(self.model)


_Makers = dict[str, Callable[[_Subject], pd.DataFrame]]

_OF_ANY_MODEL: _Makers = {
    "accuracy": lambda s: pd.DataFrame([overall_scores(s.scores)]),
    "places": lambda s: s.scores.places,
    "depths": lambda s: s.scores.depths,
    "attention": lambda s: attention(s.model),
    "neurons": lambda s: neuron_table(s.model, families(s.run.config.digits)),
    "ablation": lambda s: ablation_table(
        s.model, [family for family in families(s.run.config.digits) if family.task != SUM9]
    ),
    "roles": lambda s: s.circuit.roles,
    "variables": lambda s: s.circuit.variables,
    "neuron_sets": lambda s: s.circuit.neuron_sets,
    "set_members": lambda s: s.circuit.neurons,
    "sweeps": lambda s: s.circuit.sweeps,
    "faithfulness": lambda s: s.circuit.faithfulness,
    "carry_sources": lambda s: s.circuit.carry_sources,
    "digit_maps": lambda s: digit_maps(s.model, s.circuit.neurons),
    "head_outputs": lambda s: head_outputs(s.model),
    "independence": lambda s: independence(s.model),
    "cases": lambda s: s.mistakes.cases,
    "look_back": lambda s: s.mistakes.look_back,
    "scoring": lambda s: s.mistakes.scoring,
    "simplest": lambda s: s.mistakes.simplest,
}
_OF_A_HISTORY: _Makers = {
    "heldout": lambda s: s.run.heldout(),
    "answers": lambda s: s.run.answers(),
    "curves": lambda s: s.phases.curves,
    "changes": lambda s: s.phases.changes,
    "late_changes": lambda s: late_changes(s.run),
    "cascade_changes": lambda s: cascade_phases(s.run.heldout()).changes,
    "mastery": lambda s: mastery(s.run.heldout(), s.run.config.digits),
    "probes": lambda s: probe_table(s.run, s.model, s.groups),
}
_OF_FRESH_DATA: _Makers = {"recall": lambda s: recall(s.run)}


def _makers(recipe: Recipe | None, history: bool) -> _Makers:
    if recipe is None:
        return _OF_ANY_MODEL | (_OF_A_HISTORY if history else {})
    return _OF_ANY_MODEL | _OF_A_HISTORY | ({} if recipe.train_size else _OF_FRESH_DATA)


def table_names(recipe: Recipe | None, history: bool = False) -> set[str]:
    """`history` marks a run with no recipe that was imported with its checkpoints."""
    return set(_makers(recipe, history))


def measure(
    run: Run, have: Callable[[str], bool], device: str = "cpu"
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table that applies to the run, skipping those that `have` says are done."""
    subject = _Subject(run, run.model().to(choose_device(device)))
    makers = _makers(run.recipe, run.has_history)
    return ((name, make(subject)) for name, make in makers.items() if not have(name))
