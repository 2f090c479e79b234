"""Second routes to the verdicts on training. Each gives named figures for one run."""

from functools import cache, partial

import numpy as np
import pandas as pd
import torch
from scipy import stats

import carrylens
from sums import FORCED, NINE, PLACE, QUIET, digit, draw, redrawn

SMOOTHING = 25  # steps
HALF_A_GUESS, HALF_A_COIN = np.log(10) / 2, np.log(2) / 2  # losses
BAR = 0.75  # halfway from chance to certainty
FIRST_SIGN = 0.6  # just above chance
PLACES = (2, 3, 4)  # those with a column of their own and both carry tasks


def crossings(losses, level):
    """For each place, from the units up, the first step at which its smoothed loss is this low."""
    below = losses.rolling(SMOOTHING, center=True).mean() < level
    return np.array([column.idxmax() if column.any() else np.inf for _, column in below.items()])


def raw_order(losses):
    """The order in the training loss alone, with no detector and no held-out questions.

    Only BaseAdd takes a place under half a guess, and only the carry under half a coin toss.
    """
    added, carried = crossings(losses, HALF_A_GUESS)[:-1], crossings(losses, HALF_A_COIN)
    ranks = stats.rankdata(carried, "max")
    lasts = np.minimum(added, len(losses))
    return {
        "units first": float(ranks[0] == 1),
        "units rank": ranks[0],
        "leftmost first": float(ranks[-2:].max() <= 2),
        "token 1 adds first": float(stats.rankdata(added, "max")[-1] == 1),
        "low to high": np.nan_to_num(stats.kendalltau(range(1, len(ranks)), ranks[1:]).statistic),
        "carry before any add": float(carried[-1] < added.min()),
        "add spread": np.subtract(*np.percentile(lasts, [90, 10])),
        "add to carry": np.median(np.minimum(carried[1:-1], len(losses)) - lasts[1:]),
    }


def loss_delay(train, test):
    """Grokking in two loss curves, indexed by step, where the study reads accuracy."""
    fitted, generalised = (
        curve.index[curve < level].to_series().min()
        for curve, level in ((train, 0.05), (test, 0.5))
    )
    return {"generalises": float(generalised >= 0), "times later": generalised / fitted}


def time_to_accuracy(run, plain):
    """Speed by whole answers, where the study dates each task. `plain` has no curriculum."""

    def steps(run):
        tests = run.answers().query("split == 'test' and accuracy >= 0.9")
        return tests.step.min() if len(tests) else run.step

    return {"times the steps": steps(run) / steps(plain)}


def first_influence(run):
    """When each task first sways the logits the right way, by one measure for all three.

    Mastery, the study's measure, makes it hard for a carry task to come before BaseAdd.
    """
    rng, low, pairs = np.random.default_rng(4), range(8), {}
    for place in PLACES:
        # Under 8, the place's own column sends no carry up, so no written digit gives one away.
        plain = draw(rng, 200, 5, **{f"c{place}": low})
        nine = redrawn(rng, plain, place - 1, NINE)
        pairs[place, "add"] = plain, redrawn(rng, plain, place, low)
        pairs[place, "carry"] = plain, redrawn(rng, plain, place - 1, FORCED)
        pairs[place, "cascade"] = nine, redrawn(rng, nine, place - 2, FORCED)

    def sway(place, pair, step):
        old, new = (digit(questions, place) for questions in pair)
        before, after = (carrylens.logits(run, q, step=step)[:, place] for q in pair)
        moved, rows = after - before, torch.arange(len(old))
        return (moved[rows, new] > moved[rows, old])[old != new].float().mean().item()

    firsts = pd.Series(
        {
            (place, task): _first(run, lambda step, p=place, q=pair: sway(p, q, step))
            for (place, task), pair in pairs.items()
        }
    ).unstack()
    return {
        "add first": (firsts["add"] < firsts.carry).mean(),
        "carry first": (firsts.carry < firsts["add"]).mean(),
        "carry before cascade": (firsts.carry < firsts.cascade).mean(),
        "cascade before carry": (firsts.cascade < firsts.carry).mean(),
    }


def readable_and_used(run):
    """Probe the whole stream and watch the answers, where the study has PCA and interchange."""
    rng, figures = np.random.default_rng(5), {}

    def asked(below, further):
        return draw(rng, 750, 5, range(19), c3=range(8), c2=below, c1=further)

    carry, none = asked(FORCED, QUIET), asked(QUIET, QUIET)
    # Sum9 is read against sums on both sides of it, and is used where it passes a carry on.
    nine, other = asked(NINE, range(19)), asked([*QUIET, *FORCED], range(19))
    tasks = {
        "ForceCarry": ((carry, none), (carry, none)),
        "Sum9": ((nine, other), (asked(NINE, FORCED), asked(NINE, QUIET))),
    }
    for task, (told_apart, decided) in tasks.items():
        probed = cache(partial(_probed, run, *told_apart))
        used = cache(partial(_used, run, *decided))
        begins = _first(run, used, FIRST_SIGN)
        unused = max((step for step in run.checkpoints if step < begins), default=0)
        figures |= {
            f"{task} untrained": probed(0),
            f"{task} unused": probed(unused),
            f"{task} ahead": float(_first(run, probed) < _first(run, used)),
        }
    return figures


def _probed(run, on, off, step):
    streams = (carrylens.activations(run, q, "resid_post", step=step) for q in (on, off))
    return ridge_accuracy(*(stream[:, PLACE] for stream in streams))


def _used(run, carrying, plain, step):
    """How often the model prefers the right digit to the one with the opposite carry."""
    shares = []
    for questions, other in ((carrying, -1), (plain, 1)):
        out, true = carrylens.logits(run, questions, step=step)[:, PLACE], digit(questions)
        rows = torch.arange(len(true))
        shares.append((out[rows, true] > out[rows, true + other]).float().mean().item())
    return np.mean(shares)


def ridge_accuracy(on, off):
    """How well a linear read-out, fitted on two thirds of the rows, tells the rest apart."""
    x = torch.stack([on, off], 1).flatten(0, 1).double()
    x, y, split = x - x.mean(0), torch.tensor([1.0, -1.0]).repeat(len(on)).double(), len(x) * 2 // 3
    gram = x[:split].T @ x[:split]
    ridge = 0.01 * gram.diagonal().mean() * torch.eye(len(gram))
    weights = torch.linalg.solve(gram + ridge, x[:split].T @ y[:split])
    return ((x[split:] @ weights).sign() == y[split:]).float().mean().item()


def _first(run, score, bar=BAR):
    return next((step for step in run.checkpoints if score(step) >= bar), np.inf)
