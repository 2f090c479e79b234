"""When a base task can first be read from a model, and when the model first acts on it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import torch
from numpy.random import default_rng
from numpy.typing import NDArray

from carrylens.addition import samplers, tasks
from carrylens.addition.pairs import Variable, variables
from carrylens.addition.questions import Questions
from carrylens.addition.streams import Stream
from carrylens.circuits.head_roles import HeadGroup, head_pairs
from carrylens.circuits.interchange import MIN_PAIRS, Pairs, head_accuracy
from carrylens.model.forward import logits, read
from carrylens.model.patching import unit_interventions
from carrylens.model.transformer import Model
from carrylens.runs.run import Run

QUESTIONS = 1500  # two thirds to fit on, the rest to score
COMPONENTS = 48
SHRINKAGE = 1e-3
# One bar for both reading and use, or the lower bar would decide which comes first. Luck gives
# 50 %, and knowing only that a column's sum is large or small gives a Sum9 probe 75 %.
APPEARS = 0.85


@dataclass(frozen=True, eq=False)
class Probes:
    """`docs/circuits.md` explains each table's columns."""

    probes: pd.DataFrame  # every variable at every checkpoint
    appearances: pd.DataFrame  # the first checkpoint at which each is readable, and used


def probe_table(run: Run, final: Model, groups: Sequence[HeadGroup]) -> pd.DataFrame:
    """By checkpoint and variable: `probe`, its `shuffled`-label control, `interchange_accuracy`.

    Interchange patches the heads that carry the variable in the final model, or all heads if none
    do. The checkpoint at step 0 is the untrained control.
    """
    config = final.config
    probed = variables(config.digits, reach=1)
    questions = {place: _questions(config.digits, place) for place in config.places}
    pairs = {variable: head_pairs(final, variable)[1] for variable in probed}
    carriers = {group.variable: group.heads for group in groups if group.causal}
    everyone = range(config.layers * config.heads)
    rows = []
    for step in run.checkpoints:
        model = run.model(step).to(final.device)
        for place, asked in questions.items():
            features = _features(model, asked, place)
            for variable in (variable for variable in probed if variable.place == place):
                labels, usable = _labels(asked, variable)
                shuffled = default_rng([Stream.SHUFFLED_LABELS, step]).permutation(labels[usable])
                used = np.nan
                if len(pairs[variable]) >= MIN_PAIRS:
                    used = _acts_on(
                        model, variable, pairs[variable], carriers.get(variable, everyone)
                    )
                rows.append(
                    {"step": step, **asdict(variable), "interchange_accuracy": used}
                    | {"probe": probe_accuracy(features[usable], labels[usable])}
                    | {"shuffled": probe_accuracy(features[usable], shuffled)}
                )
    return pd.DataFrame(rows)


def _acts_on(model: Model, variable: Variable, pairs: Pairs, heads: Sequence[int]) -> float:
    """A carry is judged between the digit with and without it, so as not to wait for BaseAdd."""
    if variable.task == tasks.BASE_ADD:
        return head_accuracy(model, pairs, heads)
    changes = unit_interventions(model, "z", heads, [pairs.place], "donor", pairs.donors)
    out = logits(model, pairs.recipients, changes, [pairs.place])[:, 0].numpy()
    base, rows = tasks.look_back(pairs.donors, 0)[:, pairs.place], np.arange(len(pairs))
    carries = out[rows, (base + 1) % 10] > out[rows, base]
    return float((carries == (pairs.counterfactual != base)).mean())


def probe_accuracy(features: NDArray[np.float64], labels: NDArray[np.int64]) -> float:
    """Held-out balanced accuracy of Fisher's linear discriminant: chance is 1 over the classes.

    A study fits thousands, where a library's checks of its input cost ten times the algebra.
    """
    split = 2 * len(labels) // 3
    classes, index = np.unique(labels[:split], return_inverse=True)
    members = np.eye(len(classes))[index]
    means = members.T @ features[:split] / members.sum(0)[:, None]
    within = features[:split] - means[index]
    variance = features.var(0).mean() or 1.0  # constant features have none
    ridge = SHRINKAGE * variance * np.eye(features.shape[1])
    weights = np.linalg.solve(within.T @ within / split + ridge, means.T)
    guesses = classes[(features[split:] @ weights - (means.T * weights).sum(0) / 2).argmax(1)]
    truth = labels[split:]
    return float(np.mean([(guesses[truth == label] == label).mean() for label in np.unique(truth)]))


def appearances(probes: pd.DataFrame) -> pd.DataFrame:
    """The first checkpoint at which each variable is `readable`, and `used`; else NaN."""
    firsts = probes.assign(
        readable=probes.step.where(probes.probe >= APPEARS),
        used=probes.step.where(probes.interchange_accuracy >= APPEARS),
    )
    return firsts.groupby(["place", "task", "column"], as_index=False)[["readable", "used"]].min()


def _features(model: Model, questions: Questions, place: int) -> NDArray[np.float64]:
    """The stream before and after the last neurons, as main components so that width is no help."""
    sites = [(model.config.layers - 1, kind) for kind in ("resid_mid", "resid_post")]
    parts = []
    for stream in read(model, questions, sites, places=[place]):
        x = stream[:, 0].nan_to_num(0, 0, 0).double()
        x = x - x.mean(0)
        x = x @ torch.linalg.eigh(x.T @ x).eigenvectors[:, -COMPONENTS:]
        parts.append(x / x.std().clamp(min=1e-9))
    return torch.cat(parts, 1).numpy()


def _questions(digits: int, place: int) -> Questions:
    """The column below is quiet, Sum9 or forced equally often."""
    rng = default_rng([Stream.PROBE_QUESTIONS, place])
    kinds = samplers.pattern(QUESTIONS, digits, samplers.ANY)
    if place:
        kinds[:, place - 1] = rng.choice(
            [samplers.QUIET, samplers.NINE, samplers.FORCED], QUESTIONS
        )
    return samplers.from_pattern(rng, kinds)


def _labels(
    questions: Questions, variable: Variable
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The variable, and the questions in which the digit to the left cannot give it away."""
    task = {
        tasks.BASE_ADD: tasks.base_add,
        tasks.FORCE_CARRY: tasks.force_carry,
        tasks.SUM9: tasks.sum9,
    }
    labels = task[variable.task](questions)[:, variable.column].astype(np.int64)
    passes_on = np.pad(tasks.sum9(questions), ((0, 0), (0, 1)))[:, variable.place]
    return labels, ~passes_on | (variable.task == tasks.BASE_ADD)
