"""Building blocks for experiments of your own. Digits are `[question, place]`, units first."""

from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor

from carrylens.addition import samplers
from carrylens.addition.pairs import Variable, variables
from carrylens.addition.questions import Questions, require_digits
from carrylens.analysis.interchange import halves
from carrylens.api.arguments import RunLike, open_model, open_run
from carrylens.errors import InputError
from carrylens.model.batch import teacher_forced, true_digits
from carrylens.model.forward import LOGITS, Site, read
from carrylens.model.interventions import Intervention
from carrylens.model.transformer import Model

MAX_COUNT = 1_000_000
Sums = Questions | str | Iterable[str]


def sample(
    count: int,
    *,
    digits: int = 5,
    place: int | None = None,
    depth: int | None = None,
    seed: int = 0,
) -> Questions:
    """Uniform questions; with `place` and `depth`, only those with such a carry there."""
    require_digits(digits)
    _require_count(count)
    rng = np.random.default_rng(seed)
    if place is None and depth is None:
        return samplers.uniform(rng, count, digits)
    if place is None or depth is None or not 0 <= depth <= place <= digits:
        raise InputError(f"give both place and depth, with 0 <= depth <= place <= {digits}")
    return samplers.with_depth(rng, count, digits, place, depth)


def pairs(
    run: RunLike, task: str, *, column: int, place: int, count: int = 1000
) -> tuple[Questions, Questions]:
    """Up to `count` recipients and donors that differ in one base task of one column.

    The algorithm's counterfactual digit at `place` is the donor's. Pairs in which the answer
    digits already written would give the change away are left out.
    """
    _require_count(count)
    config, variable = open_run(run).config, Variable(place, task, column)
    if variable not in variables(config.digits, reach=config.digits):
        raise InputError(
            f"{task} of column {column} does not bear on place {place}: BaseAdd needs the place's "
            "own column, ForceCarry a lower one, and Sum9 a lower one other than 0"
        )
    found = halves(config.digits, variable, 2 * count)[1].leak_free(config.layout)[:count]
    return found.recipients, found.donors


def expected(questions: Questions) -> Tensor:
    """The true answer digits."""
    return true_digits(questions)


def tokens(run: RunLike, sums: Sums) -> Tensor:
    """`[question, position]` token ids with the true answer, for another tool's forward pass.

    `run.config.layout.positions[place]` is the position that predicts a place.
    """
    layout = open_run(run).config.layout
    questions = _questions(sums, layout.digits)
    if questions.digits != layout.digits:
        raise InputError(f"the model adds {layout.digits} digits, not {questions.digits}")
    return teacher_forced(layout, questions)[0]


def logits(
    run: RunLike,
    sums: Sums,
    interventions: Sequence[Intervention] = (),
    *,
    step: int | None = None,
    device: str = "cpu",
) -> Tensor:
    """`[question, place, output]`, teacher-forced."""
    return _read(open_model(run, step, device), sums, LOGITS, interventions)


def activations(
    run: RunLike,
    sums: Sums,
    kind: str,
    interventions: Sequence[Intervention] = (),
    *,
    layer: int = 0,
    step: int | None = None,
    device: str = "cpu",
) -> Tensor:
    """`[question, place, unit, ...]` of one kind, as named in `Intervention`, teacher-forced."""
    return _read(open_model(run, step, device), sums, (layer, kind), interventions)


def _read(model: Model, sums: Sums, site: Site, interventions: Sequence[Intervention]) -> Tensor:
    return read(model, _questions(sums, model.config.digits), [site], interventions)[0]


def _questions(sums: Sums, digits: int) -> Questions:
    return sums if isinstance(sums, Questions) else Questions.parse(sums, digits)


def _require_count(count: int) -> None:
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"count must be from 1 to {MAX_COUNT:,}, not {count:,}")
