"""Run a model on questions: logits, activations and greedy answers, with any interventions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from carrylens.addition.questions import Questions
from carrylens.addition.tasks import answer
from carrylens.errors import InputError
from carrylens.model.engine.calls import can_run, engine_logits
from carrylens.model.folded import can_fold, folded_forward
from carrylens.model.interventions import (
    Intervention,
    Interventions,
    as_list,
    replaced,
    require_site,
    require_within,
)
from carrylens.model.transformer import Model, is_at_every_position, plain_forward

# Questions go through in chunks of about this many numbers in the widest activation: few enough
# to stay in the processor's cache, and to keep memory flat however many questions there are.
CHUNK_NUMBERS = 2**20
MAX_CHUNK_NUMBERS = 2**26
# The engine makes its own small chunks, and folds the weights once for each of these.
ENGINE_CHUNK_NUMBERS = 2**26

Site = tuple[int, str]  # layer and kind
LOGITS: Site = (-1, "logits")


def logits(
    model: Model,
    questions: Questions,
    interventions: Interventions = (),
    places: Sequence[int] | None = None,
) -> Tensor:
    """`[question, place, output]`, teacher-forced: each digit sees the true digits before it."""
    return read(model, questions, [LOGITS], interventions, places)[0]


def read(
    model: Model,
    questions: Questions,
    sites: Sequence[Site],
    interventions: Interventions = (),
    places: Sequence[int] | None = None,
    answers: NDArray[np.integer[Any]] | None = None,
) -> list[Tensor]:
    """The activation `[question, place, unit, ...]` at each site, where each place is predicted.

    `answers` are the digits that the model reads as its own; the true ones by default.
    """
    config, interventions = model.config, as_list(interventions)
    places = config.places if places is None else places
    _check(model, questions, sites, interventions, places)
    kinds = [kind for _, kind in sites] + [change.kind for change in interventions]
    folded = can_fold(config) and "resid_pre" not in kinds
    positions = [config.layout.positions[place] for place in places]
    answers = answer(questions) if answers is None else answers
    if list(sites) == [LOGITS] and not interventions and can_run(model):
        return [_by_the_engine(model, questions, answers, positions)]

    def source(change: Intervention, rows: slice) -> Tensor:
        assert change.source is not None
        donors, site = change.source[rows], (change.layer, change.kind)
        return _one_pass(model, donors, answer(donors), positions, folded, [site], [])[0]

    def where_predicted(site: Site, activation: Tensor) -> Tensor:
        if site != LOGITS and is_at_every_position(config, *site):
            activation = activation[:, positions]
        return activation.cpu()

    fixed: dict[Intervention, Tensor] = {}
    for change in interventions:
        if change.source is None:
            fixed[change] = torch.tensor(0.0)
        elif change.replacement == "mean":
            sums = [source(change, rows).sum(0) for rows in _chunks(model, change.source, places)]
            fixed[change] = torch.stack(sums).sum(0) / len(change.source)

    parts = []
    for rows in _chunks(model, questions, places):
        changes = [(c, fixed[c] if c in fixed else source(c, rows)) for c in interventions]
        seen = _one_pass(model, questions[rows], answers[rows], positions, folded, sites, changes)
        parts.append([where_predicted(site, x) for site, x in zip(sites, seen, strict=True)])
    return parts[0] if len(parts) == 1 else [torch.cat(piece) for piece in zip(*parts, strict=True)]


def generate(
    model: Model, questions: Questions, interventions: Interventions = ()
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Greedy answers and their probabilities `[question, place]`: the model reads its digits."""
    config, interventions = model.config, as_list(interventions)
    digits = np.zeros((len(questions), config.digits + 1), np.int64)
    confidence = np.zeros(digits.shape)
    for place in np.argsort(config.layout.positions).tolist():
        (out,) = read(model, questions, [LOGITS], interventions, [place], digits)
        best = out[:, 0, : config.vocabulary].double().softmax(-1).max(-1)
        digits[:, place], confidence[:, place] = best.indices.numpy(), best.values.numpy()
    return digits, confidence


def _by_the_engine(
    model: Model, questions: Questions, answers: NDArray[np.integer[Any]], positions: list[int]
) -> Tensor:
    parts = []
    for rows in _chunks(model, questions, positions, ENGINE_CHUNK_NUMBERS):
        tokens = model.config.layout.tokens(questions[rows], answers[rows])
        parts.append(engine_logits(model, torch.from_numpy(tokens), positions))
    return torch.cat(parts)


class _AllSeen(Exception):
    """Ends a pass early, once nothing later in it is wanted."""


@torch.no_grad()
def _one_pass(
    model: Model,
    questions: Questions,
    answers: NDArray[np.integer[Any]],
    positions: list[int],
    folded: bool,
    sites: Sequence[Site],
    changes: Sequence[tuple[Intervention, Tensor]],
) -> list[Tensor]:
    layout = model.config.layout
    seen: dict[Site, Tensor] = {}

    def tap(layer: int, kind: str, activation: Tensor) -> Tensor:
        for change, new in changes:
            if (change.layer, change.kind) == (layer, kind):
                everywhere = is_at_every_position(model.config, layer, kind)
                computed = range(layout.length) if everywhere else positions
                places = change.places
                at = computed if places is None else [layout.positions[p] for p in places]
                activation = replaced(change, activation, new, [p in at for p in computed])
        if (layer, kind) in sites:
            seen[layer, kind] = activation
            if len(seen) == len(set(sites)):
                raise _AllSeen
        return activation

    tokens = torch.from_numpy(layout.tokens(questions, answers))
    tokens = tokens.to(model.device)
    with suppress(_AllSeen):
        forward = folded_forward if folded else plain_forward
        seen[LOGITS] = forward(model, tokens, positions, tap)
    return [seen[site] for site in sites]


def _chunks(
    model: Model, questions: Questions, places: Sequence[int], numbers: int = CHUNK_NUMBERS
) -> Iterator[slice]:
    config = model.config
    positions = len(places) if config.layers == 1 and can_fold(config) else config.layout.length
    width = max(config.d_mlp, config.heads * (config.vocabulary + config.layout.length))
    per_question = positions * width
    # Fewer than 256 questions at a time is slow, and worth it only to keep a huge model in memory.
    fewest = min(256, max(MAX_CHUNK_NUMBERS // per_question, 1))
    size = max(numbers // per_question, fewest)
    return (slice(start, start + size) for start in range(0, len(questions), size))


def _check(
    model: Model,
    questions: Questions,
    sites: Sequence[Site],
    interventions: Sequence[Intervention],
    places: Sequence[int],
) -> None:
    config = model.config
    require_within("place", places, config.digits + 1)
    if len(places) == 0:
        raise InputError("there are no places to read")
    for layer, kind in set(sites) - {LOGITS}:
        require_site(config, kind, layer, None)
    for change in interventions:
        require_site(config, change.kind, change.layer, change.units)
        require_within("place", change.places, config.digits + 1)
        width = config.d_mlp if change.kind.startswith("mlp") else config.d_model
        if change.directions is not None and change.directions.shape[1:] != (width,):
            raise InputError(f"directions in {change.kind} must be rows of {width} numbers")
        if change.replacement == "donor" and len(change.source or ()) != len(questions):
            raise InputError(f"{len(questions)} questions need {len(questions)} donors, one each")
    for given in [questions, *(c.source for c in interventions if c.source is not None)]:
        if len(given) == 0:
            raise InputError("there are no questions to run")
        if given.digits != config.digits:
            raise InputError(f"the model adds {config.digits} digits, not {given.digits}")
