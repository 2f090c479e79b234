"""What the Python functions make of their arguments."""

import numpy as np
import pandas as pd
import pytest
import torch

import carrylens
from carrylens import InputError, Intervention, Questions
from carrylens.arithmetic.questions import keys
from carrylens.model.fast import folded


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (np.array([[1, 12]]), np.array([[1, 2]]), "from 0 to 9"),
        (np.array([[1, 2]]), np.array([[-1, 2]]), "from 0 to 9"),
        (np.array([[1, 2]]), np.array([[1, 2, 3]]), "integer arrays"),
        (np.array([1, 2]), np.array([1, 2]), "integer arrays"),
        (np.array([[1.5]]), np.array([[1.0]]), "integer arrays"),
        ([[1]], [[2]], "integer arrays"),
    ],
)
def test_questions_hold_digits(a, b, cause):
    with pytest.raises(InputError, match=cause):
        Questions(a, b)


def test_questions_may_be_any_kind_of_integer(adder_run):
    asked = Questions(np.array([[9, 9, 9]], np.uint64), np.array([[1, 0, 0]], np.uint64))
    assert carrylens.expected(asked).tolist() == [[0, 0, 0, 1]]
    assert carrylens.logits(adder_run, asked).argmax(-1).tolist() == [[0, 0, 0, 1]]


def test_a_source_must_be_questions():
    with pytest.raises(InputError, match="source must be Questions"):
        Intervention("z", replacement="mean", source="550+450")


def test_pairs_follow_their_seed(adder_run):
    def drawn(task, seed):
        return carrylens.pairs(adder_run, task, column=1, place=2, count=20, seed=seed)[0].texts()

    assert len(drawn("ForceCarry", 0)) == 20
    assert drawn("ForceCarry", 0) == drawn("forcecarry", 0) != drawn("ForceCarry", 1)
    with pytest.raises(InputError, match="unknown task"):
        drawn("carry", 0)


def test_pairs_say_when_a_layout_leaves_none(tiny_settings, tmp_path):
    run = carrylens.train(out=tmp_path, layout="reversed-answer", progress=False, **tiny_settings)
    with pytest.raises(InputError, match="give Sum9 away"):
        carrylens.pairs(run, "Sum9", column=1, place=2)


def test_one_ablation_may_be_named_alone(adder_run):
    table = carrylens.ablate(adder_run, task="ForceCarry", column=0, ablations="zero", heads=[2])
    assert set(table.ablation) == {"none", "zero"}
    with pytest.raises(InputError, match="no ablation"):
        carrylens.ablate(adder_run, ablations=[])


def test_a_notebook_can_show_many_long_curves(tmp_path):
    pd.DataFrame(np.ones((300, 18))).add_prefix("loss ").to_csv(tmp_path / "c.csv", index=False)
    spec = carrylens.plot(carrylens.phases(tmp_path / "c.csv")).to_dict(validate=False)
    assert len(spec["datasets"][spec["data"]["name"]]) == 300 * 18


def test_arithmetic_on_digits_does_not_wrap():
    asked = Questions.parse("99999+1", 5)
    assert (asked.a[:, 2] * 100 + asked.a[:, 1] * 10).tolist() == [990]
    assert (carrylens.sample(100).b * 100).min() >= 0


@pytest.mark.parametrize("kind", [np.int8, np.int64, np.uint16])
def test_a_question_has_one_key_whatever_its_integers(kind):
    asked = Questions.parse(["12+34", "12+35", "12+34"], 2)
    found = keys(Questions(asked.a.astype(kind), asked.b.astype(kind)))
    assert found.tolist() == [bytes([24, 13]), bytes([25, 13]), bytes([24, 13])]


def test_expected_reads_sums_as_wide_as_they_are_written():
    assert carrylens.expected("550+450").tolist() == [[0, 0, 0, 1]]
    assert carrylens.expected(iter(["1+2", "09+9"])).tolist() == [[3, 0, 0], [8, 1, 0]]
    with pytest.raises(InputError, match="550 is not a sum"):
        carrylens.expected(550)


@pytest.mark.parametrize(
    "mix",
    [
        [[3, 0], [0, 1e-9]],  # not of unit length
        [[1, 0], [1, 1]],  # not at right angles
        [[1, 0], [0, 1], [0.3, 0.7], [0, 0]],  # more rows than directions
    ],
)
@pytest.mark.parametrize("kind", [torch.clone, torch.Tensor.numpy, torch.Tensor.tolist])
def test_directions_stand_for_the_space_that_they_span(tiny_run, mix, kind):
    drawn = torch.randn(16, 2, generator=torch.Generator().manual_seed(0))
    basis, asked = torch.linalg.qr(drawn).Q.T, carrylens.sample(9, digits=2)
    change = Intervention("resid_mid", directions=kind(torch.tensor(mix).float() @ basis))
    intact = carrylens.activations(tiny_run, asked, "resid_mid")
    found = carrylens.activations(tiny_run, asked, "resid_mid", change)
    torch.testing.assert_close(found, intact - intact @ basis.T @ basis)


