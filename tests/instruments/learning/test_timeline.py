"""Mastery, the task behind a change, separability and grokking, on planted histories."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from carrylens.arithmetic.addition.schedule import schedule
from carrylens.arithmetic.addition.shares import case_shares
from carrylens.arithmetic.tasks import BASE_ADD, DIGIT_TASKS, NEAR_MISS, USE_FORCE_CARRY, USE_SUM9
from carrylens.curves.delay import delays, first_held
from carrylens.curves.readers.reading import Curve
from carrylens.instruments.learning.generalisation import grokking, recall
from carrylens.instruments.learning.phases import (
    cascade_phases,
    distinct_moments,
    main_changes,
    run_phases,
    separable,
)
from carrylens.instruments.learning.timeline import (
    DIGIT,
    loss_by_skill,
    mastery,
    mastery_steps,
    schedule_agreement,
    training_time,
    uniform_mean,
)
from carrylens.runs.recipe import Recipe

DIGITS = 3
STEPS = np.arange(0, 1000, 10)


def heldout(scores):
    """A held-out record, from a function of the case that gives its columns over `STEPS`."""
    return pd.concat(
        pd.DataFrame({"step": STEPS, "place": place, "task": case} | scores(case))
        for place in range(DIGITS + 1)
        for case, share in case_shares(place).items()
        if share
    ).reset_index(drop=True)


def learnt_at(steps, base=100):
    record = heldout(
        lambda case: {
            "accuracy": np.where(steps[case] <= STEPS, 1.0, 0.0),
            "base_accuracy": np.where(base <= STEPS, 1.0, 0.0),
        }
    )
    return mastery(record, DIGITS)


def falling(at, steps=STEPS):
    return expit((at - steps) / 10)


def losses(case):
    """The column's sum is learnt at step 200, carries at 500 and cascades at 800."""
    base = 1.6 * falling(200)
    near_misses = 0.055 / 0.505  # their share of BaseAdd digits at place 2
    hinging = {BASE_ADD: near_misses, USE_FORCE_CARRY: 0}.get(case, 1)
    doubt = 0.7 * (hinging * falling(800) + (1 - hinging) * falling(500))
    return {"base_loss": base, "loss": base + doubt}


def planted_run(record, train_losses, **settings):
    recipe = Recipe(digits=DIGITS, **settings)
    return SimpleNamespace(
        stages=(),
        recipe=recipe,
        config=recipe.model_config(),
        tracked_steps=(),
        heldout=lambda: record,
        losses=lambda: pd.DataFrame(
            {"step": np.arange(1000)} | {f"place_{p}": train_losses for p in range(DIGITS + 1)}
        ),
        answers=lambda: pd.DataFrame(columns=["step", "split", "loss", "accuracy"]),
    )


def test_mastery_dates_each_task_that_a_place_has():
    table = learnt_at({BASE_ADD: 200, USE_FORCE_CARRY: 300, USE_SUM9: 600, NEAR_MISS: 200})
    assert mastery_steps(table, BASE_ADD).to_dict() == {0: 100, 1: 100, 2: 100}
    assert mastery_steps(table, USE_FORCE_CARRY).to_dict() == {1: 300, 2: 300, 3: 300}
    assert mastery_steps(table, USE_SUM9).to_dict() == {2: 600, 3: 600}
    assert table[table.task == DIGIT].step.tolist() == [200, 300, 300, 300]
    assert training_time(table) == 600


def test_always_adding_1_is_not_mastery():
    table = learnt_at({BASE_ADD: np.inf, USE_FORCE_CARRY: 0, USE_SUM9: 0, NEAR_MISS: np.inf})
    assert table.dropna().query("task != @DIGIT").task.unique().tolist() == [BASE_ADD]
    assert np.isnan(training_time(table))


@pytest.mark.parametrize(("sums_right", "mastered"), [(0.6, True), (0.2, False)])
def test_a_carry_is_scored_on_the_digits_whose_column_sum_is_right(sums_right, mastered):
    table = mastery(
        heldout(lambda _: {"accuracy": sums_right, "base_accuracy": sums_right}), DIGITS
    )
    assert mastery_steps(table, BASE_ADD).isna().all()
    assert mastery_steps(table, USE_FORCE_CARRY).notna().tolist() == [mastered] * 3


def test_a_lucky_stretch_is_not_mastery():
    scores = pd.Series([0, 1, 1, 0, 1, 1, 1, 0], index=range(0, 80, 10))
    assert first_held(scores, 0.85) == 40
    assert np.isnan(first_held(scores.iloc[:4], 0.85))


@pytest.mark.parametrize("direction", [1, -1])
def test_agreement_with_the_schedule(direction):
    pieces = [(p.place, p.task, 500 + direction * p.round) for p in schedule(5)]
    table = pd.DataFrame(pieces, columns=["place", "task", "step"])
    assert schedule_agreement(table, 5) == pytest.approx(direction)


def test_cases_are_weighted_as_on_uniform_questions():
    record = heldout(lambda case: {"accuracy": float(case in (USE_SUM9, NEAR_MISS))})
    assert uniform_mean(record, 2, "accuracy", case_shares(2)).to_numpy() == pytest.approx(0.045)


