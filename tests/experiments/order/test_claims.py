"""Each claim of the order study, on tables in which it is true, and in which it is false."""

import numpy as np
import pandas as pd
import pytest

from carrylens.evidence import tables
from carrylens.evidence.finding import find
from carrylens.evidence.results import Group, Results
from carrylens.experiments.order import ORDER
from carrylens.experiments.order.trials import chance, rivals, sources, steering

CLAIMS = {claim.id: claim for claim in ORDER.claims}
TABLES = {table.name: table for table in ORDER.tables}
# Their bars are 80 or 90 %, which a few seeds cannot clear.
NEED_MANY = ("carry-column-loses", "order-settled-late", "winner-foreseen", "head-start-wins")
NEED_MANY += ("head-start-orders",)
NEVER = np.nan
USUAL = [500, 200, 600, 550, 80, 50]  # place 1 wins
OTHER = [200, 500, 550, 600, 80, 50]  # place 0 does


def drops(trials, last=1000):
    rows = [
        (name, place, step, last) for name, own in trials.items() for place, step in enumerate(own)
    ]
    return pd.DataFrame(rows, columns=["trial", "place", "step", "last"])


def won_by(place, step=100):
    return [step if place == other else NEVER for other in range(4)] + [80, 50]


def with_top(step):
    return [NEVER] * 4 + [step, 50]


def looks(cosine):
    rows = [(step, place, cosine, -cosine) for step in (0, 100) for place in range(5)]
    return pd.DataFrame(rows, columns=["step", "place", "like_low", "like_top"])


def race(best=0.99, **first_right):
    names = {"usual": steering.ORDINARY, "one": steering.ONE_PLACE, "aimed": steering.STAIRCASE}
    rows = [
        (names[trial], step, best if step >= first else 0.1)
        for trial, first in first_right.items()
        for step in range(1000, 5001, 1000)
    ]
    return pd.DataFrame(rows, columns=["trial", "step", "accuracy"])


def planted(id, true, seed):
    """The tables of one seed, besides its ordinary drops, unless those are what is planted."""
    rng = np.random.default_rng(seed)
    if id == "top-digits-informed":
        steps = {sources.NO_LOSS: 100, sources.HIDDEN: 150, sources.REVERSED: 250}
        steps |= dict.fromkeys([sources.NEITHER, sources.REVERSED_NEITHER], NEVER if true else 90)
        trials = {name: with_top(step) for name, step in steps.items()}
        return {"sources": drops(trials), "information": pd.DataFrame()}
    if id == "no-hint-no-lead":
        return {"no_hints": drops({sources.NEITHER: won_by(3, 85 if true else 200)})}
    if id == "change-is-attention":
        used, idle = ("attention", "neurons") if true else ("neurons", "attention")
        steps = {f"graft {used}": 130, f"graft {idle}": 180}
        steps |= {f"freeze {used}": NEVER, f"freeze {idle}": 210}
        return {"grafts": drops({name: won_by(1, step) for name, step in steps.items()})}
    if id == "one-early-digit":
        return {} if true else {"drops": drops({"ordinary": [210, 200, 220, 230, 80, 50]})}
    if id == "low-digits-compete":
        alone = won_by(0, 220 if true else 480)
        return {"rivals": drops({rivals.NO_WINNER: alone, rivals.NO_LAST: USUAL})}
    if id == "one-shared-query":
        own = [170, 175, 180, 185, 80, 50] if true else USUAL
        sharing = drops({rivals.OWN_POSITIONS: own, rivals.OWN_REST: USUAL})
        return {"sharing": sharing, "looks": looks(0.9 + rng.normal(0, 0.01))}
    if id == "carry-column-loses":
        return {"moved_carry": drops({3: won_by(1), 1: won_by(3 if true else 1)})}
    if id == "weights-over-data":
        of_seed, of_data = rng.normal(), np.linspace(-2, 2, 8)
        effects = (of_seed if true else of_data) + rng.normal(0, 0.2, 8)
        return {"crossed": drops({i: 400 * np.exp([e / 4] * 6) for i, e in enumerate(effects)})}
    if id == "order-settled-late":
        swapped = [550, 200, 600, 500, 80, 50]
        after = {step: OTHER if step < 160 else swapped for step in chance.FORK_STEPS}
        return {"forks": drops(after if true else dict.fromkeys(after, USUAL))}
    if id == "winner-foreseen":
        lean = {0: [2, 1, 1, 1], 150: [1, 2, 1, 1] if true else [1, 1, 2, 1]}
        rows = [(step, p, own[p], 2.3) for step, own in lean.items() for p in range(4)]
        return {"early_looks": pd.DataFrame(rows, columns=["step", "place", "lean", "loss"])}
    if id in ("head-start-wins", "head-start-orders"):
        trials = {f"head_start={place}": won_by(place) for place in range(4)}
        trials[steering.WHOLE_ORDER] = [*(100 + np.argsort(steering.asked_order(seed))), 80, 50]
        return {"head_starts": drops(trials if true else dict.fromkeys(trials, USUAL))}
    if id in ("head-start-adds", "aimed-start-faster"):
        first = 2000 if true else 9999
        return {"races": race(rng.uniform(0.98, 1), usual=4000, one=first, aimed=first)}
    assert id == "rotary-together"
    return {"rotary": drops({"rotary": [300, 302, 304, 306, 200, 90] if true else USUAL})}


