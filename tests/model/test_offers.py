"""A kind of model that the package has never heard of says what it offers, and that is enough."""

import math

import pytest

import carrylens
from carrylens import InputError
from carrylens.arithmetic.questions import written
from carrylens.evidence.measurement import Measurement
from carrylens.experiments.paper import PAPER
from carrylens.model.answering import AnsweringModel
from carrylens.model.config import OutsideConfig
from carrylens.model.layout import Layout
from carrylens.model.offers import Offer
from carrylens.support.errors import UnmeasurableError


class PupilConfig(OutsideConfig):
    def why_not(self, offer):
        return f"a pupil hands in no {offer.name.lower()}"


class Pupil(AnsweringModel):
    """Forgets the carry out of the units."""

    def numbers(self, questions):
        pairs = zip(map(int, written(questions.a)), map(int, written(questions.b)), strict=True)
        return [a + b - 10 * (a % 10 + b % 10 > 9) for a, b in pairs]


@pytest.fixture
def pupil():
    layout = Layout.parse("standard", 2)
    return Pupil(PupilConfig(layout, layout.vocabulary, layout.outputs + 1, Offer.ANSWERS))


def test_it_is_asked_and_evaluated(pupil):
    assert carrylens.ask(pupil, "17+25").answer == "032"
    scores = carrylens.evaluate(pupil, questions=["17+25", "12+25", "61+70", "99+99"])
    assert scores.accuracy == 0.5
    assert math.isnan(scores.loss)


def test_it_is_refused_for_its_own_reason(pupil, tmp_path):
    with pytest.raises(UnmeasurableError, match="a pupil hands in no logits"):
        carrylens.tokens(pupil, "17+25")
    with pytest.raises(UnmeasurableError, match="a pupil hands in no activations"):
        carrylens.activations(pupil, "17+25", "z")
    with pytest.raises(UnmeasurableError, match="a pupil hands in no weights"):
        carrylens.export(pupil, out=tmp_path / "pupil.safetensors")


@pytest.mark.usefixtures("few_questions", "no_page")
def test_a_study_stores_the_reason_without_computing(pupil, monkeypatch, tmp_path):
    later = Measurement("later", ("a",), 1, lambda _: pytest.fail("computed"), needs=Offer.LOGITS)
    monkeypatch.setitem(vars(PAPER), "tables", (*PAPER.tables, later))
    study = carrylens.study(pupil, out=tmp_path, progress=False)
    assert study.runs.accuracy.item() == pytest.approx(0.55, abs=0.05)  # 45 of 100 units carry
    with pytest.raises(InputError, match="a pupil hands in no logits"):
        study.table("later")
    sentences = study.verdicts.set_index("id").sentence
    assert sentences["forcecarry-neurons"].startswith("A pupil hands in no activations")
    assert not (tmp_path / "runs").exists()
