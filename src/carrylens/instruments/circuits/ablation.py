"""Section 2.8, second half: remove a family's neurons, and see whether the carry goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from torch import Tensor

from carrylens.arithmetic import tasks
from carrylens.arithmetic.operations.families import Family
from carrylens.arithmetic.questions import Questions, join
from carrylens.instruments.circuits.neurons import (
    ACTIVATION,
    CONTRAST,
    RANDOM,
    family_rng,
    halves,
    labels,
    select,
)
from carrylens.model.any_model import AnyModel
from carrylens.model.fast.patching import Neurons, make_patcher
from carrylens.model.forward import logits
from carrylens.model.interventions import Intervention, require_every_layer, require_site
from carrylens.support.errors import InputError

# Mean and resample ablation draw on uniform questions, never on the family itself.
ABLATIONS = {"zero": "zero", "mean": "mean", "resample": "donor"}
RANDOM_DRAWS = 3

Score = dict[str, float]


@dataclass(frozen=True)
class _Trial:
    """A family's questions, then its controls, then depth-1 carries if the task is UseSum9."""

    family: Family
    questions: Questions
    uniform: Questions

    def source(self, ablation: str) -> Questions | None:
        return None if ablation == "zero" else self.uniform

    def scorer(self) -> Callable[[Tensor], Score]:
        operation, places = self.family.operation, self.family.places
        true = operation.answer(self.questions)[:, places]
        groups = 3 if self.family.task == tasks.USE_SUM9 else 2
        without_carry = operation.answer_given(self.questions[: len(true) // groups], False)
        too_low = without_carry[:, places]

        def score(out: Tensor) -> Score:
            said = out.numpy().argmax(-1)
            right = (said == true).reshape(groups, -1).mean(1)
            return {
                "count": len(too_low),
                "right": right[0],
                "too_low": (said[: len(too_low)] == too_low).mean(),
                "damage": 1 - right[1],
                "shallow_right": right[2] if groups == 3 else np.nan,
            }

        return score


def ablation_table(
    model: AnyModel,
    families: Sequence[Family],
    ablations: Sequence[str] = tuple(ABLATIONS),
    sizes: Sequence[int] | None = None,
) -> pd.DataFrame:
    """The effect of removing each method's top `set_size` neurons at the family's places.

    `right` and `too_low` are shares of the family's digits. `too_low` are those that have lost
    their carry, or their borrow, though that leaves a digit too high. `damage` is the share of
    control digits that are wrong, and `shallow_right` the accuracy on depth-1 carries.
    `best` marks the size that did best on the questions the neurons were chosen on.
    """
    require_every_layer(model.config, "mlp.post")
    total = model.config.layers * model.config.d_mlp
    if sizes is None:
        sizes = [2**power for power in range((total // 2).bit_length())]
    elif not all(0 <= size <= total for size in sizes):
        raise InputError(f"a size must be from 0 to the model's {total} neurons")
    _require_ablations(ablations)
    rows = [
        labels(family) | row
        for family in families
        for row in _sweep(model, family, ablations, sorted({0, *sizes}))
    ]
    return pd.DataFrame(rows).astype({"column": "Int64"})


def _sweep(
    model: AnyModel, family: Family, ablations: Sequence[str], sizes: list[int]
) -> list[dict[str, object]]:
    rng = family_rng(family)
    selection = select(model, family, rng)
    choosing, testing = (_trial(rng, family, *q) for q in (selection.chosen_on, selection.held_out))
    # Neurons that do not favour the family are no part of it, and the controls get no more.
    counts = [min(size, selection.favouring) for size in sizes]
    rankings = {method: [selection.rankings[method]] for method in (ACTIVATION, CONTRAST)}
    rankings[RANDOM] = [rng.permutation(selection.rankings[RANDOM]) for _ in range(RANDOM_DRAWS)]
    chosen = {method: rankings[method] for method in (ACTIVATION, CONTRAST)}
    on_choosing = _scores(model, choosing, ablations, chosen, counts)
    on_testing = _scores(model, testing, ablations, rankings, counts)
    rows: list[dict[str, object]] = []
    for ablation in ablations:
        for method in rankings:
            # Random sets are judged at the size chosen for the contrast.
            judged = on_choosing[ablation, CONTRAST if method == RANDOM else method]
            best = int(np.argmax([_merit(judged[count]) for count in counts]))
            for index, (size, count) in enumerate(zip(sizes, counts, strict=True)):
                rows.append(
                    {"method": method, "ablation": ablation, "set_size": size, "neurons": count}
                    | {"best": index == best}
                    | on_testing[ablation, method][count]
                )
    return rows


def _scores(
    model: AnyModel,
    trial: _Trial,
    ablations: Sequence[str],
    rankings: dict[str, list[Neurons]],
    counts: list[int],
) -> dict[tuple[str, str], dict[int, Score]]:
    """By ablation and method, and then by how many neurons are removed."""
    patcher = make_patcher(model, trial.questions, trial.family.places, trial.uniform)
    score, distinct, found = trial.scorer(), sorted(set(counts)), {}
    for ablation in ablations:
        patch = patcher.neuron_patch(ABLATIONS[ablation])
        for method, draws in rankings.items():
            sweeps = [{n: score(patch(ranking[:n])) for n in distinct} for ranking in draws]
            found[ablation, method] = {n: _mean([sweep[n] for sweep in sweeps]) for n in distinct}
    return found


def _mean(scores: list[Score]) -> Score:
    means = {key: sum(score[key] for score in scores) / len(scores) for key in scores[0]}
    return means | {"count": scores[0]["count"]}


def ablate_units(
    model: AnyModel,
    families: Sequence[Family],
    ablations: Sequence[str],
    layer: int,
    heads: Sequence[int],
    neurons: Sequence[int],
) -> pd.DataFrame:
    """The same scores for heads and neurons of the user's choice, beside the intact model."""
    _require_ablations(ablations)
    sites = {kind: units for kind, units in (("z", heads), ("mlp.post", neurons)) if len(units)}
    for kind, units in sites.items():
        require_site(model.config, kind, layer, units)
    rows = []
    for family in families:
        rng = family_rng(family)
        trial = _trial(rng, family, *halves(model.config.layout, family, rng)[1])
        for ablation in ["none", *ablations]:
            changes = [
                Intervention(
                    kind, units, layer, family.places, ABLATIONS[ablation], trial.source(ablation)
                )
                for kind, units in sites.items()
                if ablation != "none"
            ]
            scores = trial.scorer()(logits(model, trial.questions, changes, family.places))
            rows.append(labels(family) | {"ablation": ablation} | scores)
    return pd.DataFrame(rows).astype({"column": "Int64"})


def _require_ablations(ablations: Sequence[str]) -> None:
    if not ablations:
        raise InputError(f"there is no ablation to run; choose from {', '.join(ABLATIONS)}")
    unknown = [ablation for ablation in ablations if ablation not in ABLATIONS]
    if unknown:
        raise InputError(f"unknown ablation {unknown[0]!r}; choose from {', '.join(ABLATIONS)}")


def _trial(rng: Generator, family: Family, questions: Questions, controls: Questions) -> _Trial:
    parts = [questions, controls]
    if family.task == tasks.USE_SUM9:
        shallow = replace(family, task=tasks.FORCE_CARRY)
        parts.append(shallow.sample(rng, len(questions))[0])
    together = join(parts)
    return _Trial(family, together, family.operation.uniform(rng, len(together), family.digits))


def _merit(score: Score) -> float:
    """Carries removed, less the harm done to digits that should not change."""
    return score["too_low"] - score["damage"] - float(np.nan_to_num(1 - score["shallow_right"]))
