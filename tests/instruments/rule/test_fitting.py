"""The fit's sums by pairs of digits, against derivatives taken question by question."""

import numpy as np
import pytest
from scipy.special import expit

from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.instruments.rule import fitting
from carrylens.instruments.rule.questions import close_calls
from carrylens.instruments.rule.target import Target


@pytest.mark.parametrize("place", [1, 3, 4])
def test_the_gradient_and_the_hessian(place):
    rng, target = np.random.default_rng(0), Target(ADDITION, 4, place)
    pairs = target.pairs(close_calls(rng, 300, target))
    signs, weights = rng.choice([-1.0, 1.0], 300), rng.uniform(1, 2, 300)
    numbers = rng.normal(0, 0.2, len(fitting._precision(target)))

    def margin(numbers):
        return fitting._as_rule(target, numbers).margin(pairs)

    # The margin is linear in each number by itself, so a whole step gives its slope exactly.
    slopes = np.array([margin(numbers + step) for step in np.eye(len(numbers))]) - margin(numbers)
    miss = expit(-signs * margin(numbers))
    curvature = weights * miss * np.maximum(1 - miss, 0.05)

    rule, answers = fitting._as_rule(target, numbers), fitting._Answers(pairs, signs, weights)
    gradient, hessian = fitting._derivatives(rule, fitting._parts(target), answers)
    np.testing.assert_allclose(gradient, slopes @ (-weights * signs * miss), atol=1e-9)
    np.testing.assert_allclose(np.triu(hessian), np.triu(slopes * curvature @ slopes.T), atol=1e-9)
