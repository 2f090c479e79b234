import pandas as pd
import pytest

from carrylens.analysis.measuring import measure
from carrylens.analysis.results import Group, Results
from carrylens.model.handbuilt import build_adder
from carrylens.runs.recipe import Recipe
from carrylens.runs.saving import save_model
from carrylens.training.data import initial_model

IDS = ["base-tasks-causal", "compound-independent", "tasks-sufficient"]
TABLES = {"variables", "attention", "independence", "look_back", "faithfulness", "neuron_sets"}
MODELS = {
    "shuffled": lambda: build_adder("shuffled", 3).model,
    "no-usesum9": lambda: build_adder("no-usesum9", 3).model,
    "untrained": lambda: initial_model(Recipe(digits=3, d_mlp=32), 0),
}


@pytest.mark.parametrize("name", MODELS)
def test_only_the_whole_adder_supports_the_claims(name, finding_of, tmp_path):
    run = save_model(MODELS[name](), name, tmp_path)
    tables = dict(measure(run, lambda table: table not in TABLES))
    group = Group(name, 3, None, (Results(name, None, "complete", tables),))
    verdict = "supported" if name == "shuffled" else "refuted"
    assert [finding_of(id, group).verdict for id in IDS] == [verdict] * 3
    assert finding_of("state-before-use", group).verdict == "not_tested"


def test_a_group_of_every_head_shows_nothing(finding_of, group_of):
    def seed(size):
        rows = [(2, task, 1 + (task == "BaseAdd")) for task in ("BaseAdd", "ForceCarry", "Sum9")]
        variables = pd.DataFrame(rows, columns=["place", "task", "column"])
        return {
            "variables": variables.assign(
                set_size=size, pairs=400, interchange_accuracy=1, other_heads=0
            ),
            "attention": pd.DataFrame({"layer": 0, "head": range(4)}),
        }

    assert finding_of("base-tasks-causal", group_of([seed(3)] * 4)).verdict == "supported"
    assert finding_of("base-tasks-causal", group_of([seed(4)] * 4)).verdict == "refuted"


@pytest.mark.parametrize(
    ("readable", "used", "verdict"),
    [
        (10, 20, "supported"),
        (20, 10, "refuted"),
        (20, 20, "not_tested"),
        (0, 20, "refuted"),
        (10, 99, "refuted"),
    ],
)
def test_state_before_use(readable, used, verdict, finding_of, group_of):
    probes = pd.DataFrame(
        {"step": step, "place": 2, "task": task, "column": 1, "shuffled": 0.5}
        | {
            "probe": 0.5 + 0.5 * (step >= readable),
            "interchange_accuracy": 0.5 + 0.5 * (step >= used),
        }
        for step in (0, 10, 20)
        for task in ("ForceCarry", "Sum9")
    )
    assert finding_of("state-before-use", group_of([{"probes": probes}] * 4)).verdict == verdict
    probes.loc[probes.task == "Sum9", "interchange_accuracy"] = float("nan")  # the layout leaks
    assert (
        finding_of("state-before-use", group_of([{"probes": probes}] * 4)).verdict == "not_tested"
    )
