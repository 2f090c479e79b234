"""Sums of many lengths: layouts, positions, windows, training, and asking at another length."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

import carrylens
from carrylens import InputError
from carrylens.arithmetic.operations.choices import depth
from carrylens.arithmetic.questions import Questions
from carrylens.cli.options import settings_from
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model, digit_loss, plain_forward
from carrylens.runs.held import held_run
from carrylens.runs.recipe import Recipe, make_recipe
from carrylens.runs.run import fingerprint
from carrylens.training import data, lengths
from carrylens.training.in_memory import train_in_memory
from carrylens.training.presets import PRESETS
from carrylens.training.trial import new_trial

SMALL = {"digits": 4, "max_digits": 40, "d_model": 16, "d_mlp": 16, "batch_size": 8, "steps": 24}
SMALL |= {"evaluations": 2, "checkpoints": 2}
RECIPE = replace(PRESETS["long"], **SMALL)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return carrylens.train("long", out=tmp_path_factory.mktemp("long"), progress=False, **SMALL)


@pytest.mark.parametrize("operation", ["add", "subtract"])
def test_256_digits_are_as_pythons_integers_have_them(operation):
    nines, symbol = 10**256 - 1, "+" if operation == "add" else "-"
    texts = carrylens.sample(20, digits=256, operation=operation).texts()
    texts.append(f"{nines}+1" if operation == "add" else f"{10**255}-1")
    questions = Questions.parse(texts, 256)
    written = Layout.parse("standard", 256, operation).written(
        carrylens.expected(questions).numpy()
    )
    for text, answer in zip(texts, written, strict=True):
        a, b = map(int, text.split(symbol))
        assert int(answer) == (a + b if operation == "add" else a - b)
    assert depth(questions)[-1].max() == (256 if operation == "add" else 255)


@pytest.mark.parametrize("name", ["standard", "reversed", "mingpt", "12 a 10 ~b 11 ~c"])
@pytest.mark.parametrize("digits", [1, 2, 9])
def test_a_layout_at_another_length_is_the_one_of_that_name(name, digits):
    assert Layout.parse(name, 3).at_digits(digits) == Layout.parse(name, digits)


def test_a_layout_that_mixes_its_numbers_has_no_other_length():
    with pytest.raises(InputError, match="whole and in order"):
        Layout.parse("a1 b1 a0 b0 11 c", 2).at_digits(3)


def test_the_digits_of_a_column_share_a_position_and_the_signs_stand_by_the_first_one_written():
    assert Layout.parse("12 a 10 b 11 ~c", 2).coupled_positions == (0, 3, 2, 1, 3, 2, 1, 2, 3)
    assert Layout.parse("standard", 2).coupled_positions == (3, 2, 5, 3, 2, 5, 4, 3)


def test_a_window_hides_exactly_the_far_columns():
    model = held_run(data.initial_model(RECIPE, 0)).at_digits(9).model()
    pattern = carrylens.activations(model, carrylens.sample(3, digits=9), "pattern", places=[5])
    slots = np.array(model.config.layout.slots[: model.config.layout.length])
    seen = set(slots[(pattern > 0).any(0).any(0).any(0).numpy()])
    assert seen == {"12", "a3", "a4", "a5", "b3", "b4", "b5", "c3", "c4"}


def test_an_offset_is_the_same_as_moving_the_position_vectors():
    model = data.initial_model(replace(RECIPE, window=None), 0)
    tokens = carrylens.tokens(model, carrylens.sample(2, digits=4))
    vectors, at = model.weights["pos_embed.W_pos"], model.config.layout.positions
    moved = Model(model.config, model.weights | {"pos_embed.W_pos": vectors[[0, *range(8, 44)]]})
    by_offset = plain_forward(model, tokens, at, offsets=torch.tensor([7, 0]))
    torch.testing.assert_close(by_offset[0], plain_forward(moved, tokens, at)[0])
    torch.testing.assert_close(by_offset[1], plain_forward(model, tokens, at)[1])


def test_offsets_reach_every_position_that_an_answer_uses():
    short = RECIPE.model_config()
    offsets = np.concatenate([lengths.offsets_at(short, step, 64) for step in range(20)])
    longest = short.at_digits(40).layout.coupled_positions
    assert (offsets.min(), offsets.max() + max(short.layout.coupled_positions)) == (0, max(longest))


@pytest.mark.parametrize("operation", ["add", "mixed"])
def test_a_steps_loss_is_that_of_true_sums_of_its_length(operation):
    layout = "reversed-answer"
    recipe = replace(RECIPE, positions="rotary", window=None, operation=operation, layout=layout)
    trial = new_trial(recipe, 0)
    for step, (tokens, _) in enumerate(islice(data.batches(recipe, 0, 0), 4)):
        digits, model = lengths.digits_at(recipe, step), trial.model
        model = Model(model.config.at_digits(digits), model.weights)
        a, b = (tokens[:, at : at + digits].flip(1).numpy() for at in (0, digits + 1))
        questions = Questions(a, b, (tokens[:, digits] == 11).numpy())
        true = carrylens.expected(questions)
        expected = digit_loss(carrylens.logits(model, questions), true).mean(0).detach().numpy()
        recorded = trial.train_to(step + 1).losses[step]
        assert np.isnan(recorded[digits:4]).all()
        np.testing.assert_allclose(recorded[~np.isnan(recorded)], expected, rtol=1e-4)
    assert {lengths.digits_at(recipe, step) for step in range(4)} == {1, 2, 3, 4}


def test_it_trains_alike_in_memory_in_a_stack_and_as_a_fork(run, tmp_path):
    (alone,), (stacked, _) = (train_in_memory(RECIPE, s, "long", "cpu") for s in ([0], [0, 1]))
    assert (alone.status, fingerprint(alone.model())) == ("complete", fingerprint(run.model()))
    np.testing.assert_allclose(stacked.losses(), run.losses(), rtol=1e-3)
    fork = carrylens.train(start=run, start_step=10, out=tmp_path, progress=False)
    assert fingerprint(fork.model()) == fingerprint(run.model())
    assert len(carrylens.phases(run).names) == 6


def test_ask_takes_the_length_from_the_question(run, tiny_run):
    assert [len(carrylens.ask(run, text).answer) for text in ("5+7", "005+7", "9" * 33 + "+1")] == [
        2,
        4,
        34,
    ]
    assert carrylens.ask(tiny_run, "5+7").question == "05+07"
    with pytest.raises(InputError, match="coupled positions reach to 40 digits, and not to 41"):
        carrylens.ask(run, "1" * 41 + "+1")


def test_at_another_length_it_goes_wherever_a_run_does(
    run, tmp_path, cli_json, no_workers, no_page, accuracy_alone
):
    longer = run.at_digits(6)
    assert carrylens.logits(longer, "1+2", step=0).shape == (1, 7, 10)
    assert len(cli_json("evaluate", run.path, "--digits=33", "--questions=20")["places"]) == 34
    carrylens.study(longer, out=tmp_path, progress=False)
    assert carrylens.load_run(tmp_path / "runs" / longer.name).config.digits == 6


@pytest.mark.parametrize(("positions", "reach"), [("learned", 5), ("rotary", 256), ("none", 256)])
def test_each_scheme_reaches_as_far_as_it_can(positions, reach):
    config = replace(RECIPE, positions=positions, max_digits=5).model_config()
    assert config.at_digits(reach).digits == reach
    with pytest.raises(InputError, match=str(reach)):
        config.at_digits(reach + 1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"min_digits": 11}, "min_digits cannot be 11"),
        ({"max_digits": 9}, "max_digits cannot be 9"),
        ({"max_digits": 257}, "256"),
        ({"far_penalty": 1, "positions": "rotary"}, "set positions=coupled"),
        ({"far_penalty": 1, "max_digits": 10}, "max_digits to more than digits"),
        ({"train_size": 10, "sum9_spread": 0}, "one length"),
    ],
)
def test_what_cannot_be_is_refused(settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        carrylens.train("long", out=tmp_path / "run", **settings)


def test_no_other_tool_is_given_a_model_that_it_would_run_otherwise(run, tmp_path):
    with pytest.raises(InputError, match="TransformerLens cannot run"):
        carrylens.export(run, out=tmp_path / "model.safetensors")


def test_far_attention_counts_only_tokens_that_a_question_does_not_show(coupled_adder):
    model = coupled_adder(thief=(3, 25))  # at offset 20, column 5 stands where the thief does
    tokens = torch.from_numpy(model.config.layout.tokens(*_sums_and_answers(40)))

    def taken(model, second_offset):
        offsets = torch.tensor([0, second_offset] * 20)
        logits, taken = lengths.with_far_attention(model, tokens, offsets)
        positions = model.config.layout.positions
        assert torch.equal(logits, plain_forward(model, tokens, positions, offsets=offsets))
        return float(taken)

    assert taken(model, 20) > 0.05
    assert taken(model, 35) < 1e-4  # no question has a token there
    assert taken(coupled_adder(), 20) < 1e-4
    assert taken(coupled_adder(thief=(3, 9)), 0) == 0


def _sums_and_answers(count):
    questions = carrylens.sample(count, digits=10)
    return questions, carrylens.expected(questions).numpy()


def test_the_far_penalty_starts_halfway_and_lowers_far_attention_in_a_stack_too():
    recipe = replace(RECIPE, window=None, far_penalty=10)
    plain, penalised = (new_trial(recipe, 0, far_penalty=w).train_to(12) for w in (0, 10))
    assert fingerprint(plain.model) == fingerprint(penalised.model)
    tokens, _ = next(data.batches(replace(recipe, min_digits=None), 1, 0))
    without, taken = (
        lengths.with_far_attention(trial.train_to(24).model, tokens, 4 * torch.arange(8))[1]
        for trial in (plain, penalised)
    )
    assert taken < 0.98 * without
    stacked, _ = train_in_memory(recipe, [0, 1], "long", "cpu")
    np.testing.assert_allclose(stacked.losses().drop(columns="step"), penalised.losses, rtol=1e-3)


def test_none_is_a_word_for_positions_and_nothing_for_a_window():
    typed = make_recipe(settings_from(["positions=none", "window=none", "curriculum=none"]))
    in_a_grid = make_recipe({"positions": "none", "window": "None"})
    assert typed == in_a_grid == Recipe(positions="none")


def test_no_search_for_a_rule_is_told_of_where_none_was_made(run, cli):
    said = cli("ask", run.path, "1" * 31 + "+1").out
    assert "the model: wrong" in said
    assert "rule" not in said