def test_the_skills_add_up_to_the_loss(tiny_run):
    record = tiny_run.heldout()
    for place in tiny_run.config.places:
        total = uniform_mean(record, place, "loss", case_shares(place)).to_numpy()
        assert loss_by_skill(record, place, case_shares(place)).sum(
            axis=1
        ).to_numpy() == pytest.approx(total)


def test_cascades_own_the_doubt_on_a_tenth_of_the_questions():
    assert loss_by_skill(heldout(losses), 2, case_shares(2)).loc[0].tolist() == pytest.approx(
        [1.6, 0.63, 0.07]
    )


def test_each_change_is_named_after_the_task_whose_loss_fell():
    steps = np.arange(1000)
    train = 1.6 * falling(200, steps) + 0.6 * falling(500, steps) + 0.15 * falling(800, steps)
    changes = run_phases(planted_run(heldout(losses), train)).changes
    at_2 = changes[changes.curve == "place 2"]
    assert at_2.task.tolist() == list(DIGIT_TASKS)
    assert at_2.step.tolist() == pytest.approx([200, 500, 800], abs=5)
    # At the leading place, the first fall only gets down to a blind guess.
    assert main_changes(changes, DIGITS).step.tolist() == pytest.approx([200, 200, 200, 500], abs=5)


@pytest.mark.parametrize(("train_size", "name"), [(700, "Memorising"), (0, "Unclear")])
def test_a_drop_that_held_out_questions_lack_belongs_to_no_task(train_size, name):
    flat = heldout(lambda case: {"base_loss": 1.6, "loss": 2.3})
    run = planted_run(flat, 2.3 * falling(300, np.arange(1000)), train_size=train_size)
    assert set(run_phases(run).changes.task) == {name}
    assert cascade_phases(flat).changes.empty


def test_the_cascade_curve_shows_its_own_change_alone():
    assert cascade_phases(heldout(losses)).changes.step.tolist() == pytest.approx([800], abs=5)


def test_changes_are_separable_when_neither_midpoint_is_inside_the_other():
    changes = pd.DataFrame(
        [(100, 90, 110), (200, 50, 350), (300, 290, 310), (400, 390, 410), (np.nan,) * 3],
        columns=["step", "onset", "end"],
    )
    assert np.argwhere(separable(changes)).tolist() == [[0, 2], [0, 3], [1, 3], [2, 3]]
    assert distinct_moments(changes) == 3
    assert distinct_moments(changes[4:]) == 0


def curve(name, drop_at, scale=1):
    return Curve(name, STEPS.astype(float), scale * np.where(drop_at > STEPS, 2.3, 0.01))


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize(
    "names",
    [("train_loss", "test_loss"), ("Loss/Train", "Loss/Val"), ("train_loss_step", "val_loss")],
)
def test_the_grokking_delay(names, scale):
    (found,) = delays([curve(names[0], 100, scale), curve(names[1], 700, scale)]).itertuples()
    assert (found.fitted, found.generalised, found.delay) == (100, 700, 600)


def test_no_delay_without_a_pair_of_losses_or_without_generalising():
    assert delays([curve("a train_loss", 100), curve("b test_loss", 700)]).empty
    assert delays([curve("train_loss", 100), curve("interval_loss", 700)]).empty
    rising = [Curve(name, STEPS, 0.1 + STEPS / 1200) for name in ("train_acc", "test_acc")]
    assert delays(rising).empty
    assert delays([curve("train", 100), curve("test", np.inf)]).delay.isna().tolist() == [True]


def test_a_run_its_log_and_the_study_agree_on_when_it_generalised():
    test = np.select([STEPS == 300, STEPS < 600], [0.9, 0.1], 0.85)  # with one lucky score
    scores = {"train": np.where(STEPS < 100, 0.1, 1.0), "test": test}
    answers = pd.concat(
        pd.DataFrame({"step": STEPS, "split": split, "loss": 3 - accuracy, "accuracy": accuracy})
        for split, accuracy in scores.items()
    )
    run = planted_run(heldout(losses), falling(200, np.arange(1000)))
    run.answers = lambda: answers
    log = [Curve(f"{split}_acc", STEPS.astype(float), own) for split, own in scores.items()]
    of_run, of_log = (next(table.itertuples()) for table in (run_phases(run).grokking, delays(log)))
    for found in (of_run, of_log, grokking(answers)):
        assert (found.fitted, found.generalised) == (100, 600)


def test_recall_scores_the_questions_last_seen_beside_the_recorded_test_set(tiny_run):
    table = recall(tiny_run).set_index(["step", "split"]).loss
    recorded = tiny_run.answers().set_index(["step", "split"]).loss
    assert table[30, "test"] == pytest.approx(recorded[30, "test"])
    assert table[30, "train"] != table[30, "test"]


def test_a_wild_starting_loss_does_not_pass_for_generalising():
    steps = np.arange(1000.0)
    train, test = (np.select([steps < 20, steps < at], [25, 2.3], 0.01) for at in (100, 800))
    (row,) = delays([Curve("train", steps, train), Curve("test", steps, test)]).itertuples()
    assert (row.fitted, row.generalised, row.test_peak) == (100, 800, 2.3)
