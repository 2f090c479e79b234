"""Building blocks for experiments of your own. Digits are `[question, place]`, units first."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor

from carrylens.api.aligning import examined
from carrylens.api.arguments import RunLike, open_model, open_run
from carrylens.arithmetic.addition.own_variables import VariableFunction
from carrylens.arithmetic.operations.choices import operations_named, own_task
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.pairs import Variable, draw_pairs, variables
from carrylens.arithmetic.questions import Questions, join, parse_as_written, require_digits
from carrylens.arithmetic.tasks import BASE_TASKS
from carrylens.instruments.circuits.interchange import Pairs
from carrylens.instruments.own_variables.own_pairs import closest_pairs, lost_cascades
from carrylens.model.batch import teacher_forced, true_digits
from carrylens.model.forward import LOGITS, read
from carrylens.model.interventions import (
    Interventions,
    indices,
    require_site,
    require_within,
    unit_numbers,
)
from carrylens.support.errors import InputError, InputWarning, require_count
from carrylens.support.streams import require_seed

MAX_COUNT = 1_000_000
QuestionsLike = Questions | str | Iterable[str]


def sample(
    count: int,
    *,
    digits: int = 5,
    place: int | None = None,
    depth: int | None = None,
    seed: int = 0,
    operation: str = "add",
) -> Questions:
    """Uniform questions; with `place` and `depth`, only those with such a carry or borrow there.

    With `operation="mixed"`, sums and differences take turns.
    """
    require_digits(digits)
    require_count("count", count, MAX_COUNT)
    require_seed(seed)
    rng, operations = np.random.default_rng(seed), operations_named(str(operation).lower())
    drawn = join([_sample(rng, each, count, digits, place, depth) for each in operations])
    turns = np.arange(count)
    return drawn[turns % len(operations) * count + turns]


def _sample(
    rng: np.random.Generator,
    operation: Operation,
    count: int,
    digits: int,
    place: int | None,
    depth: int | None,
) -> Questions:
    if place is None and depth is None:
        return operation.uniform(rng, count, digits)
    top = operation.top_place(digits)
    if place is None or depth is None or not 0 <= depth <= place <= top:
        raise InputError(f"give both place and depth, with 0 <= depth <= place <= {top}")
    if depth > operation.columns_below(digits, place):
        raise InputError(f"in a {operation.noun}, place {place} never has the depth {depth}")
    return operation.with_depth(rng, count, digits, place, depth)


def pairs(
    run: RunLike,
    task: str | VariableFunction,
    *,
    column: int | None = None,
    place: int,
    count: int = 1000,
    seed: int = 0,
) -> tuple[Questions, Questions]:
    """Up to `count` recipients and donors that differ in one base task of one `column`, or in a
    variable of your own: a function from `Questions` to a whole number each.

    The algorithm's counterfactual digit at `place` is the donor's. Pairs in which the answer
    digits already written would give the change away are left out.
    """
    require_count("count", count, MAX_COUNT)
    require_seed(seed)
    config = open_run(run).config
    if not isinstance(task, str):
        if column is not None:
            raise InputError("a column goes with a task's name; a function chooses its own")
        rng, own = examined(config, task, place, seed)
        closest = closest_pairs(rng, config.layout, own, place, count)
        if lost := lost_cascades(own, closest):
            warnings.warn(lost, InputWarning, stacklevel=2)
        return closest.recipients, closest.donors
    if column is None:
        raise InputError(f"say which column's {task} is to differ, as in column=2")
    operation, base_task = own_task(config.layout.operations, task, BASE_TASKS)
    variable, names = Variable(place, base_task, column), operation.task_names
    if variable not in variables(operation, config.digits, reach=config.digits):
        base, forcing, passing = (names[name] for name in BASE_TASKS)
        raise InputError(
            f"{task} of column {column} does not bear on place {place}: {base} needs the place's "
            f"own column, {forcing} a lower one, and {passing} a lower one other than 0"
        )
    require_within("place", [place], len(config.places))
    rng = np.random.default_rng(seed)
    drawn = draw_pairs(rng, operation, 2 * count + 100, config.digits, variable)
    found = Pairs(place, *drawn).leak_free(config.layout)[:count]
    if not len(found):
        raise InputError(f"in this layout, the digits already written give {names[base_task]} away")
    return found.recipients, found.donors


def expected(questions: QuestionsLike) -> Tensor:
    """The true answer digits. Sums in text are as wide as written: "00550+00450" has six places.

    If any question is a difference, one more place has each sign's token: 10 for +, and 11 for -.
    """
    if not isinstance(questions, Questions):
        questions = parse_as_written(questions)
    return true_digits(questions)


def tokens(run: RunLike, questions: QuestionsLike) -> Tensor:
    """`[question, position]` token ids with the true answer, for another tool's forward pass.

    `run.config.layout.positions[place]` is the position that predicts a place.
    """
    opened = open_run(run)
    layout = opened.config.layout
    questions = parsed(questions, layout.digits)
    layout.require_fitting(questions)
    ours = teacher_forced(layout, questions)[0]
    return opened.model().their_tokens(ours) if opened.is_local else ours


def logits(
    run: RunLike,
    questions: QuestionsLike,
    interventions: Interventions = (),
    *,
    step: int | None = None,
    device: str = "cpu",
) -> Tensor:
    """`[question, place, output]`, teacher-forced.

    Gradients flow back to each weight, and each intervention's value or directions, that requires
    them.
    """
    model = open_model(run, step, device)
    asked = parsed(questions, model.config.digits)
    return read(model, asked, [LOGITS], interventions, gradients=True)[0]


def activations(
    run: RunLike,
    questions: QuestionsLike,
    kind: str,
    interventions: Interventions = (),
    *,
    layer: int = 0,
    places: Sequence[int] | None = None,
    positions: Sequence[int] | str | None = None,
    units: Sequence[int] | None = None,
    step: int | None = None,
    device: str = "cpu",
) -> Tensor:
    """`[question, place, unit, ...]` of one kind, as named in `Intervention`, teacher-forced.

    With `positions`, a list of token indices or "all", the second axis has those instead of the
    places. Gradients flow as they do through `logits`.
    """
    model = open_model(run, step, device)
    asked = parsed(questions, model.config.digits)
    if places is not None:
        places = indices("places", places)
    if positions is not None and not isinstance(positions, str):
        positions = indices("positions", positions)
    if units is not None:
        units = indices("units", units)
    require_site(model.config, kind, layer, units)
    sites = [(layer, kind)]
    (found,) = read(model, asked, sites, interventions, places, positions=positions, gradients=True)
    return found if units is None else found[:, :, unit_numbers(model.config, kind, units)]


def parsed(questions: QuestionsLike, digits: int) -> Questions:
    return questions if isinstance(questions, Questions) else Questions.parse(questions, digits)
