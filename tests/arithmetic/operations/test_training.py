"""Training on differences, by itself and from an adder."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import carrylens
from carrylens.cli import main
from carrylens.model.fast.folded import folded_forward
from carrylens.model.handbuilt import build_adder
from carrylens.model.signing import for_operation
from carrylens.model.transformer import plain_forward
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import damaged_files, fingerprint
from carrylens.studies.planning.members import plan_forks
from carrylens.support.errors import InputError
from carrylens.training import data
from carrylens.training.forks import plan_fork

SHAPE = {"d_model": 32, "d_mlp": 128}


@pytest.fixture(scope="module")
def mixed_run(tmp_path_factory):
    """One digit, which it learns."""
    out = tmp_path_factory.mktemp("mixed")
    settings = {"digits": 1, "steps": 1500, "evaluations": 60, "checkpoints": 2, **SHAPE}
    return carrylens.train(out=out, operation="Mixed", progress=False, **settings)


def test_a_mixed_model_learns_both_and_is_scored_on_each(mixed_run):
    scores = carrylens.evaluate(mixed_run.path, questions=1001)
    by_operation = scores.operations.set_index("operation")
    assert by_operation.questions.to_dict() == {"add": 501, "subtract": 500}
    assert (by_operation.accuracy > 0.95).all()
    assert [carrylens.ask(mixed_run, q).answer for q in ("3-9", "3+9")] == ["-06", "+12"]
    tasks = (
        mixed_run.heldout().query("task != 'NearMiss'").groupby("operation").task.agg(set).to_dict()
    )
    assert tasks == {"add": {"BaseAdd", "UseForceCarry"}, "subtract": {"BaseSub", "UseForceBorrow"}}


def test_a_mixed_runs_phase_changes_are_by_operation(mixed_run):
    phases = carrylens.phases(mixed_run)
    changes = phases.changes
    found = set(zip(changes.operation, changes.place, changes.task, strict=True))
    assert ("subtract", 0, "BaseSub") in found
    # This one falls in a nearly straight line from step 20 to step 300.
    assert 150 < phases.gradual.set_index("curve").step["add - place 0"] < 230
    assert {("add", 1, "UseForceCarry"), ("subtract", 2, "UseForceBorrow")} <= found
    assert not {("add", 2), ("subtract", 1)} & {change[:2] for change in found}  # never vary
    assert carrylens.phases(mixed_run, column="subtract - mean").names == ("subtract - mean",)


def test_a_fall_with_too_few_points_for_a_phase_change_is_told_of(mixed_run, tmp_path):
    settings = {"digits": 1, "d_model": 32, "d_mlp": 128, "checkpoints": 1, "operation": "mixed"}
    run = carrylens.train(out=tmp_path, steps=1000, evaluations=9, lr=1e-3, **settings)
    assert "too few points" in carrylens.phases(run).caveats["subtract - place 0"][0]
    first = carrylens.phases(mixed_run).curves.groupby("curve").value.first()
    assert first["subtract - place 2"] > 1  # as measured, though a guess of the sign costs 0.69


def test_an_intervention_for_each_question_stays_with_it(mixed_run):
    questions = carrylens.sample(40, digits=1, operation="mixed")
    own = carrylens.activations(mixed_run, questions, "mlp.post")
    changes = [
        carrylens.Intervention("mlp.post", replacement="given", value=value)
        for value in (own, own.roll(2, 0))
    ]
    kept, moved = (
        carrylens.evaluate(mixed_run, questions=questions, interventions=c) for c in changes
    )
    assert kept.wrong == carrylens.evaluate(mixed_run, questions=questions).wrong
    assert moved.wrong > 20


def test_the_fast_passes_agree_with_the_plain_one_on_signed_questions():
    recipe = Recipe(operation="mixed", digits=3, layer_norm=True)
    model, questions = (
        data.initial_model(recipe, 0),
        carrylens.sample(50, digits=3, operation="mixed"),
    )
    tokens, positions = carrylens.tokens(model, questions), model.config.layout.positions
    plain = plain_forward(model, tokens, positions)
    torch.testing.assert_close(folded_forward(model, tokens, positions), plain)
    torch.testing.assert_close(carrylens.logits(model, questions), plain, atol=1e-4, rtol=1e-4)


def test_enrichment_makes_the_operands_of_a_difference_agree():
    recipe = Recipe(operation="subtract", sum9_spread=0.9, batch_size=2000)
    plain, rich = (data.last_seen(r, 0, 1, 2000) for r in (replace(recipe, sum9_spread=0), recipe))
    assert (plain.a == plain.b).mean() == pytest.approx(0.1, abs=0.02)
    assert (rich.a == rich.b).mean() == pytest.approx(0.1 + 0.9 * 0.45, abs=0.02)


def test_a_fixed_set_of_both_is_kept_out_of_the_test(tiny_settings, tmp_path):
    run = carrylens.train(out=tmp_path, operation="mixed", train_size=300, **tiny_settings)
    counts = run.answers().query("step == 0").groupby("split")["count"].sum()
    assert counts["train"] == 300


def test_a_fork_of_a_mixed_run_is_its_parent_again(tiny_settings, tmp_path):
    settings = tiny_settings | {"checkpoints": [10], "operation": "mixed"}
    parent = carrylens.train(out=tmp_path / "parent", **settings)
    fork = carrylens.train(start=parent, start_step=10, out=tmp_path / "fork")
    assert fingerprint(fork.model()) == fingerprint(parent.model())
    assert fork.heldout().equals(parent.heldout())


def test_an_adder_that_is_given_a_sign_still_adds():
    signed = for_operation(build_adder(digits=3).model, "mixed")
    scores = carrylens.evaluate(signed, questions=carrylens.sample(500, digits=3))
    assert scores.places.accuracy.tolist()[:4] == [1, 1, 1, 1]


@pytest.mark.parametrize("how", [{"operation": "subtract"}, {"preset": "subtract", "steps": 30}])
def test_an_adder_is_a_start_for_subtraction(tiny_run, tmp_path, how):
    run = carrylens.train(start=tiny_run, out=tmp_path, evaluations=2, **how)
    assert (run.recipe.operation, run.first_step, run.step) == ("subtract", 0, 30)
    for name in ("blocks.0.mlp.W_in", "blocks.0.attn.W_Q"):
        assert torch.equal(run.model(0).weights[name], tiny_run.model().weights[name])
    again = carrylens.train(start=tiny_run, out=tmp_path, evaluations=2, **how)
    assert fingerprint(again.model()) == fingerprint(run.model())


def test_a_preset_alone_never_turns_a_model_back_to_addition(mixed_run):
    with pytest.raises(InputError, match="trained from the preset quick, not deep"):
        plan_fork(mixed_run, "deep", None, {})
    assert plan_fork(mixed_run.model(), "paper-order", None, SHAPE).recipe.operation == "mixed"
    assert plan_fork(mixed_run, "deep", None, {"operation": "add"}).recipe.operation == "add"


def test_adders_of_one_recipe_start_seeds_of_one_recipe(tiny_settings, tmp_path):
    settings = tiny_settings | {"place_weights": [4, 1, 1], "checkpoints": [10]}
    adders = [carrylens.train(seed=s, out=tmp_path / str(s), **settings) for s in (0, 1)]
    members = plan_forks(adders, None, {"operation": "subtract", "start_step": 10}, {})
    assert [(m.group, m.seed) for m in members] == [("quick start_step=10", s) for s in (0, 1)]
    assert members[0].recipe.place_weights == (4, 1, 1, 1)
    assert "given weights" in members[0].unusual_start
    # Forks of one adder are not independent, so the second must not join the first.
    sibling = carrylens.train(start=adders[0], start_step=10, seed=5, out=tmp_path / "sibling")
    kin = plan_forks([adders[0], sibling], None, {"operation": "subtract"}, {})
    assert kin[0].group != kin[1].group


def test_commands_count_each_neuron_once_and_say_which_place_is_the_sign(mixed_run, capsys):
    def printed(*arguments):
        with pytest.raises(SystemExit):
            main([arguments[0], str(mixed_run.path), *arguments[1:]])
        return capsys.readouterr().out

    assert "of 128 neurons" in printed("knockouts", "--questions", "20")
    assert "Place 2 is the sign." in printed("mistakes")
    assert re.search("subtract +ForceBorrow", printed("neurons"))


def test_what_never_varies_is_given_no_task(mixed_run):
    tasks = {q: carrylens.ask(mixed_run, q).places.task.tolist() for q in ("1+2", "2-1", "1-2")}
    assert tasks["1+2"] == ["BaseAdd", "BaseAdd", "none"]
    assert tasks["2-1"] == ["BaseSub", "none", "none"]
    assert tasks["1-2"] == ["BaseSub", "none", "UseForceBorrow"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"operation": "minus"}, "unknown operation 'minus'"),
        ({"operation": "subtract", "repairs": 1}, "repairs end in a proof"),
        ({"operation": "subtract", "place_weights": [1] * 6}, "needs 7 numbers.* the sign last"),
        ({"operation": "mixed", "layout": "mingpt"}, "lacks sign, lacks op"),
        ({"operation": "mixed", "digits": 1, "train_size": 150}, "under 100, which is half"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        carrylens.train(out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_the_stored_mixed_run_of_format_1_opens_whole():
    run = carrylens.load_run(Path(__file__).parents[2] / "fixtures" / "mixed-run-format-1")
    assert (run.recipe.operation, damaged_files(run)) == ("mixed", [])
    assert fingerprint(run.model()).startswith("1ae96fc73b16399d")
    signs = carrylens.logits(run, ["3-9", "3+9"])[:, -1, 10:].flatten().tolist()
    assert signs == pytest.approx([-0.14117, 0.44400, -0.13337, 0.41463], abs=1e-4)
    assert set(run.heldout().operation) == {"add", "subtract"}
