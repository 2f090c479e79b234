"""What the claims of the order study share: reading a trial, and the way to a finding."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from carrylens.claims.finding import Claim, Evidence, Finding, Needs, find
from carrylens.claims.needs import few_seeds
from carrylens.claims.over_seeds import Outcome
from carrylens.measurements import order_tables as tables
from carrylens.measurements.measurement import Measurement
from carrylens.measurements.results import Group, Results
from carrylens.order import drops as rule
from carrylens.order.drops import Drops
from carrylens.order.steering import ORDINARY

SECTION = "order"
MATTERS = 1.1  # a factor of steps; less would not matter in practice


def order_claim(
    id: str,
    statement: str,
    rule: str,
    reads: Sequence[Measurement],
    judge: Callable[[Group], Evidence | str],
) -> Claim:
    """These are about the first steps of training, so no model need add yet."""
    needs = Needs((), (tables.DROPS, *reads), few_seeds, a_model_that_adds=False)
    return Claim(id, SECTION, statement, rule, needs, lambda g, _: judge(g), first_recipe_only=True)


def having(group: Group, *measurements: Measurement) -> Group:
    """The seeds that were given these experiments."""
    return replace(group, runs=tuple(run for run in group.runs if run.has(*measurements)))


def order_finding(claim: Claim, groups: Sequence[Group]) -> Finding:
    """The verdict is the first recipe's. The others say whether the result carries over."""
    main, *others = [having(group, *claim.needs.tables) for group in groups]
    return find(claim, [main if main.runs else groups[0], *(g for g in others if g.runs)])


def drops(run: Results, table: Measurement = tables.DROPS, trial: object = ORDINARY) -> Drops:
    """By place. A drop that had not come when the trial ended is at infinity."""
    rows = run[table][run[table].trial.astype(str) == str(trial)]
    return rows.step.to_numpy(float, na_value=np.inf)


def last_step(run: Results, table: Measurement = tables.DROPS, trial: object = ORDINARY) -> float:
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
