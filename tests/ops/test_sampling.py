from collections import Counter

import numpy as np
import pytest
import scipy.stats

import fastgd

from ..helpers import close, random_problem

SEVEN = [4, 1, 3, 8, 2, 7, 6, 9, 0, 5]


@pytest.mark.parametrize("m", [1, 2, 63, 64, 65, 10_000])
def test_shuffle_is_a_permutation_and_cyclic_is_the_identity(m):
    np.testing.assert_array_equal(np.sort(fastgd.draw_order(m)), np.arange(m))
    np.testing.assert_array_equal(fastgd.draw_order(m, sampling="cyclic"), np.arange(m))


def test_all_permutations_are_equally_likely(rng):
    counts = Counter(tuple(fastgd.draw_order(4, rng=rng)) for _ in range(12_000))
    assert len(counts) == 24
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_a_seed_gives_one_order_on_any_processor():
    assert fastgd.draw_order(10, rng=7).tolist() == SEVEN
    assert fastgd.draw_order(10, rng=np.random.default_rng(7)).tolist() == SEVEN


def test_a_generator_advances_and_none_is_fresh(rng):
    assert (fastgd.draw_order(50, rng=rng) != fastgd.draw_order(50, rng=rng)).any()
    assert (fastgd.draw_order(50) != fastgd.draw_order(50)).any()


@pytest.mark.parametrize("sampling", ["shuffle", "replace", "cyclic"])
def test_an_epoch_visits_the_drawn_order(rng, sampling):
    X, y, _, theta = random_problem(rng, 90, 3)
    given = theta.copy()
    fastgd.sgd_epoch(X, y, theta, 0.1, sampling=sampling, rng=np.random.default_rng(3))
    fastgd.sgd_epoch(X, y, given, 0.1, order=fastgd.draw_order(90, sampling=sampling, rng=3))
    np.testing.assert_array_equal(theta, given)


def test_draws_from_a_jar_of_coins_tend_to_its_mean(rng):
    jar = np.array([0.1] * 10 + [0.5] * 2 + [1.0])
    draws = np.concatenate([fastgd.draw_order(13, sampling="replace", rng=rng) for _ in range(5000)])
    assert jar[draws].mean() == pytest.approx(3 / 13, abs=0.004)
    assert len(set(draws[:13])) < 13

    X, y, _, theta = random_problem(rng, 13, 2)
    stepped = theta.copy()
    fastgd.sgd_epoch(X, y, stepped, 1.0, order=draws, batch_size=len(draws))
    close(theta - stepped, fastgd.gradient(X, y, theta), 0.02)
