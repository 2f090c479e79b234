import torch

from carrylens.analysis.carry_sources import QUESTION, WRITTEN, carry_sources, read_off
from carrylens.analysis.results import Group, Results
from carrylens.claims import CLAIMS
from carrylens.claims.finding import find
from carrylens.model.handbuilt import build_adder
from carrylens.reporting.sections import other_way
from carrylens.runs.recipe import Recipe
from carrylens.training.data import initial_model


def reading_off(model, questions, sites, places, answers):
    """Units first: a column carried if its answer digit came out less than its digits' sum."""
    (place,), sums = places, questions.a + questions.b
    carried = answers[:, place - 1] < sums[:, place - 1]
    own = sums[:, place] if place < questions.digits else 0
    return [torch.eye(10)[((own + carried) % 10).tolist()][:, None]]


def test_the_adder_follows_the_question():
    found = carry_sources(build_adder(digits=3).model)
    assert set(found.source) == {QUESTION}
    assert (found.follows_question == 1).all()


def test_an_untrained_model_follows_neither():
    found = carry_sources(initial_model(Recipe(digits=3, layout="reversed-answer"), 0))
    assert set(found.source) == {"unclear"}
    assert read_off(found).empty


def test_a_planted_reader_is_found_and_named(monkeypatch):
    model = initial_model(Recipe(digits=3, layout="reversed-answer"), 0)
    monkeypatch.setattr("carrylens.analysis.carry_sources.read", reading_off)
    found = carry_sources(model)
    assert found[found.source == WRITTEN].query("task == 'UseSum9'").place.tolist() == [2, 3]
    tables = dict.fromkeys(["look_back", "faithfulness", "neuron_sets", "carry_sources"], found)
    group = Group("reader", 3, None, (Results("reader", None, "complete", tables),))
    (claim,) = (claim for claim in CLAIMS if claim.id == "tasks-sufficient")
    assert find(claim, [group]).verdict == "refuted"
    assert "UseSum9 at place 2, 3" in other_way(group)
