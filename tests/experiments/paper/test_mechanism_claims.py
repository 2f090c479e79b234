"""The claims about how a model adds, measured on models whose circuit is known."""

import numpy as np
import pandas as pd
import pytest

from carrylens.evidence import tables
from carrylens.evidence.results import Group
from carrylens.model.handbuilt import build_adder
from carrylens.runs.recipe import Recipe
from carrylens.runs.saving import save_model
from carrylens.training.data import initial_model

IDS = ["base-tasks-causal", "compound-independent", "tasks-sufficient"]
TABLES = {"variables", "attention", "independence", "look_back", "faithfulness", "neuron_sets"}
TABLES |= {"carry_sources"}


def with_shared_carry_neurons():
    """An adder in which one neuron for each digit pair makes both kinds of carry."""
    built = build_adder(digits=3)
    weights, tasks = built.model.weights, np.array(built.neuron_tasks)
    w_in, b_in = weights["blocks.0.mlp.W_in"], weights["blocks.0.mlp.b_in"]
    w_out, heads = weights["blocks.0.mlp.W_out"], weights["blocks.0.attn.W_O"]
    forced, nine_up, deep = (
        heads[built.head_roles.index(role)].amax(0).sign()
        for role in (("ForceCarry", 1), ("Sum9", 1), ("ForceCarry", 2))
    )
    # The column below counts +8, 0 or -8, and those further down at most 3 either way.
    carry = 8 * (forced + nine_up) + deep
    pairs = w_in[:, tasks == "BaseAdd"] / 2
    w_in[:, tasks == "UseForceCarry"] = 4 * (16 * pairs + carry[:, None])
    b_in[tasks == "UseForceCarry"] = -4 * (32 + 8) - 2
    w_out[tasks == "UseSum9"] = 0
    return built.model


MODELS = {
    "shuffled": lambda: build_adder("shuffled", 3).model,
    "no-usesum9": lambda: build_adder("no-usesum9", 3).model,
    "shared": with_shared_carry_neurons,
    "untrained": lambda: initial_model(Recipe(digits=3, d_mlp=32), 0),
}


@pytest.fixture(scope="module")
def measured(measure, results_of, tmp_path_factory):
    groups = {}

    def group(name):
        if name not in groups:
            run = save_model(MODELS[name](), name, tmp_path_factory.mktemp(name))
            wanted = {"accuracy", *({"independence"} if name == "shared" else TABLES)}
            groups[name] = Group(name, 3, None, (results_of(name, measure(run, wanted)),))
        return groups[name]

    return group


@pytest.mark.parametrize(
    ("id", "model", "verdict"),
    [
        *((id, "shuffled", "supported") for id in IDS),
        ("base-tasks-causal", "no-usesum9", "refuted"),
        ("tasks-sufficient", "no-usesum9", "refuted"),
        ("compound-independent", "shared", "refuted"),
        ("compound-independent", "no-usesum9", "not_tested"),  # it has only one of the two
    ],
)
def test_a_known_model_gets_its_verdict(id, model, verdict, measured, finding_of):
    assert finding_of(id, measured(model)).verdict == verdict


@pytest.mark.parametrize("id", IDS)
def test_an_untrained_model_is_not_tested_and_would_pass_no_part(
    id, measured, finding_of, parts_passed
):
    assert finding_of(id, measured("untrained")).verdict == "not_tested"
    assert parts_passed(id, measured("untrained")) == []


def test_a_carry_that_is_never_made_has_no_score_and_no_pairs(measured):
    table = measured("no-usesum9").runs[0][tables.INDEPENDENCE]
    assert table["count"].tolist() == [0] * 4
    assert table[["removed", "other_survives"]].isna().all(axis=None)


def test_a_model_with_no_errors_has_none_explained(measured, finding_of):
    finding = finding_of("tasks-sufficient", measured("shuffled"))
    assert "There are no wrong digits to explain" in finding.sentence
    assert not [part for part in finding.recipes[0].parts if "Wrong digits" in part.name]


@pytest.mark.parametrize(("readers", "verdict"), [(1, "supported"), (7, "refuted")])
def test_one_seed_that_reads_carries_off_does_not_decide_for_eight(
    readers, verdict, measured, finding_of, group_of
):
    def seed(reads):
        source = "the digits written" if reads else "the question"
        row = {"telling": 1, "pairs": 500, "source": source}
        row |= {"follows_question": float(not reads), "follows_written": float(reads)}
        stored = measured("shuffled").runs[0].stored
        return {m.name: table for m, table in stored.items()} | {
            "carry_sources": pd.DataFrame([row])
        }

    group = group_of([seed(index < readers) for index in range(8)], digits=3)
    assert finding_of("tasks-sufficient", group).verdict == verdict


def test_a_group_of_every_head_shows_nothing(finding_of, group_of):
    def seed(size):
        rows = [(2, "BaseAdd", 2), (2, "ForceCarry", 1), (2, "Sum9", 1)]
        variables = pd.DataFrame(rows, columns=["place", "task", "column"])
        return {
            "variables": variables.assign(
                set_size=size, pairs=400, interchange_accuracy=1, other_heads=0
            ),
            "attention": pd.DataFrame({"layer": 0, "head": range(4)}),
        }

    assert finding_of("base-tasks-causal", group_of([seed(3)] * 8)).verdict == "supported"
    assert finding_of("base-tasks-causal", group_of([seed(4)] * 8)).verdict == "refuted"


def probes(readable, used):
    rows = [
        {"step": step, "place": 2, "task": task, "column": 1, "shuffled": 0.5}
        | {"probe": 1.0 if step >= readable else 0.5}
        # The model half uses the variable before that, which is under the one bar.
        | {"interchange_accuracy": 1.0 if step >= used else 0.7}
        for step in (0, 10, 20)
        for task in ("ForceCarry", "Sum9")
    ]
    return {"probes": pd.DataFrame(rows)}


@pytest.mark.parametrize(
    ("seeds", "verdict"),
    [
        ([probes(10, 20)] * 8, "supported"),
        ([probes(20, 10)] * 8, "refuted"),
        ([probes(99, 10)] * 8, "refuted"),
        ([probes(20, 20)] * 8, "not_tested"),
        ([probes(0, 20)] * 8, "not_tested"),
        ([probes(10, 99)] * 8, "not_tested"),
        # One seed does not decide for seven that cannot tell.
        ([probes(10, 20), *[probes(20, 20)] * 7], "inconclusive"),
        ([probes(20, 10), *[probes(20, 20)] * 7], "inconclusive"),
    ],
)
def test_state_before_use(seeds, verdict, finding_of, group_of):
    assert finding_of("state-before-use", group_of(seeds)).verdict == verdict


def test_a_variable_that_the_layout_gives_away_is_not_tested(finding_of, group_of):
    seed = probes(10, 20)
    seed["probes"].loc[seed["probes"].task == "Sum9", "interchange_accuracy"] = np.nan
    assert finding_of("state-before-use", group_of([seed] * 4)).verdict == "not_tested"
