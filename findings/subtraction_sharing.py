"""Does a mixed model use the same heads and direction for a carry and a borrow?

`python findings/subtraction_sharing.py DIR RUN...` judges that on runs of one recipe. At each place
that has a column and one below it, the heads and the one direction that hold a carry are found on
sums alone, and must then move the borrow in differences; and the other way round.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import carrylens
from carrylens.arithmetic.operations.pairs import Variable
from carrylens.arithmetic.tasks import FORCE_CARRY
from carrylens.evidence.parts import NEARLY_ALL
from carrylens.instruments.circuits.head_roles import head_pairs, smallest_group
from carrylens.instruments.circuits.interchange import Interchange
from carrylens.instruments.circuits.neuron_sets import main_directions
from carrylens.model.by_operation import model_for
from carrylens.studies.planning.members import plan_given
from lean_study import lean_study


def transfer(model, found_on, tried_on, instead=False):
    """How often a digit follows its donor when the heads, or the direction, are patched.

    With `instead`, the control: every other head is patched, or a random direction.
    """
    everyone = range(model.config.layers * model.config.heads)
    source, target = model_for(found_on, model), model_for(tried_on, model)
    by_heads, by_direction = [], []
    for place in range(1, model.config.digits):
        variable = Variable(place, FORCE_CARRY, place - 1)
        search = Interchange(source, head_pairs(source, variable)[0])
        test = Interchange(target, head_pairs(target, variable)[1])
        heads, direction = smallest_group(search, everyone), main_directions(search)[:1]
        if instead:
            heads = [head for head in everyone if head not in heads]
            noise = torch.from_numpy(np.random.default_rng(place).standard_normal(direction.shape))
            direction = noise / noise.norm()
        by_heads.append(test.pairs.obeyed(test.patcher.with_donor_units(heads)))
        by_direction.append(test.pairs.obeyed(test.patcher.with_donor_directions(direction)))
    return {"heads": np.concatenate(by_heads), "direction": np.concatenate(by_direction)}


def both_ways(model, instead=False):
    first, second = model.config.layout.operations
    return {
        f"The {found_on.carry}'s {unit}, on a {tried_on.carry}": obeyed
        for found_on, tried_on in ((first, second), (second, first))
        for unit, obeyed in transfer(model, found_on, tried_on, instead).items()
    }


def judge(study):
    return study.judge(
        "carry-and-borrow-shared",
        "A mixed model uses the same heads and the same direction for a carry and a borrow.",
        both_ways,
        at_least=NEARLY_ALL.threshold,
        control=lambda model: both_ways(model, instead=True),
    )


def by_seed(runs):
    """Also on the operation that they were found on, which shows what transfer could reach."""
    rows = {}
    for run in runs:
        model = run.model()
        for found_on, tried_on in product(model.config.layout.operations, repeat=2):
            for unit, obeyed in transfer(model, found_on, tried_on).items():
                rows.setdefault((unit, found_on.carry, tried_on.carry), {})[run.name] = (
                    obeyed.mean()
                )
    return pd.DataFrame(rows).T.rename_axis(["", "found on", "tried on"]).sort_index()


if __name__ == "__main__":
    runs = [carrylens.load_run(path) for path in sys.argv[2:]]
    members = plan_given(runs)
    given = {member.name: run for member, run in zip(members, runs, strict=True)}
    finding = judge(lean_study(Path(sys.argv[1]), members, given=given))
    print(f"{finding.id}: {finding.verdict}. {finding.sentence}")
    print(by_seed(runs).to_string(float_format="{:.0%}".format))
