"""Store imported checkpoints as a run. Several of them are scored, which gives it a history."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import pandas as pd
import torch.nn.functional as F
from torch import Tensor

from carrylens.exchange.history import History, history_tables, questions_for, score_step
from carrylens.exchange.layout_check import layout_doubt
from carrylens.exchange.scoring import WORKS
from carrylens.exchange.stored import teaching_arithmetic
from carrylens.exchange.stored.checkpoints import Checkpoint, read_checkpoint
from carrylens.exchange.stored.formats import NANDA, completed
from carrylens.exchange.stored.importing import (
    ImportFlags,
    flags_in_force,
    make_model,
    options_in_force,
    unwaived_options,
)
from carrylens.exchange.stored.settings_check import settings_doubt
from carrylens.exchange.stored.sources import checkpoint_files
from carrylens.model.config import ModelConfig
from carrylens.model.transformer import Model
from carrylens.runs.run import Run
from carrylens.runs.saving import Tables, save_models
from carrylens.support.errors import InputError, InputWarning

KEPT_BYTES = 2**29  # a history this small stays in memory; a larger one is read again to be stored
UNRELATED = 0.2  # two seeds' weights have a cosine near 0, and two steps of one run far above this


@dataclass(frozen=True)
class Source:
    """A model to import, as checkpoints that are read when they are needed."""

    origin: str  # the name that the run records
    names: dict[int, str]  # what messages call each checkpoint, by step and in order
    read: Callable[[int], Checkpoint]  # from a step


def files_source(path: Path, origin: str) -> Source:
    files = checkpoint_files(path)
    folder = path if path.is_dir() else None
    names = {step: str(file) for step, file in files.items()}
    return Source(origin, names, lambda step: read_checkpoint(files[step], folder))


def store(source: Source, flags: ImportFlags, out: Path, on_scored: Callable[[int], None]) -> Run:
    """Nothing is written until every checkpoint has been read and found sound."""
    steps = list(source.names)
    last = source.read(steps[-1])
    with _naming(source.names[steps[-1]]):
        final = make_model(last, flags)
    model_bytes = sum(weight.nbytes for weight in final.weights.values())

    @lru_cache(maxsize=KEPT_BYTES // model_bytes)
    def model_at(step: int) -> Model:
        if step == steps[-1]:
            return final
        return _earlier_model(source, step, flags, last, final.config)

    tables = {}
    if last.losses:
        tables["logged"] = pd.DataFrame({"loss": last.losses}).reset_index(names="step")
    if len(steps) > 1:
        tables.update(_score_history(source, model_at, on_scored))
    run = save_models(model_at, steps, source.origin, out, tables)
    for doubt in _doubts(last, flags, final):
        warnings.warn(doubt, InputWarning, stacklevel=3)
    return run


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Say which checkpoint a refusal is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None


def _doubts(checkpoint: Checkpoint, flags: ImportFlags, model: Model) -> list[str]:
    doubts = list(checkpoint.warnings)
    is_known = flags.activation or "act_fn" in options_in_force(checkpoint, flags)
    is_known = is_known or not model.config.d_mlp  # it has none
    if not is_known and checkpoint.format is not NANDA:  # whose published runs have no other
        doubts.append(
            f"weights do not reveal the activation, so {model.config.activation} is assumed; if "
            "the model has another, import it into a new folder with --activation"
        )
    if teaching_arithmetic.is_its_checkpoint(checkpoint):
        doubts += teaching_arithmetic.doubts(unwaived_options(checkpoint, flags))
    ids = flags_in_force(checkpoint, flags).ids
    of_layout = layout_doubt(model, ids, flags.operation is not None)
    for doubt in (settings_doubt(checkpoint, flags, model), of_layout):
        if doubt is not None:
            doubts.append(doubt)
    return doubts


def _earlier_model(
    source: Source, step: int, flags: ImportFlags, last: Checkpoint, config: ModelConfig
) -> Model:
    """The last checkpoint, which can add, settles the digits and what this one does not state."""
    checkpoint = source.read(step)
    checkpoint = replace(checkpoint, options={**last.options, **checkpoint.options})
    pair = f"{source.names[step]} and {source.names[max(source.names)]}"
    with _naming(source.names[step]):
        model = make_model(checkpoint, replace(flags, digits=config.digits))
    # Biases start at 0, where they count as absent.
    with_biases = replace(
        model.config,
        attention_bias=model.config.attention_bias or config.attention_bias,
        output_bias=model.config.output_bias or config.output_bias,
    )
    for name, value in vars(with_biases).items():
        if value != getattr(config, name):
            raise InputError(
                f"{pair} are models of different shapes or settings: {name} is {value} in one and "
                f"{getattr(config, name)} in the other"
            )
    return completed(config, model.weights)


def _score_history(
    source: Source, model_at: Callable[[int], Model], on_scored: Callable[[int], None]
) -> Tables:
    steps = list(source.names)
    layout = model_at(steps[-1]).config.layout
    questions = questions_for(layout)
    do = " or ".join(operation.name for operation in layout.operations)
    history: History = {}
    last_working: tuple[int, Tensor] | None = None  # its step and its embedding
    for step in steps:
        model = model_at(step)
        history[step] = score_step(model, questions, step)
        if history[step].best_accuracy > WORKS:
            if last_working and are_unrelated(last_working[1], model.weights["embed.W_E"]):
                warnings.warn(
                    f"{source.names[last_working[0]]} and {source.names[step]} both {do}, but with "
                    "unrelated weights, so they are probably two runs and not steps of one; if "
                    "so, import each by itself",
                    InputWarning,
                    stacklevel=4,
                )
            last_working = step, model.weights["embed.W_E"]
        on_scored(len(history))
    return history_tables(layout, history)


def are_unrelated(first: Tensor, second: Tensor) -> bool:
    """Training goes on changing a model that adds, but its embedding keeps its directions."""
    one, other = (embedding.flatten().cpu().float() for embedding in (first, second))
    return F.cosine_similarity(one, other, dim=0).item() < UNRELATED
