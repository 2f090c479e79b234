"""Section 2.8's claims, measured on models whose neurons are known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from carrylens.arithmetic.tasks import FORCE_CARRY, SUM9, USE_SUM9
from carrylens.evidence import tables
from carrylens.evidence.results import Group
from carrylens.experiments.paper.claims import CLAIMS
from carrylens.model.handbuilt import build_adder
from carrylens.model.transformer import Model
from carrylens.runs.recipe import Recipe
from carrylens.runs.saving import save_model
from carrylens.training.data import initial_model

DIGITS = 3


def with_detectors(sum9_head, carry_head):
    """The adder, with its UseSum9 neurons rewired to read this blend of two heads, and muted."""
    built = build_adder(digits=DIGITS)
    weights = built.model.weights
    nine_up, forced = (
        weights["blocks.0.attn.W_O"][built.head_roles.index((task, 1))].amax(0)
        for task in (SUM9, FORCE_CARRY)
    )
    rewired = np.flatnonzero(np.array(built.neuron_tasks) == USE_SUM9)
    weights["blocks.0.mlp.W_in"][:, rewired] = (sum9_head * nine_up + carry_head * forced)[:, None]
    weights["blocks.0.mlp.b_in"][rewired] = 0
    weights["blocks.0.mlp.W_out"][rewired] = 0
    return built.model


def with_always_active_neurons():
    """The same answers from neurons that single nothing out.

    Each ReLU is written as relu(x) = x + relu(-x), so that every neuron which rises with a task
    is active on all questions.
    """
    model = build_adder("no-usesum9", DIGITS).model
    w_in, b_in, w_out, b_out = (
        model.weights[f"blocks.0.mlp.{name}"] for name in ("W_in", "b_in", "W_out", "b_out")
    )
    lift = 100
    changed = {
        "W_in": torch.cat([w_in, -w_in], 1),
        "b_in": torch.cat([b_in + lift, -b_in]),
        "W_out": torch.cat([w_out, w_out]),
        "b_out": b_out - lift * w_out.sum(0),
    }
    weights = model.weights | {f"blocks.0.mlp.{name}": w for name, w in changed.items()}
    return Model(replace(model.config, d_mlp=2 * model.config.d_mlp), weights)


MODELS = {
    "adder": lambda: build_adder(digits=DIGITS).model,
    "no-usesum9": lambda: build_adder("no-usesum9", DIGITS).model,
    "sum9-neurons": lambda: build_adder("sum9-neurons", DIGITS).model,
    "always-active": with_always_active_neurons,
    "sum9-detectors": lambda: with_detectors(1, -1),
    "large-sum-detectors": lambda: with_detectors(1, 0),
    "untrained": lambda: initial_model(Recipe(digits=DIGITS), 1),
}
IDS = [claim.id for claim in CLAIMS if claim.section == "2.8"]


@pytest.fixture(scope="module")
def measured(measure, results_of, tmp_path_factory):
    """A named model as a group, with its table of `neurons` or of `ablation`."""
    saved = cache(lambda name: save_model(MODELS[name](), name, tmp_path_factory.mktemp(name)))

    def group(name, table):
        results = results_of(name, measure(saved(name), {table, "accuracy"}))
        return Group(name, DIGITS, None, (results,))

    return group


@pytest.mark.parametrize(
    ("id", "model", "verdict"),
    [
        ("forcecarry-neurons", "adder", "supported"),
        ("forcecarry-neurons", "always-active", "refuted"),
        ("sum9-neurons", "sum9-neurons", "supported"),
        ("sum9-neurons", "large-sum-detectors", "refuted"),
        ("sum9-neurons", "adder", "refuted"),  # its Sum9 is in the heads
        ("usesum9-neurons", "adder", "supported"),
        ("usesum9-neurons", "no-usesum9", "refuted"),
        ("usesum9-neurons", "sum9-detectors", "refuted"),  # they fire on near misses too
        ("forcecarry-ablation", "adder", "supported"),
        ("forcecarry-ablation", "no-usesum9", "supported"),
        ("forcecarry-ablation", "always-active", "refuted"),
        ("usesum9-ablation", "adder", "supported"),
        ("usesum9-ablation", "no-usesum9", "refuted"),  # 1 too low with or without any neuron
    ],
)
def test_a_known_model_gets_its_verdict(id, model, verdict, measured, finding_of):
    finding = finding_of(id, measured(model, id.split("-")[1]))
    assert finding.verdict == verdict
    assert finding.sentence.endswith("This speaks of this one model alone.")


@pytest.mark.parametrize("id", IDS)
def test_an_untrained_model_is_not_tested_and_would_pass_no_part(
    id, measured, finding_of, parts_passed
):
    group = measured("untrained", id.split("-")[1])
    finding = finding_of(id, group)
    assert finding.verdict == "not_tested"
    assert finding.sentence.startswith("untrained does not add: it gets 0")
    assert parts_passed(id, group) == []


@pytest.mark.parametrize(("selectivity", "verdict"), [(0.49, "refuted"), (0.51, "supported")])
def test_selective_means_twice_as_active(selectivity, verdict, measured, finding_of, group_of):
    table = measured("adder", "neurons").runs[0][tables.NEURONS]
    seed = {"neurons": table.assign(set_selectivity=selectivity, set_error=0.001)}
    assert finding_of("forcecarry-neurons", group_of([seed], digits=DIGITS)).verdict == verdict


def test_large_digits_in_every_column_do_not_pass_for_carries(measured):
    table = measured("untrained", "neurons").runs[0][tables.NEURONS]
    assert table[table.column.isna()].set_selectivity.max() < 0.25


@pytest.mark.parametrize(
    ("id", "score", "value"),
    [
        ("forcecarry-ablation", "too_low", 0.6),
        ("forcecarry-ablation", "damage", 0.3),
        ("usesum9-ablation", "shallow_right", 0.5),
    ],
)
def test_one_failing_score_refutes_an_ablation_claim(
    id, score, value, measured, finding_of, group_of
):
    table = measured("adder", "ablation").runs[0][tables.ABLATION].assign(**{score: value})
    assert finding_of(id, group_of([{"ablation": table}], digits=DIGITS)).verdict == "refuted"
