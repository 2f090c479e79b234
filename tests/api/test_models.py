"""A model in memory, with edited weights, goes wherever a run does."""

import numpy as np
import pytest
import torch

import carrylens
from carrylens import InputError
from carrylens.runs.saving import save_model

QUESTIONS = carrylens.sample(50, digits=2)
CALLS = {
    "ablate": lambda run: carrylens.ablate(run, heads=[0], column=0, ablations="zero"),
    "activations": lambda run: carrylens.activations(run, QUESTIONS, "z").tolist(),
    "ask": lambda run: carrylens.ask(run, "55+45").answer,
    "certify": lambda run: carrylens.certify(run, progress=False).correct_max,
    "circuit": lambda run: carrylens.circuit(run).roles,
    "evaluate": lambda run: carrylens.evaluate(run, questions=500).accuracy,
    "knockouts": lambda run: carrylens.knockouts(run, questions=10),
    "logits": lambda run: carrylens.logits(run, QUESTIONS).tolist(),
    "mistakes": lambda run: carrylens.mistakes(run).cases,
    "neurons": lambda run: carrylens.neurons(run, column=0),
    "pairs": lambda run: carrylens.pairs(run, "Sum9", column=1, place=2, count=5)[1].texts(),
    "probes": lambda run: carrylens.probes(run).probes,
    "tokens": lambda run: carrylens.tokens(run, QUESTIONS).tolist(),
}


@pytest.fixture
def edited(tmp_path):
    model = carrylens.handbuilt(out=tmp_path / "adder", digits=2).model()
    model.weights["blocks.0.attn.W_O"][4] = 0  # the head that sees across a Sum9 column
    return model


@pytest.mark.usefixtures("few_questions")
@pytest.mark.filterwarnings("ignore::carrylens.InputWarning")
@pytest.mark.parametrize("name", CALLS)
def test_an_edited_model_gives_what_it_would_as_a_run(edited, name, tmp_path):
    stored = CALLS[name](save_model(edited, "edited", tmp_path / "edited"))
    for weight in edited.weights.values():
        weight.requires_grad_(name not in ("logits", "activations"))
    held = CALLS[name](edited)
    assert held.equals(stored) if hasattr(held, "equals") else held == stored


def test_the_edit_counts_and_leaves_the_run_alone(edited, tmp_path):
    assert carrylens.ask(edited, "55+45").answer != "100"
    assert carrylens.ask(tmp_path / "adder", "55+45").answer == "100"
    carrylens.export(edited, out=tmp_path / "edited.safetensors")
    again = carrylens.import_run(tmp_path / "edited.safetensors", out=tmp_path / "again")
    assert carrylens.ask(again, "55+45").answer == carrylens.ask(edited, "55+45").answer


def test_weights_may_be_arrays_or_doubles(edited):
    before = carrylens.logits(edited, QUESTIONS)
    edited.weights["embed.W_E"] = edited.weights["embed.W_E"].double()
    edited.weights["unembed.W_U"] = np.asfortranarray(edited.weights["unembed.W_U"].numpy())
    assert carrylens.logits(edited, QUESTIONS).equal(before)


@pytest.mark.parametrize(
    ("name", "weight", "cause"),
    [
        ("W_E", torch.zeros(1), "no use for 'W_E'"),
        ("blocks.0.mlp.b_in", torch.zeros(1), "must have shape"),
        ("blocks.0.mlp.b_in", 0, "must be a tensor"),
    ],
)
def test_a_weight_that_does_not_fit_is_refused(edited, name, weight, cause):
    edited.weights[name] = weight
    with pytest.raises(InputError, match=cause):
        carrylens.evaluate(edited)


def test_a_model_has_no_history(edited):
    with pytest.raises(InputError, match="no training history"):
        carrylens.phases(edited)
    with pytest.raises(InputError, match="no checkpoints"):
        carrylens.evaluate(edited, step=0)
    with pytest.raises(InputError, match="not a dict"):
        carrylens.evaluate(edited.weights)


@pytest.mark.usefixtures("no_workers", "accuracy_alone", "no_page")
def test_a_study_keeps_the_models_that_it_is_given(edited, tmp_path):
    intact = carrylens.load_run(tmp_path / "adder").model()
    for _ in range(2):
        study = carrylens.study(intact, edited, out=tmp_path / "study", progress=False)
    assert (study.runs.accuracy == 1).tolist() == [True, False]
    said = study.measure(lambda model: carrylens.ask(model, "55+45").answer, progress=False)
    assert said.value.tolist() == ["100", carrylens.ask(edited, "55+45").answer]


@pytest.mark.usefixtures("few_questions")
def test_probes_say_that_a_lone_model_is_no_untrained_control(edited):
    with pytest.warns(carrylens.InputWarning, match="no history"):
        carrylens.probes(edited)
