"""Stored work is never passed off as something that it is not."""

import shutil
from dataclasses import replace

import pytest
import torch

import carrylens
from carrylens import DivergedError, InputError, InputWarning, StudyError
from carrylens.evidence.tables import ACCURACY, PLACES
from carrylens.support.errors import UnmeasurableError


@pytest.fixture
def study(tiny_settings, tmp_path, bare_studies):
    return lambda: carrylens.study(out=tmp_path, seeds=3, progress=False, **tiny_settings)


def test_a_repeated_study_says_what_it_reused(study, tmp_path, capsys):
    study()
    assert capsys.readouterr().err == ""
    study()
    assert "Runs: 3 reused, 0 trained. To reproduce" in capsys.readouterr().err
    for lost in ("results/quick-0", "results/quick-1", "runs/quick-1"):
        shutil.rmtree(tmp_path / lost)
    study()
    assert "Runs: 1 reused, 1 trained, 1 only measured." in capsys.readouterr().err


def test_a_wrapped_function_is_measured_every_time(tmp_path, bare_studies, monkeypatch):
    monkeypatch.setattr("carrylens.runs.identity.QUESTIONS", 10)
    wrong = set()
    adder = carrylens.wrap(lambda a, b: a + b + (a in wrong), digits=2, name="adder")
    first = carrylens.study(adder, out=tmp_path, progress=False)

    def judge(study):
        def right(model):
            return carrylens.evaluate(model, questions=["8+1"] * 100).accuracy

        return study.judge("eights", "It adds to 8.", right, at_least=0.9, progress=False).verdict

    assert (first.runs.accuracy[0], judge(first)) == (1, "supported")
    wrong.add(8)
    second = carrylens.study(adder, out=tmp_path, progress=False)
    assert second.runs.accuracy[0] == pytest.approx(0.99, abs=0.005)
    assert (second.findings[-1].id, second.findings[-1].verdict) == ("eights", "not_tested")
    assert judge(second) == "refuted"


@pytest.mark.parametrize(
    ("part", "cause"), [("", "holds another run"), ("checkpoints", "the same weights")]
)
def test_a_copied_run_is_not_a_second_seed(part, cause, study, tmp_path):
    done, runs = study(), tmp_path / "runs"
    shutil.copytree(runs / "quick-0" / part, runs / "quick-1" / part, dirs_exist_ok=True)
    with pytest.raises(InputError, match=cause):
        done.measure(lambda _: 1, progress=False)
    with pytest.raises(InputError, match=cause):
        done.judge("mine", "It holds.", lambda _: 1, at_least=0.5, progress=False)
    if not part:
        with pytest.raises(StudyError, match="the seed is 0 there, not 1"):
            study()


def test_copied_results_are_not_a_second_seed(study, tmp_path):
    before, results = study().runs, tmp_path / "results"
    shutil.copytree(results / "quick-0", results / "quick-1", dirs_exist_ok=True)
    with pytest.raises(InputError, match="results of another run, quick-0"):
        carrylens.load_study(tmp_path)
    assert study().runs.equals(before)


def test_whatever_uses_a_diverged_run_says_so(tiny_settings, tmp_path, bare_studies):
    run, wild = tmp_path / "run", tiny_settings | {"lr": 1e30, "warmup_steps": 0}
    with pytest.raises(DivergedError):
        carrylens.train(out=run, progress=False, **wild)
    study = carrylens.study(out=tmp_path / "study", seeds=1, progress=False, **wild)
    for use in (
        lambda: carrylens.evaluate(run, questions=10),
        lambda: carrylens.ask(run, "1+1"),
        lambda: carrylens.export(run, out=tmp_path / "model.safetensors"),
        lambda: carrylens.train(out=tmp_path / "fork", start=run, lr=0.001, progress=False),
        lambda: study.measure(lambda _: 1, progress=False),
    ):
        with pytest.warns(InputWarning, match=r"diverged at step \d+\..*is from step 0"):
            use()


def test_a_tracker_that_was_replaced_overwrites_nothing(tmp_path, contents):
    def tracker(**more):
        module = torch.nn.Sequential(torch.nn.Embedding(12, 8), torch.nn.Linear(8, 12))
        return carrylens.Tracker(module, out=tmp_path, digits=2, layout="standard", every=1, **more)

    first = tracker()
    for _ in range(4):
        first.step()
    second = tracker(start_step=2)
    before = contents(tmp_path)
    for use in (first.step, lambda: first.run):
        with pytest.raises(InputError, match="another Tracker"):
            use()
    assert contents(tmp_path) == before
    second.step()
    assert list(second.run.losses().step) == [0, 1, 2, 3]


def test_an_old_table_that_should_never_have_been_made_is_dropped(
    study, tmp_path, monkeypatch, measure_only
):
    def refuse(_):
        raise UnmeasurableError("this layout gives it away")

    def measuring(*tables):
        measure_only(monkeypatch, *tables)

    measuring(ACCURACY, PLACES)
    assert len(study().table("places")) == 9
    measuring(ACCURACY, replace(PLACES, version=PLACES.version + 1, compute=refuse))
    with pytest.warns(InputWarning, match="measured again"):
        done = study()
    with pytest.raises(InputError, match="gives it away"):
        done.table("places")
    assert not list(tmp_path.rglob("places.csv"))