@pytest.mark.parametrize(
    "units",
    [
        1,
        {1},
        np.array([1]),
        torch.tensor([1]),
        torch.tensor(1),
        [torch.tensor(1)],
        torch.tensor([False, True]),
    ],
)
def test_units_may_come_in_any_collection(tiny_run, units):
    change = Intervention("z", units, places=torch.arange(3))
    z = carrylens.activations(tiny_run, "12+34", "z", change)
    assert z[:, :, 0].all()
    assert not z[:, :, 1].any()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"units": torch.tensor([0.5])}, "whole numbers"),
        ({"units": [[0, 1]]}, "flat list"),
        ({"units": [True, False]}, "mask of neurons needs 8 entries"),
        ({"places": [True]}, "by its whole number"),
        ({"directions": np.zeros((1, 8))}, "all zero"),
        ({"directions": np.full((1, 8), np.nan)}, "finite"),
        ({"directions": "up"}, "rows of numbers"),
    ],
)
def test_an_intervention_that_means_nothing_is_refused(tiny_run, settings, cause):
    with pytest.raises(InputError, match=cause):
        carrylens.logits(tiny_run, "1+1", Intervention("mlp.post", **settings))


def test_ask_takes_one_intervention_or_any_iterable(adder_run):
    change = Intervention("z")
    broken = carrylens.ask(adder_run, "550+450", [change]).answer
    assert broken != "1000"
    assert carrylens.ask(adder_run, "550+450", change).answer == broken
    assert carrylens.ask(adder_run, "550+450", iter([change])).answer == broken
    with pytest.raises(InputError, match="must be made by Intervention"):
        carrylens.ask(adder_run, "550+450", ["z"])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_gradient_mode_changes_nothing(mode, tiny_run, tiny_settings, tmp_path):
    def trained(name):
        run = carrylens.train(out=tmp_path / name, progress=False, **tiny_settings)
        return run.model().weights

    adder = carrylens.handbuilt(out=tmp_path / "adder", digits=1)
    folded._inputs.cache_clear()
    with mode():
        carrylens.logits(tiny_run, "1+1")
        inside, neurons = trained("inside"), carrylens.circuit(adder).neurons
        assert not torch.is_grad_enabled()
    torch.testing.assert_close(inside, tiny_run.model().weights, atol=0, rtol=0)
    assert len(neurons)
    assert neurons.equals(carrylens.circuit(adder).neurons)


def test_inference_mode_leaves_nothing_that_spoils_later_training(
    tiny_run, tiny_settings, tmp_path
):
    folded._inputs.cache_clear()
    with torch.inference_mode():
        carrylens.logits(tiny_run, "1+1")
    run = carrylens.train(out=tmp_path, progress=False, layer_norm=True, **tiny_settings)
    assert run.status == "complete"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"threads": 100_000}, "threads must be from 1 to"),
        ({"threads": 1.5}, "threads must be a whole number"),
        ({"outputs": 1_000_000}, "outputs cannot be 1,000,000: the limit is 4,096"),
        ({"layers": 1_000_000, "d_model": 1, "heads": 1, "d_mlp": 1}, "the limit is 256"),
        ({"layout": "a 10 b 99999 c"}, "token id in the layout cannot be 99,999"),
        ({"layout": "10 " * 1100 + "a b c"}, "the limit is 1,024"),
        ({"heads": 2048, "d_model": 2048, "batch_size": 5000}, "activations; the limit is"),
        ({"layout": "a 8 b 9 c"}, "uses the digit 8 as a sign"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_any_work(settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        carrylens.train(out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_every_table_of_curves_joins_on_place(tiny_run):
    tidy, wide = tiny_run.losses(tidy=True), tiny_run.losses()
    assert tidy[tidy.place == 1].loss.tolist() == wide.place_1.tolist()
    of_run = carrylens.phases(tiny_run, column="place_1").curves
    of_file = carrylens.phases(tiny_run.path / "train.csv", column="place 1").curves
    joined = of_run.merge(of_file, on=["place", "step"]).merge(tidy, on=["place", "step"])
    assert len(joined) == len(wide)
    assert set(zip(joined.curve_x, joined.curve_y, strict=True)) == {("place 1", "place_1")}
    assert joined.value_x.tolist() == pytest.approx(joined.loss.tolist())
