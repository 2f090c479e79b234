"""Does the explanation of addition's order predict subtraction's? See docs/subtraction.md.

`python findings/subtraction_order.py DIR` trains the seeds, and judges the predictions.

They were written before any model had been trained to subtract, from docs/order.md and from the
exact information in one operand digit. That is 0.19 nats for the sign,
0.25 for the top place and under 0.004 for the low places, just as for the leading digit and the
other places of a sum. So the sign should take the part of the leading digit:

1. The sign and the top place drop before every low place, in at least 90 % of seeds.
2. One low place comes early, and the second takes over 1.5 times as long, in most seeds.
3. The place under the top wins in at most 10 % of seeds, as the top reads its borrow from there.

The rules for a drop and the three bars are those of the order study, unchanged.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lean_study import lean_study

import carrylens
from carrylens.evidence.parts import HARDLY_ANY, MOST, NEARLY_ALL
from carrylens.experiments.order.trials.rivals import LATE
from carrylens.studies.planning.members import plan_training
from carrylens.training import drops as rule

SEEDS = range(1000, 1048)  # if all 48 agree, their interval clears a bar of 90 %
# The first 2,000 steps of `quick`, whose learning rate only starts to fall after 3,000.
SETTINGS = {"operation": "subtract", "steps": 2000, "cooldown": 0, "evaluations": 2}


def drops_of(run):
    """Without the leading 0, the places stand as a sum's do, with the sign last."""
    losses = run.losses().drop(columns=["step", f"place_{run.config.digits}"])
    return rule.drop_steps(losses.to_numpy())


def lead(drops, places):
    return bool(drops[places].max() < np.delete(drops, places).min())


def is_late(drops, turn, last_step):
    """None if training stopped too soon to tell."""
    deadline = LATE * rule.nth_low(drops, turn - 1)
    if rule.nth_low(drops, turn) <= deadline < np.inf:
        return False
    return True if deadline < last_step else None


def judge(study, drops, last_step):
    def each(outcome):
        return pd.Series({name: outcome(own) for name, own in drops.items()}, dtype=object)

    def wins(place):
        return each(lambda own: None if rule.winner(own) is None else rule.winner(own) == place)

    under_top = len(rule.low(next(iter(drops.values())))) - 1
    return [
        study.judge(
            "sign-and-top-first",
            "The sign and the top place are learnt before every low place.",
            each(lambda own: lead(own, [-1, -2])),
            at_least=NEARLY_ALL.threshold,
            control=each(lambda own: lead(own, [0, 1])),  # the paper's order: the lowest first
        ),
        study.judge(
            "one-low-place-early",
            "One low place comes early, and the second much later.",
            each(lambda own: is_late(own, 2, last_step)),
            at_least=MOST.threshold,
            control=each(lambda own: is_late(own, 3, last_step)),  # the third, after the second
        ),
        study.judge(
            "under-top-loses",
            "The place under the top seldom wins.",
            wins(under_top),
            at_most=HARDLY_ANY.threshold,
            control=wins(1),  # the commonest winner in addition
        ),
    ]


if __name__ == "__main__":
    study = lean_study(Path(sys.argv[1]), plan_training(["quick"], SEEDS, SETTINGS))
    drops = {
        name: drops_of(carrylens.load_run(study.path / "runs" / name)) for name in study.runs.run
    }
    for finding in judge(study, drops, SETTINGS["steps"]):
        print(f"{finding.id}: {finding.verdict}. {finding.sentence}")
    steps = pd.DataFrame(drops).T.rename(columns={5: "sign"})
    print(f"\nMedian step of each place's drop:\n{steps.median().to_string()}")
    print(f"\nWinners:\n{pd.Series(map(rule.winner, drops.values())).value_counts().to_string()}")
