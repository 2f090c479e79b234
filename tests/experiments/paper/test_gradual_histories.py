"""The claims on the digits' phase changes, through the detector, on planted training losses."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from carrylens.instruments.learning.phases import run_phases
from carrylens.instruments.learning.timeline import DIGIT
from carrylens.reporting.charts.curve_charts import largest_changes

STEPS = np.arange(2000)
# The share of the loss that is left at a place. In each, a higher place is learnt later.
HISTORIES = {
    "exponential": lambda place: np.exp(-STEPS / (60 * 2**place)),
    "power law": lambda place: (1 + STEPS / (10 * 4**place)) ** -1.0,
    "sharp, and early": lambda place: 1.0 * (5 + 30 * place > STEPS),
}


@pytest.fixture
def group_with(tiny_run, group_of):
    def group(history):
        noise, places = np.random.default_rng(0), tiny_run.config.places
        losses = {
            f"place_{place}": 2.3 * HISTORIES[history](place) + noise.normal(0, 0.02, len(STEPS))
            for place in places
        }
        table = pd.DataFrame({"step": STEPS} | losses)
        parts = {key: getattr(tiny_run, key) for key in ("recipe", "config", "heldout", "answers")}
        found = run_phases(
            SimpleNamespace(stages=(), losses=lambda: table, tracked_steps=(), **parts)
        )
        tables = {
            "changes": found.changes,
            "gradual": found.gradual,
            "mastery": pd.DataFrame({"place": places, "task": DIGIT, "step": np.nan}),
            "heldout": tiny_run.heldout(),
            "answers": tiny_run.answers(),
        }
        return group_of([tables] * 10, digits=tiny_run.config.digits)

    return group


@pytest.mark.parametrize(
    ("history", "verdict"),
    [("exponential", "refuted"), ("power law", "refuted"), ("sharp, and early", "supported")],
)
def test_slow_decays_have_an_order_but_no_phase_changes(history, verdict, group_with, finding_of):
    group = group_with(history)
    present, _ = finding_of("digit-phases", group).recipes[0].parts
    assert present.verdict == verdict
    assert finding_of("digit-phases", group).verdict == verdict
    assert finding_of("units-first", group).verdict == "supported"
    assert finding_of("first-tokens", group).verdict == "refuted"


def test_the_report_dates_a_place_that_was_learnt_gradually(group_with):
    group = group_with("exponential")
    steps = largest_changes(group.runs[0], group).step
    assert steps.notna().all()
    assert steps.idxmin() == 0
