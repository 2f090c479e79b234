import itertools

import numpy as np
import pytest
import torch

from carrylens.arithmetic import tasks
from carrylens.arithmetic.addition import carries, samplers
from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.questions import Questions
from carrylens.model.forward import generate, logits, read
from carrylens.model.handbuilt import DECOY, MAX_DIGITS, build_adder
from carrylens.model.interventions import Intervention
from carrylens.model.transformer import plain_forward
from carrylens.support.errors import InputError


@pytest.fixture(scope="module")
def patterns():
    """Each of the 3^5 carry patterns, twice."""
    kinds = itertools.product([tasks.QUIET, tasks.NINE, tasks.FORCED], repeat=5)
    return samplers.from_pattern(np.random.default_rng(0), np.array(list(kinds) * 2))


def said(model, questions, changes=()):
    return logits(model, questions, changes).argmax(-1).numpy()


def neurons(built, task):
    return [i for i, own in enumerate(built.neuron_tasks) if own == task]


@pytest.mark.parametrize("digits", [1, 2])  # the tests of `certify` prove 5
def test_every_short_question(digits):
    model, powers = build_adder(digits=digits).model, 10 ** np.arange(digits + 1)
    a, b = np.divmod(np.arange(100**digits), 10**digits)
    questions = Questions(*((n[:, None] // powers[:-1] % 10).astype(np.int8) for n in (a, b)))
    for start in range(0, len(a), 50_000):
        rows = slice(start, start + 50_000)
        assert np.array_equal(said(model, questions[rows]) @ powers, (a + b)[rows])


@pytest.mark.parametrize("variant", ["plain", "shuffled"])
def test_every_carry_pattern(patterns, variant):
    model, true = build_adder(variant).model, carries.answer(patterns)
    assert np.array_equal(generate(model, patterns)[0], true)
    layout = model.config.layout
    out = plain_forward(model, torch.from_numpy(layout.tokens(patterns, true)), layout.positions)
    assert np.array_equal(out.argmax(-1), true)


def test_long_cascades_at_the_digit_limit():
    rng = np.random.default_rng(0)
    kinds = [tasks.QUIET, tasks.NINE, tasks.FORCED]
    questions = samplers.from_pattern(rng, rng.choice(kinds, (500, MAX_DIGITS), p=[0.1, 0.8, 0.1]))
    assert carries.depth(questions).max() == MAX_DIGITS
    model = build_adder(digits=MAX_DIGITS).model
    assert np.array_equal(said(model, questions), carries.answer(questions))


def test_without_usesum9_it_looks_back_one_column(patterns):
    model = build_adder("no-usesum9").model
    assert np.array_equal(said(model, patterns), ADDITION.look_back(patterns, 1)[:, :-1])


@pytest.mark.parametrize("variant", ["plain", "shuffled"])
@pytest.mark.parametrize("task", ["UseForceCarry", "UseSum9"])
def test_zeroing_a_group_loses_just_its_own_carries(patterns, variant, task):
    built = build_adder(variant)
    found = said(built.model, patterns, [Intervention("mlp.post", neurons(built, task))])
    assert np.array_equal(found, (carries.answer(patterns) - carries.is_case(patterns, task)) % 10)


def test_decoys_fire_hardest_and_do_nothing(patterns):
    built = build_adder("shuffled")
    heads = [h for h, (task, _) in enumerate(built.head_roles) if task == DECOY]
    (post,) = read(built.model, patterns, [(0, "mlp.post")])
    assert heads
    assert built.neuron_tasks[post.amax((0, 1)).argmax()] == DECOY
    changes = [Intervention("z", heads), Intervention("mlp.post", neurons(built, DECOY))]
    with_decoys, without = (logits(built.model, patterns, c).softmax(-1) for c in ([], changes))
    torch.testing.assert_close(with_decoys, without)
    assert built.neuron_tasks != build_adder("shuffled", seed=1).neuron_tasks


@pytest.mark.parametrize("variant", ["plain", "shuffled"])
def test_heads_read_the_column_of_their_role(patterns, variant):
    built = build_adder(variant)
    (pattern,) = read(built.model, patterns, [(0, "pattern")], places=[4])
    for head, (_, distance) in enumerate(built.head_roles):
        if distance <= 4:  # a4 is at position 0, and b4 at 6
            assert pattern[:, 0, head, [distance, 6 + distance]].sum(-1).min() > 0.999


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="unknown variant"):
        build_adder("perfect")
    with pytest.raises(InputError, match=f"1 to {MAX_DIGITS} digits"):
        build_adder(digits=MAX_DIGITS + 1)
