"""The instruments on a subtractor whose circuit and blind spot were planted."""

import json
import re
import shutil
from pathlib import Path

import pytest

import carrylens
from carrylens.cli import main
from carrylens.runs.recipe import Recipe
from carrylens.runs.saving import save_model
from carrylens.support.errors import InputError
from carrylens.training.data import initial_model

pytestmark = pytest.mark.usefixtures("few_questions")
INTERFACE = Path(__file__).parents[2] / "fixtures" / "interface.txt"
EVERY = [f"{a}-{b}" for a in range(100) for b in range(100)]


def test_evaluate_counts_the_planted_blind_spot(subtractor):
    assert carrylens.evaluate(subtractor(), questions=EVERY).wrong == 0
    scores = carrylens.evaluate(subtractor(sees_cascades=False), questions=EVERY)
    assert scores.wrong == 10 * 45  # equal tens, and fewer units
    assert scores.operations[["operation", "wrong"]].to_numpy().tolist() == [["subtract", 450]]
    failing = scores.depths[scores.depths.accuracy < 1]
    assert failing[["place", "depth", "accuracy"]].to_numpy().tolist() == [[3, 2, 0]]


def test_mistakes_name_the_planted_blind_spot(subtractor):
    found = carrylens.mistakes(subtractor(sees_cascades=False))
    accuracy = found.cases.set_index("case").accuracy.to_dict()
    assert accuracy == {"BaseSub": 1, "UseForceBorrow": 1, "UseDiff0": 0, "NearMiss": 1}
    assert found.look_back.set_index("k").agreement.idxmax() == 1
    assert found.look_back.set_index("k").explained[1] == 1
    simplest = found.simplest.iloc[0]
    assert (simplest.question, simplest.answer[0], simplest.expected) == ("00-01", "+", "-001")
    assert carrylens.mistakes(subtractor()).simplest.empty


def test_the_circuit_is_the_planted_one(subtractor):
    found = carrylens.circuit(subtractor())
    causal = found.variables[found.variables.causal]
    assert {(v.place, v.task, v.column): v.group for v in causal.itertuples()} == {
        (0, "BaseSub", 0): "L0H0+L0H1",
        (1, "BaseSub", 1): "L0H0+L0H1",
        (1, "ForceBorrow", 0): "L0H2+L0H3",
        (3, "ForceBorrow", 1): "L0H0+L0H1",
        (3, "Diff0", 1): "L0H0+L0H1",
        (3, "ForceBorrow", 0): "L0H2+L0H3",
    }
    assert found.faithfulness.place.tolist() == [0, 1, 3]


@pytest.mark.filterwarnings("ignore::carrylens.InputWarning")
def test_an_untrained_mixed_model_has_no_circuit():
    recipe = Recipe(operation="mixed", digits=2, d_model=16, heads=2, d_mlp=8)
    found = carrylens.circuit(initial_model(recipe, 0))
    assert set(found.variables.operation) == {"add", "subtract"}
    assert not found.variables.causal.any()


def test_ablating_the_planted_heads_loses_the_borrow_and_nothing_else(subtractor):
    table = carrylens.ablate(
        subtractor(), task="forceborrow", column=0, heads=[2, 3], ablations="zero"
    )
    scores = table.groupby("ablation")[["right", "too_low", "damage"]].mean()
    assert scores.loc[["none", "zero"]].to_numpy().tolist() == [[1, 0, 0], [0, 1, 0]]
    with pytest.raises(InputError, match="choose from ForceBorrow, Diff0, UseDiff0"):
        carrylens.ablate(subtractor(), task="ForceCarry")


def test_probes_read_a_borrow_that_the_model_uses(subtractor, monkeypatch):
    monkeypatch.setattr("carrylens.instruments.learning.probes.QUESTIONS", 1500)
    with pytest.warns(carrylens.InputWarning, match="no history"):
        probes = carrylens.probes(subtractor()).probes.set_index(["place", "task"])
    assert (probes.interchange_accuracy == 1).all()
    assert probes.probe[3, "ForceBorrow"] > 0.9
    assert probes.shuffled[3, "ForceBorrow"] < 0.6


def test_pairs_go_by_the_operations_own_names(subtractor):
    recipients, donors = carrylens.pairs(subtractor(), "ForceBorrow", column=0, place=1, count=50)
    assert (carrylens.expected(recipients) != carrylens.expected(donors))[:, 1].all()


@pytest.fixture(scope="module")
def stored(subtractor, tmp_path_factory):
    return save_model(subtractor(), "planted", tmp_path_factory.mktemp("subtractor")).path


def command(*words):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([str(word) for word in words])


def test_evaluate_prints_the_promised_keys(stored, capsys):
    command("evaluate", stored, "--questions", 100, "--json")
    printed = json.loads(capsys.readouterr().out)
    promised = re.findall(r"signed-json evaluate\.operations\.(\w+)", INTERFACE.read_text("utf-8"))
    assert sorted(printed["operations"][0]) == promised
    sign = printed["places"][-1]
    assert (sign["operation"], sign["by_depth"]) == ("subtract", {"0": 1, "1": 1, "2": 1})


def test_ask_gives_the_sign_and_shows_the_borrows(stored, capsys):
    command("ask", stored, "18", "-", "42", "--json")
    said = json.loads(capsys.readouterr().out)
    assert (said["question"], said["answer"], said["expected"]) == ("18-42", "-024", "-024")
    assert [place["task"] for place in said["places"]][1::2] == ["UseForceBorrow"] * 2
    command("ask", stored, "18-42")
    assert "    42\n-   18\n    1   borrows\n" in capsys.readouterr().out
    assert carrylens.ask(stored, "7-7").answer == "+000"


def test_what_a_model_cannot_do_is_refused(stored, adder_run, tmp_path):
    with pytest.raises(InputError, match=r"01\+02 is a sum, and this model only subtracts"):
        carrylens.ask(stored, "1+2")
    with pytest.raises(InputError, match="001-002 is a difference, and this model only adds"):
        carrylens.evaluate(adder_run, questions=["1+2", "1-2"])
    with pytest.raises(InputError, match="certify proves plain addition alone"):
        carrylens.certify(shutil.copytree(stored, tmp_path / "copy"))
    with pytest.raises(InputError, match="needs a plain adder"):
        carrylens.interchange(stored, lambda q: q.a[:, 0], place=0)
