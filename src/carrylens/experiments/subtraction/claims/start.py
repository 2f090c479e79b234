"""Whether a model that can add learns to subtract sooner than a new one."""

from collections.abc import Sequence

import numpy as np

from carrylens.evidence.controls import CONTROL_RULE, controlled
from carrylens.evidence.finding import Claim, Evidence
from carrylens.evidence.over_seeds import Outcome, share_of_seeds, tally
from carrylens.evidence.parts import shown
from carrylens.evidence.results import Group, Results
from carrylens.experiments.order.claims.common import MATTERS, typical
from carrylens.experiments.subtraction.claims.common import SECTION, reading
from carrylens.experiments.subtraction.plan import ADDERS
from carrylens.experiments.subtraction.tables import STARTS
from carrylens.experiments.subtraction.trials.starts import ADDER, NEW, NOISE


def steps_from(run: Results, start: str) -> float:
    """To half of whole answers right, or infinity if the trial was stopped before."""
    return float(run[STARTS].set_index("trial").step.fillna(np.inf)[start])


def is_quicker(run: Results, start: str) -> Outcome:
    """Than from new weights, by enough to matter. None if those were stopped too soon to tell."""
    to_beat = round(MATTERS * steps_from(run, start), 6)  # or 1.1 * 2000 would be over 2200
    new = steps_from(run, NEW)
    if np.isinf(new) and to_beat > run[STARTS]["last"].max():
        return None
    return to_beat <= new


def _quicker(group: Group, _: Sequence[Group]) -> Evidence:
    def when(start: str) -> str:
        return typical(group, lambda run: steps_from(run, start))

    adder = share_of_seeds("The adder is quicker", group, lambda run: is_quicker(run, ADDER))
    noise = share_of_seeds(NOISE, group, lambda run: is_quicker(run, NOISE))
    worst = shown(min(run.accuracy for run in group.runs), "share")
    return controlled(
        f"The median seed gets half of its differences right {when(NEW)} from {NEW}, "
        f"{when(ADDER)} from {ADDER}, and {when(NOISE)} from {NOISE}. The adder is quicker than "
        f"new weights in {tally(adder)} seeds, and the noise in {tally(noise)}. The worst adder "
        f"gets {worst} of its sums right.",
        [(adder, noise)],
    )


ADDER_HELPS = Claim(
    "adder-speeds-subtraction",
    SECTION,
    "Starting from a trained adder makes subtraction quicker to learn.",
    "Each seed learns to subtract three times on the same questions, until half of whole answers "
    f"are right. In most seeds, that takes at least {MATTERS} times as many steps from new weights "
    "as from the seed's adder. The control starts from noise that has the mean and spread of each "
    f"of the adder's weights. {CONTROL_RULE}",
    reading(STARTS, finished_model=True),
    _quicker,
    recipe=ADDERS,
)
