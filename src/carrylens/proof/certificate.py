"""A certificate: the slabs searched so far, added up."""

import threading
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import loky
import pandas as pd
import torch
from numpy.random import default_rng

from carrylens.arithmetic.addition import carries, samplers
from carrylens.arithmetic.questions import Questions, distinct
from carrylens.model.batch import teacher_forced
from carrylens.model.forward import logits
from carrylens.model.transformer import Model, plain_forward
from carrylens.proof.slabs import Slab, compile_search, search_slab, slab_count
from carrylens.proof.tables import make_tables
from carrylens.support.streams import Stream

MAX_COUNTEREXAMPLES = 5000
MAX_THREADS = 16  # unless more are asked for; each takes about 200 MB
SAMPLED = 20_000


@dataclass(frozen=True)
class Tally:
    """The first `slabs` slabs. Counts are of each place, and last of whole answers."""

    slabs: int
    right: list[int]
    wrong: list[int]
    undecided: list[int]
    counterexamples: list[str]


@dataclass(frozen=True, eq=False)
class Certificate:
    """Sound bounds on how many of all the questions get a wholly right greedy answer.

    They are about exact arithmetic on the stored weights.
    """

    questions: int
    correct_min: int
    correct_max: int
    undecided: int  # searched, but with a margin too thin to tell from rounding
    finished: bool  # whether every question was searched
    places: pd.DataFrame = field(repr=False)  # place, correct_min, correct_max; teacher-forced
    counterexamples: tuple[str, ...] = field(repr=False)

    @property
    def flawless(self) -> bool:
        return self.correct_min == self.questions


def empty_tally(digits: int) -> Tally:
    zeros = [0] * (digits + 2)
    return Tally(0, zeros, zeros, zeros, [])


def tallies(
    model: Model, start: Tally, seconds: float, threads: int | None
) -> Generator[Tally, None, None]:
    """Go on from `start`, yielding after each slab, until all are done or the time is up."""
    layout, tally = model.config.layout, start
    threads = threads or min(loky.cpu_count(), MAX_THREADS)
    count = slab_count(layout.digits)
    if tally.slabs == count or not seconds:
        return
    tables = make_tables(model)
    compile_search(tables)
    deadline, stopped = time.monotonic() + seconds, threading.Event()

    def stop() -> bool:
        return stopped.is_set() or time.monotonic() >= deadline

    pool, started = ThreadPoolExecutor(threads), deque[Future[Slab | None]]()
    try:
        while tally.slabs < count:
            # Slabs differ in cost, so a few more are begun than there are threads.
            for index in range(tally.slabs + len(started), min(tally.slabs + 3 * threads, count)):
                started.append(pool.submit(search_slab, tables, layout, index, stop))
            if (slab := started.popleft().result()) is None:
                return
            yield (tally := _added(tally, slab, model))
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def certificate(model: Model, tally: Tally) -> Certificate:
    digits = model.config.digits
    questions, finished = 100**digits, tally.slabs == slab_count(digits)
    examples = tally.counterexamples
    if not finished:  # a sample finds common errors sooner than a search does
        examples = [*dict.fromkeys([*examples, *_sampled_errors(model)])]
    bounds = [(p, tally.right[p], questions - tally.wrong[p]) for p in model.config.places]
    return Certificate(
        questions,
        tally.right[-1],
        questions - tally.wrong[-1],
        tally.undecided[-1],
        finished,
        pd.DataFrame(bounds, columns=["place", "correct_min", "correct_max"]),
        tuple(examples[:MAX_COUNTEREXAMPLES]),
    )


def _sampled_errors(model: Model) -> list[str]:
    """Wrong answers among questions that are rich in cascades."""
    rng = default_rng(Stream.CERTIFICATE_CHECK)
    questions = samplers.spread(rng, samplers.uniform(rng, SAMPLED, model.config.digits), 0.9)
    wrong = (logits(model, questions).numpy().argmax(-1) != carries.answer(questions)).any(1)
    return confirmed(model, distinct(questions[wrong])[:MAX_COUNTEREXAMPLES])


@torch.no_grad()
def confirmed(model: Model, questions: Questions) -> list[str]:
    """Those that the plain forward pass, which shares no code with the proof, gets wrong too."""
    if not len(questions):
        return []
    layout = model.config.layout
    tokens, true = teacher_forced(layout, questions)
    parts = torch.split(tokens.to(model.device), 256)
    out = torch.cat([plain_forward(model, part, layout.positions) for part in parts])
    return questions[(out.argmax(-1).cpu() != true).any(1).numpy()].texts()


def _added(tally: Tally, slab: Slab, model: Model) -> Tally:
    def plus(sums: list[int], counts: list[int]) -> list[int]:
        return [total + count for total, count in zip(sums, counts, strict=True)]

    right = [slab.questions - count for count in plus(slab.wrong, slab.undecided)]
    room = MAX_COUNTEREXAMPLES - len(tally.counterexamples)
    return Tally(
        tally.slabs + 1,
        plus(tally.right, right),
        plus(tally.wrong, slab.wrong),
        plus(tally.undecided, slab.undecided),
        tally.counterexamples + confirmed(model, slab.examples[:room]),
    )