def group(make_tables, name="quick", seeds=8):
    def results(seed):
        own = {"drops": drops({"ordinary": USUAL})} | make_tables(seed)
        stored = {TABLES[key]: table for key, table in own.items()}
        stored[tables.ACCURACY] = pd.DataFrame([{"accuracy": 0.0}])
        return Results(f"{name}-{seed}", seed, "complete", stored)

    return Group(name, 5, None, tuple(map(results, range(seeds))))


@pytest.mark.parametrize("id", CLAIMS)
@pytest.mark.parametrize(("true", "verdict"), [(True, "supported"), (False, "refuted")])
def test_the_verdict_follows_the_planted_truth(id, true, verdict):
    seeds = 40 if id in NEED_MANY else 8
    finding = find(CLAIMS[id], [group(lambda seed: planted(id, true, seed), seeds=seeds)])
    assert (finding.verdict, finding.section) == (verdict, "order")


@pytest.mark.parametrize("id", CLAIMS)
def test_nothing_is_supported_if_nothing_is_ever_learnt(id):
    def unlearnt(seed):
        own = {"drops": drops({"ordinary": USUAL})} | planted(id, True, seed)
        own = {key: t.assign(step=NEVER) if "last" in t else t for key, t in own.items()}
        return own | {"grafts": drops({}), "races": race(usual=9999, one=9999, aimed=9999)}

    assert find(CLAIMS[id], [group(unlearnt)]).verdict != "supported"


def test_a_trial_that_stopped_too_soon_cannot_tell():
    cut_short = {"drops": drops({"ordinary": won_by(1, 200)}, last=250)}
    finding = find(CLAIMS["one-early-digit"], [group(lambda seed: cut_short)])
    assert (finding.verdict, finding.recipes[0].parts[0].unknown) == ("inconclusive", 1)


def test_the_verdict_is_the_named_recipes_and_the_others_are_named():
    def recipe(name, true, seeds):
        return group(lambda seed: planted("one-early-digit", true, seed), name, seeds)

    groups = [recipe("quick", True, 8), recipe("b", False, 8), recipe("c", True, 3)]
    finding = find(CLAIMS["one-early-digit"], groups)
    assert finding.verdict == "supported"
    assert finding.sentence.endswith("It does not hold in b. It is undecided in c.")
    assert find(CLAIMS["one-early-digit"], [recipe("quick", True, 2)]).verdict == "not_tested"


def test_no_other_recipe_decides_while_the_named_one_is_unfinished():
    other = group(lambda seed: planted("one-early-digit", True, seed), "other")
    finding = find(CLAIMS["one-early-digit"], [other])
    assert finding.verdict == "not_tested"
    assert finding.sentence == "It is about quick, and no run of that recipe is finished."
