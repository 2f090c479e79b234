"""Section 2.8's claims, measured on models whose neurons are known."""

from functools import cache

import numpy as np
import pytest

from carrylens.addition.families import families
from carrylens.addition.tasks import FORCE_CARRY, SUM9, USE_FORCE_CARRY, USE_SUM9
from carrylens.analysis.ablation import ablation_table
from carrylens.analysis.neurons import neuron_table
from carrylens.analysis.results import Group, Results
from carrylens.model.handbuilt import build_adder
from carrylens.runs.recipe import Recipe
from carrylens.training.data import initial_model

DIGITS = 3


def with_detectors(sum9_head, carry_head):
    """The adder, with its UseSum9 neurons rewired to read this blend of two heads instead."""
    built = build_adder(digits=DIGITS)
    weights = built.model.weights
    nine_up, forced = (
        weights["blocks.0.attn.W_O"][built.head_roles.index((task, 1))].amax(0)
        for task in (SUM9, FORCE_CARRY)
    )
    rewired = np.flatnonzero(np.array(built.neuron_tasks) == USE_SUM9)
    weights["blocks.0.mlp.W_in"][:, rewired] = (sum9_head * nine_up + carry_head * forced)[:, None]
    weights["blocks.0.mlp.b_in"][rewired] = 0
    return built.model


def without_carry_neurons():
    built = build_adder(digits=DIGITS)
    silenced = np.flatnonzero(np.array(built.neuron_tasks) == USE_FORCE_CARRY)
    built.model.weights["blocks.0.mlp.b_in"][silenced] = -1000
    return built.model


MODELS = {
    "adder": lambda: build_adder(digits=DIGITS).model,
    "no-usesum9": lambda: build_adder("no-usesum9", DIGITS).model,
    "no-carry": without_carry_neurons,
    "sum9-detectors": lambda: with_detectors(1, -1),
    "large-sum-detectors": lambda: with_detectors(1, 0),
    "untrained": lambda: initial_model(Recipe(digits=DIGITS, d_model=32, d_mlp=64), 0),
}


@cache
def measured(name, table):
    model = MODELS[name]()
    if table == "neurons":
        found = neuron_table(model, families(DIGITS))
    else:
        found = ablation_table(model, [f for f in families(DIGITS) if f.task != SUM9])
    return Group(name, DIGITS, None, (Results(name, None, "complete", {table: found}),))


@pytest.mark.parametrize(
    ("id", "model", "verdict"),
    [
        ("forcecarry-neurons", "adder", "supported"),
        ("forcecarry-neurons", "no-carry", "refuted"),
        ("forcecarry-neurons", "untrained", "refuted"),
        ("sum9-neurons", "sum9-detectors", "supported"),
        ("sum9-neurons", "large-sum-detectors", "refuted"),
        ("sum9-neurons", "adder", "refuted"),  # its Sum9 is in the heads
        ("sum9-neurons", "untrained", "refuted"),
        ("usesum9-neurons", "adder", "supported"),
        ("usesum9-neurons", "no-usesum9", "refuted"),
        ("usesum9-neurons", "sum9-detectors", "refuted"),  # they fire on near misses too
        ("usesum9-neurons", "untrained", "refuted"),
        ("forcecarry-ablation", "adder", "supported"),
        ("forcecarry-ablation", "no-usesum9", "supported"),
        ("forcecarry-ablation", "untrained", "refuted"),
        ("usesum9-ablation", "adder", "supported"),
        ("usesum9-ablation", "no-usesum9", "refuted"),  # 1 too low with or without any neuron
        ("usesum9-ablation", "untrained", "refuted"),
    ],
)
def test_a_known_model_gets_its_verdict(id, model, verdict, finding_of):
    finding = finding_of(id, measured(model, id.split("-")[1]))
    assert finding.verdict == verdict
    assert finding.sentence.endswith("This speaks of this one model alone.")


@pytest.mark.parametrize(
    ("id", "score", "value"),
    [
        ("forcecarry-ablation", "too_low", 0.6),
        ("forcecarry-ablation", "damage", 0.3),
        ("usesum9-ablation", "shallow_right", 0.5),
    ],
)
def test_one_failing_score_refutes_an_ablation_claim(id, score, value, finding_of, group_of):
    table = measured("adder", "ablation").runs[0]["ablation"].assign(**{score: value})
    assert finding_of(id, group_of([{"ablation": table}], digits=DIGITS)).verdict == "refuted"
