"""Claims that the five tasks are how the model really adds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from carrylens.addition.tasks import BASE_TASKS, FORCE_CARRY, SUM9, USE_FORCE_CARRY, USE_SUM9
from carrylens.analysis.carry_sources import QUESTION, WRITTEN, read_off
from carrylens.analysis.mistakes import SUM9_COLUMNS
from carrylens.analysis.probes import READABLE, USED, appearances
from carrylens.analysis.results import Group, Results
from carrylens.analysis.statistics import Reading, mean_of_shares
from carrylens.claims.finding import Claim, Evidence
from carrylens.claims.needs import any_model, training
from carrylens.claims.parts import MOST, NEARLY_ALL, Part, mean_part


def _mean(rows: pd.DataFrame, share: str, count: str = "count") -> Reading:
    return mean_of_shares(rows[share].tolist(), rows[count].tolist())


def _base_tasks_causal(group: Group, _: Sequence[Group]) -> Evidence | str:
    def nearest(run: Results, task: str) -> pd.DataFrame:
        table = run["variables"]
        return table[(table.task == task) & (table.place - table.column <= 1)]

    def obeys(task: str, run: Results) -> Reading:
        # Patching every head replaces the whole question, which any accurate model would obey.
        rows, heads = nearest(run, task), len(run["attention"].groupby(["layer", "head"]))
        shown = rows.interchange_accuracy.where((rows["set_size"] < heads) | (rows.place == 0), 0)
        return _mean(rows.assign(shown=shown), "shown", "pairs")

    if untested := [task for task in BASE_TASKS if nearest(group.runs[0], task).empty]:
        return f"In this layout, the digits already written always give {untested[0]} away."
    parts = [
        mean_part(f"{task}: interchange accuracy", NEARLY_ALL, group, partial(obeys, task)).against(
            "all the other heads",
            float(np.mean([nearest(run, task).other_heads.mean() for run in group.runs])),
        )
        for task in BASE_TASKS
    ]
    return Evidence(
        "When a few heads are given one variable from another question, the answer follows it in "
        f"{parts[0]} of cases for BaseAdd, {parts[1]} for ForceCarry and {parts[2]} for Sum9.",
        tuple(parts),
    )


def _state_before_use(group: Group, _: Sequence[Group]) -> Evidence | str:
    def leads(task: str, run: Results) -> "pd.Series[bool]":
        steps = appearances(run["probes"].dropna(subset="interchange_accuracy"))
        steps = steps[(steps.task == task) & (steps.readable != steps.used)]
        return (steps.readable > 0) & (steps.readable < steps.used)

    def early(task: str) -> Part:
        name = f"Columns whose {task} is readable before it is used"
        told = replace(group, runs=tuple(run for run in group.runs if len(leads(task, run))))
        return mean_part(name, MOST, told, lambda run: leads(task, run).mean())

    probes = group.runs[0]["probes"]
    if probes.step.min() > 0:
        return "It needs the untrained model, at step 0, as its control."
    if untested := {FORCE_CARRY, SUM9} - set(probes.dropna(subset="interchange_accuracy").task):
        return f"In this layout, the digits already written always give {min(untested)} away."
    if any(all(leads(task, run).empty for run in group.runs) for task in (FORCE_CARRY, SUM9)):
        return "The checkpoints are too far apart to tell appearance from use."

    def probe(task: str, last: bool, score: str, run: Results) -> float:
        table = run["probes"][run["probes"].task == task]
        return float(table[score][table.step == (table.step.max() if last else 0)].mean())

    def control(task: str, last: bool, score: str) -> float:
        return float(np.mean([probe(task, last, score, run) for run in group.runs]))

    parts: list[Part] = []
    for task in (FORCE_CARRY, SUM9):
        trained = mean_part(f"{task} probe", NEARLY_ALL, group, partial(probe, task, True, "probe"))
        parts += [
            early(task),
            trained.against("untrained model", control(task, False, "probe")).aside(),
        ]
        shuffled = f"{task} probe on shuffled labels"
        parts.append(
            mean_part(shuffled, NEARLY_ALL, group, partial(probe, task, True, "shuffled")).aside()
        )
    return Evidence(
        f"A probe can read ForceCarry before the model acts on it in {parts[0]} of columns, and "
        f"Sum9 in {parts[3]}.",
        tuple(parts),
    )


def _compound_independent(group: Group, _: Sequence[Group]) -> Evidence:
    def share(task: str, score: str, run: Results) -> Reading:
        return _mean(run["independence"][run["independence"].task == task], score)

    parts = tuple(
        mean_part(name, NEARLY_ALL, group, partial(share, task, score))
        for task, other in ((USE_FORCE_CARRY, USE_SUM9), (USE_SUM9, USE_FORCE_CARRY))
        for name, score in (
            (f"{task} is removed", "removed"),
            (f"...and {other} survives", "other_survives"),
        )
    )
    return Evidence(
        f"The best neurons found remove {parts[0]} of UseForceCarry while {parts[1]} of UseSum9 "
        f"survives, and remove {parts[2]} of UseSum9 while {parts[3]} of UseForceCarry survives.",
        parts,
    )


def _another_algorithm(group: Group) -> Evidence:
    def follows(source: str, run: Results) -> Reading:
        return _mean(run["carry_sources"].query("telling > 0.5"), f"follows_{source}", "pairs")

    question, written = (
        mean_part(f"Carries that follow {name}", NEARLY_ALL, group, partial(follows, source))
        for source, name in (("question", QUESTION), ("written", WRITTEN))
    )
    return Evidence(
        "The model reads carries off its own earlier digits, which none of the five tasks does. "
        f"When those are made to contradict the question, {written} of carries follow them and "
        f"{question} follow the question.",
        (question, written.aside()),
    )


def _tasks_sufficient(group: Group, _: Sequence[Group]) -> Evidence | str:
    if group.has("carry_sources") and any(len(read_off(r["carry_sources"])) for r in group.runs):
        return _another_algorithm(group)
    if (group.runs[0]["neuron_sets"].lives_in == "not tested").any():
        return "In this layout part of the circuit cannot be found without a leak."

    def closest(run: Results, by: str) -> pd.DataFrame:
        return run["look_back"].query("k >= 2").nlargest(1, by)

    def explained(run: Results) -> Reading:
        if not run["look_back"].wrong_digits.any():
            return Reading(1)
        return _mean(closest(run, "explained"), "explained", "wrong_digits")

    agrees = mean_part(
        "Whole answers that equal the closest look-back's",
        NEARLY_ALL,
        group,
        lambda run: _mean(closest(run, "agreement"), "agreement"),
    )
    errors = mean_part("Wrong digits that some look-back gets wrong alike", MOST, group, explained)
    faithful = mean_part(
        "Digits right with all outside the circuit resampled",
        NEARLY_ALL,
        group,
        lambda run: _mean(run["faithfulness"], "circuit"),
    )
    cascades = mean_part(
        "Right UseSum9 digits and near misses that stay right",
        NEARLY_ALL,
        group,
        lambda run: _mean(
            run["faithfulness"].dropna().assign(count=lambda t: t["count"] // 2), "cascades_kept"
        ),
    )
    tables = pd.concat(run["faithfulness"] for run in group.runs)
    return Evidence(
        f"On questions rich in Sum9 columns, {agrees} of answers are those of the five-task "
        f"algorithm. Blindness to deep carries explains {errors} of wrong digits. A circuit with "
        f"{tables.neuron_share.mean():.0%} of the neurons gets {faithful} of digits right.",
        (
            agrees,
            errors,
            faithful.against("a random circuit of that size", tables.random.mean()),
            cascades,
        ),
    )


BASE_TASKS_CAUSAL = Claim(
    "base-tasks-causal",
    "2.3",
    "BaseAdd, ForceCarry and Sum9 are variables that the model really uses.",
    "For each, the smallest group of heads found is patched from a donor that differs in that "
    "variable alone: BaseAdd in the digit's own column, the others in the column below. In at "
    "least 90% of held-out pairs, the digit becomes what the algorithm would then give. A group "
    "of all the heads isolates nothing and scores 0, except at the units, which have one variable. "
    "A head that merely copies the column's digits also passes.",
    any_model("variables", "attention", digits=2),
    _base_tasks_causal,
)
STATE_BEFORE_USE = Claim(
    "state-before-use",
    "2.3, 2.6",
    "ForceCarry and Sum9 exist in the model before anything uses them.",
    f"For each, in most columns, a linear probe reaches {READABLE:.0%} at an earlier checkpoint "
    f"than interchange reaches {USED:.0%}, just above the 50% of a model that ignores it. A "
    "variable that is readable in the untrained model, or is never used, counts against. A "
    "column where both happen at one checkpoint cannot tell, and is left out.",
    replace(training(), tables=("probes",)),
    _state_before_use,
)
COMPOUND_INDEPENDENT = Claim(
    "compound-independent",
    "2.4",
    "UseForceCarry and UseSum9 are independent of each other.",
    "For each, some set of neurons, when given the values it has without the carry, removes at "
    "least 90% of that kind of carry and leaves at least 90% of the other. The set is chosen on "
    "other pairs than it is scored on.",
    any_model("independence", digits=2),
    _compound_independent,
)
TASKS_SUFFICIENT = Claim(
    "tasks-sufficient",
    "2.5",
    "The five tasks are the whole algorithm.",
    f"On questions with {SUM9_COLUMNS:.0%} of columns made Sum9, at least 90% of answers equal "
    "those of look-back k, the five tasks blind to carries deeper than k, for the closest k of 2 "
    "or more. For some such k, most of the model's wrong digits are its too. And at least 90% of "
    "digits stay right when every head and neuron outside the circuit is resampled, on "
    "uniform questions and on cascades. A model with no errors passes the first two, whatever "
    "its algorithm. A model found to read most carries of some kind off the digits it has written "
    "is judged instead on whether at least 90% of its carries follow the question.",
    any_model("look_back", "faithfulness", "neuron_sets", digits=3),
    _tasks_sufficient,
)
