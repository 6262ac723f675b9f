"""Seeded streams for `partial_fit`. `python -m tests.streams COUNT` lists those that end far from `fit`."""

import sys
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import expit

import fastgd
from fastgd.sklearn import GDClassifier, GDRegressor

from .custom import Expectile

LOSSES = [
    *("squared", "huber", "poisson", "gamma", "logistic", "hinge", "softmax"),
    *(fastgd.Tweedie(1.5), fastgd.Quantile(0.5), fastgd.Quantile(0.9), Expectile(0.8)),
]
CLASSIFIERS = "logistic", "hinge", "softmax"
SIZES = [1, 3, 20, 200, 2000]  # of a chunk
NEAR = 0.05  # of J₀


class Stream(NamedTuple):
    loss: object
    X: object
    y: np.ndarray
    size: int
    about: str


def _targets(rng, loss, h, unit):
    m = len(h)
    if loss == "softmax":
        return (np.c_[h, -h, 0 * h] + rng.gumbel(size=(m, 3))).argmax(axis=1)
    if loss in CLASSIFIERS:
        return (rng.random(m) < expit(2 * h + rng.uniform(-2, 2))) * 1
    if loss == "poisson":
        return unit * rng.poisson(np.exp(0.7 * h + rng.uniform(-2, 4)))
    if loss == "gamma":
        return unit * np.exp(0.7 * h) * rng.gamma(rng.choice([0.5, 5]), size=m)
    if isinstance(loss, fastgd.Tweedie):
        return unit * rng.gamma(2 * rng.poisson(np.exp(0.7 * h + rng.uniform(-2, 2))))
    noise = rng.normal(size=m) if loss == "squared" or isinstance(loss, Expectile) else rng.standard_t(2, m)
    return unit * (h + rng.choice([0.05, 0.5]) * noise + rng.choice([0, 100]))


def stream(seed, m=2000):
    """Each run of 55 seeds has every loss at every size of chunk."""
    rng, loss, size = np.random.default_rng(seed), LOSSES[seed % len(LOSSES)], SIZES[seed % len(SIZES)]
    n, (sparse, drifts, poor_start, odd_units) = rng.choice([1, 3, 8]), rng.random(4) < [0.3, 0.3, 0.4, 0.6]
    Z = rng.normal(size=(m, n)) + 0.5 * rng.normal(size=(m, 1))
    if drifts:
        Z = Z * np.linspace(0.3, 1.3, m)[:, None] + np.outer(np.linspace(-1, 1, m), rng.normal(size=n))
    if sparse:
        Z *= rng.random((m, n)) < 0.4
    h = Z @ rng.normal(size=n)
    unit = 10 ** rng.uniform(-6, 6) if odd_units else 1.0
    y = _targets(rng, loss, h / h.std(), unit)
    if poor_start:  # one class, no events, or the least targets
        first = np.argsort(y, kind="stable")[: min(5 * size, 30)]
        order = np.r_[first, np.setdiff1d(np.arange(m), first)]
        Z, y = Z[order], y[order]
    X = (Z + (not sparse) * rng.choice([0, 1e3], n)) * 10 ** rng.uniform(-6, 6, n)
    about = f"{seed}: {loss}, {size} rows, n={n}, {unit=:.0e}"
    about += ", sparse" * int(sparse) + ", drift" * int(drifts) + ", poor start" * int(poor_start)
    return Stream(loss, scipy.sparse.csr_array(X) if sparse else X, y, size, about)


def streamed(loss, X, y, size):
    """The estimator after one pass. It is finite after every chunk."""
    kind, options = (GDClassifier, {"classes": np.unique(y)}) if loss in CLASSIFIERS else (GDRegressor, {})
    model = kind(loss=loss, solver="sgd", random_state=0)
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], **options)
        assert np.isfinite(np.append(model.coef_, model.intercept_)).all()
    return model


def excess(model, X, y):
    """Its cost above that of `fit`, as a share of J₀."""
    loss = fastgd.Huber(model.delta) if model.loss == "huber" else model.loss
    theta = np.column_stack([model.intercept_, np.atleast_2d(model.coef_)])
    best = fastgd.fit(X, y, loss=loss, tol=1e-4)
    cost = fastgd.cost(X, y, theta if loss == "softmax" else theta[0], loss=loss)
    return (cost - best.cost) / best.cost_history[0]


if __name__ == "__main__":
    for case in map(stream, range(int(sys.argv[1]))):
        if not (found := excess(streamed(*case[:4]), case.X, case.y)) < NEAR:
            print(f"{case.about}: {found:.3g}")
