"""What the claims of the order study share: their needs, and reading a trial."""

from collections.abc import Callable, Sequence

import numpy as np

from carrylens.evidence.finding import Claim, Evidence, Needs
from carrylens.evidence.measurement import Measurement
from carrylens.evidence.needs import few_seeds
from carrylens.evidence.over_seeds import Outcome
from carrylens.evidence.results import Group, Results
from carrylens.evidence.tables import DROPS
from carrylens.experiments.order import tables as tables
from carrylens.training import drops as rule
from carrylens.training.drops import ORDINARY, Drops

SECTION = "order"
MAIN = "quick"  # the recipe that decides every claim
MATTERS = 1.1  # a factor of steps; less would not matter in practice


def order_claim(
    id: str,
    statement: str,
    rule: str,
    reads: Sequence[Measurement],
    judge: Callable[[Group], Evidence | str],
) -> Claim:
    """These are about the first steps of training, so no model need add yet."""
    needs = Needs((DROPS, *reads), few_seeds, a_model_that_adds=False)
    return Claim(id, SECTION, statement, rule, needs, lambda g, _: judge(g), recipe=MAIN)


def drops(run: Results, table: Measurement = DROPS, trial: object = ORDINARY) -> Drops:
    """By place. A drop that had not come when the trial ended is at infinity."""
    rows = run[table][run[table].trial.astype(str) == str(trial)]
    return rows.step.to_numpy(float, na_value=np.inf)


def last_step(run: Results, table: Measurement = DROPS, trial: object = ORDINARY) -> float:
    """The last step at which the trial could have seen a drop."""
    rows = run[table][run[table].trial.astype(str) == str(trial)]
    return float(rows["last"].iloc[0]) - rule.WINDOW // 2


def comes_by(step: float, deadline: float, last: float) -> Outcome:
    """None if the deadline is unknown, or if the trial ended before both it and the drop."""
    if np.isinf(deadline) or (np.isinf(step) and last < deadline):
        return None
    return step <= deadline


def negated(outcome: Outcome) -> Outcome:
    return None if outcome is None else not outcome


def share_of(group: Group, holds: Callable[[Results], Outcome]) -> float:
    return float(np.mean([holds(run) is True for run in group.runs]))


def typical(group: Group, step: Callable[[Results], float]) -> str:
    """The median over seeds in words, such as "at step 230"."""
    median = np.median([step(run) for run in group.runs])
    return f"at step {median:,.0f}" if np.isfinite(median) else "later than its trial could see"
