"""The median of censored values, against what is known of it."""

import numpy as np
import pytest

from carrylens.support.survival import median


def of(values, last=np.inf):
    values = np.array(values, float)
    return median(np.minimum(values, last), values <= last)


@pytest.mark.parametrize("count", [1, 2, 5, 8, 31])
def test_with_nothing_censored_it_is_the_usual_median(count):
    values = np.random.default_rng(count).integers(10, size=count)
    assert of(values).value == np.median(values)


def test_a_wait_that_outlasts_training_is_neither_left_out_nor_cut_short():
    assert of([10, 20, 30, 500, 600], last=100).value == 30  # left out, it would be 20
    assert of([10, 20, 500, 600, 700], last=100).value == np.inf  # cut short, it would be 100
    never = of([500] * 8, last=100)
    assert (never.value, never.low, never.high) == (np.inf, 100, np.inf)


def test_it_gives_the_published_figures_of_the_6_mp_trial():
    """Freireich and others (1963): a median of 23 weeks, with an interval from 13 up."""
    seen, censored = (
        [6, 6, 6, 7, 10, 13, 16, 22, 23],
        [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35],
    )
    found = median(np.array([*seen, *censored], float), np.arange(21) < len(seen))
    assert (found.value, found.low, found.high) == (23, 13, np.inf)


@pytest.mark.parametrize("count", [6, 8, 12, 20, 40])
def test_its_interval_holds_the_median_about_as_often_as_it_says(count):
    """Its ends are order statistics, so the chance follows from their ranks, for any spread."""
    from scipy.stats import binom

    found = of(range(1, count + 1))
    assert binom.cdf(found.high - 1, count, 0.5) - binom.cdf(found.low - 1, count, 0.5) > 0.94


def test_five_seeds_give_no_interval():
    assert np.isnan([of(range(5)).low, of(range(5)).high]).all()
