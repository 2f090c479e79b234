"""What the Python functions make of their arguments."""

import numpy as np
import pandas as pd
import pytest

import carrylens
from carrylens import InputError, Intervention, Questions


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
