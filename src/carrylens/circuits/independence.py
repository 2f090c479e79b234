"""Can each compound task be taken out of the neurons while the other survives?"""

import numpy as np
import pandas as pd

from carrylens.addition.tasks import USE_FORCE_CARRY, USE_SUM9, depth
from carrylens.circuits.accuracy import predictions
from carrylens.circuits.interchange import MIN_PAIRS, Pairs
from carrylens.circuits.neuron_sets import attributions, task_pairs
from carrylens.model.patching import neuron_patch
from carrylens.model.transformer import Model

COLUMNS = ["place", "task", "set_size", "count", "removed", "other_survives"]
SIZES = 16  # tried between one neuron and all of them


def independence(model: Model) -> pd.DataFrame:
    """Neurons take the values they have without the carry, on both kinds of carry alike.

    The set is the one that best removes `task` and spares the other on the search pairs; the scores
    are on held-out ones. All pairs count, as a carry that survives through a leak has survived.
    The scores are NaN where the model makes too few carries of either kind to try.
    """
    rows = []
    for place in range(2, model.config.digits + 1):
        pairs = {
            task: [_carrying(model, half) for half in task_pairs(model.config.digits, place, task)]
            for task in (USE_FORCE_CARRY, USE_SUM9)
        }
        for task, other in ((USE_FORCE_CARRY, USE_SUM9), (USE_SUM9, USE_FORCE_CARRY)):
            rows.append((place, task, *_remove(model, pairs[task], pairs[other])))
    return pd.DataFrame(rows, columns=COLUMNS)


def _carrying(model: Model, pairs: Pairs) -> Pairs:
    """Only a carry that the intact model makes, and would otherwise not make, can be removed."""
    carried = depth(pairs.recipients)[:, pairs.place] > 0
    own, donors = (predictions(model, q, pairs.place) for q in (pairs.recipients, pairs.donors))
    return pairs[np.asarray(carried & (own == pairs.original) & (donors == pairs.counterfactual))]


def _remove(model: Model, target: list[Pairs], spare: list[Pairs]) -> tuple[int, int, float, float]:
    count = min(len(target[1]), len(spare[1]))
    if min(len(half) for half in [*target, *spare]) < MIN_PAIRS:
        return 0, count, np.nan, np.nan
    wanted, unwanted = (attributions(model, halves[0]).mean(0) for halves in (target, spare))
    ranking = np.argsort(unwanted - wanted, kind="stable")

    def scores(half: int, sizes: list[int]) -> list[tuple[float, float]]:
        gone, kept = target[half], spare[half]
        lose, keep = (
            neuron_patch(model, p.recipients, [p.place], "donor", p.donors) for p in (gone, kept)
        )
        return [
            (
                float(gone.obeyed(lose(ranking[:size])).mean()),
                float((keep(ranking[:size])[:, 0].numpy().argmax(-1) == kept.original).mean()),
            )
            for size in sizes
        ]

    favouring = int((wanted > unwanted).sum())
    sizes = sorted({favouring, *np.geomspace(1, len(ranking), SIZES).round().astype(int).tolist()})
    merits = [(min(both), sum(both)) for both in scores(0, sizes)]
    best = sizes[merits.index(max(merits))]
    return best, count, *scores(1, [best])[0]
