"""Can each compound task be taken out of the neurons while the other survives?"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.arithmetic.operations.choices import depth
from carrylens.arithmetic.tasks import USE_FORCE_CARRY, USE_SUM9
from carrylens.instruments.behaviour.accuracy import predictions
from carrylens.instruments.circuits.interchange import MIN_PAIRS, Interchange, Pairs
from carrylens.instruments.circuits.neuron_sets import task_pairs
from carrylens.model.any_model import AnyModel
from carrylens.model.fast.patching import Neurons
from carrylens.model.interventions import require_every_layer

COLUMNS = ["place", "task", "set_size", "count", "removed", "other_survives"]
SIZES = 16  # tried between one neuron and all of them


def independence(model: AnyModel) -> pd.DataFrame:
    """Neurons take the values they have without the carry, on both kinds of carry alike.

    The set is the one that best removes `task` and spares the other on the search pairs; the scores
    are on held-out ones. All pairs count, as a carry that survives through a leak has survived.
    The scores are NaN where the model makes too few carries of either kind to try.
    """
    require_every_layer(model.config, "mlp.post")
    rows = []
    for place in model.config.places:
        if USE_SUM9 not in model.config.operation.tasks_at(model.config.digits, place):
            continue
        halves = {
            task: [_carrying(model, half) for half in task_pairs(model.config, place, task)]
            for task in (USE_FORCE_CARRY, USE_SUM9)
        }
        count = min(len(test) for _, test in halves.values())
        if min(len(half) for both in halves.values() for half in both) < MIN_PAIRS:
            rows += [(place, task, 0, count, np.nan, np.nan) for task in halves]
            continue
        search = {task: Interchange(model, both[0]) for task, both in halves.items()}
        test = {task: Interchange(model, both[1]) for task, both in halves.items()}
        effects = {task: search[task].attributions().mean(0) for task in halves}
        for task, other in ((USE_FORCE_CARRY, USE_SUM9), (USE_SUM9, USE_FORCE_CARRY)):
            neurons = _best_set(search[task], search[other], effects[task] - effects[other])
            scores = _scores(test[task], test[other], neurons)
            rows.append((place, task, len(neurons), count, *scores))
    return pd.DataFrame(rows, columns=COLUMNS)


def _carrying(model: AnyModel, pairs: Pairs) -> Pairs:
    """Only a carry that the intact model makes, and would otherwise not make, can be removed."""
    carried = depth(pairs.recipients)[:, pairs.place] > 0
    own, donors = (predictions(model, q, pairs.place) for q in (pairs.recipients, pairs.donors))
    return pairs[np.asarray(carried & (own == pairs.original) & (donors == pairs.counterfactual))]


def _best_set(target: Interchange, spare: Interchange, lead: NDArray[np.float32]) -> Neurons:
    """`lead` is how much more each neuron does for the target than for the task to be spared."""
    ranking, favouring = np.argsort(-lead, kind="stable"), int((lead > 0).sum())
    sizes = sorted({favouring, *np.geomspace(1, len(ranking), SIZES).round().astype(int).tolist()})
    scores = [_scores(target, spare, ranking[:size]) for size in sizes]
    merits = [(min(both), sum(both)) for both in scores]
    return ranking[: sizes[merits.index(max(merits))]]


def _scores(target: Interchange, spare: Interchange, neurons: Neurons) -> tuple[float, float]:
    """The share of the target's carries that are removed, and of the others that survive."""
    return float(target.obeyed(neurons).mean()), float(spare.unmoved(neurons).mean())
