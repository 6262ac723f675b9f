"""Losses and optimizers of a user's own, in an importable module."""

import math
from typing import NamedTuple

import fastgd


@fastgd.custom_loss
class Expectile(NamedTuple):
    tau: float

    def value_and_slope(self, h, y):
        weight = self.tau if y > h else 1 - self.tau
        return weight * (h - y) ** 2, 2 * weight * (h - y)


def _log_cosh(r):
    return abs(r) + math.log1p(math.exp(-2 * abs(r))) - math.log(2)


@fastgd.custom_loss
class LogCosh(NamedTuple):
    def value_and_slope(self, h, y):
        return _log_cosh(h - y), math.tanh(h - y)


@fastgd.custom_loss
class Counts(NamedTuple):
    """Poisson's negative log-likelihood, less its constant, so that it can be negative."""

    def value_and_slope(self, h, y):
        return math.exp(min(h, 700.0)) - y * h, math.exp(min(h, 700.0)) - y

    def curvature(self, h, y):
        return math.exp(min(h, 700.0))


@fastgd.custom_optimizer(slots=1)
class RMSProp(NamedTuple):
    decay: float = 0.99

    def update(self, theta, g, slots, lr, t):
        s = self.decay * slots[0] + (1 - self.decay) * g * g
        return theta - lr * g / (math.sqrt(s) + 1e-8), (s,)


@fastgd.custom_optimizer(slots=0)
class Clipped(NamedTuple):
    def update(self, theta, g, slots, lr, t):
        if abs(g) > 0.5:
            g = math.copysign(0.5, g)
        return theta - lr * g / math.sqrt(t), ()


@fastgd.custom_loss
class Softplus(NamedTuple):
    """Logistic loss, exact in both tails."""

    def value_and_slope(self, h, y):
        tail = math.exp(-abs(h))
        sign, wrong = (1.0, 1 - y) if h > 0 else (-1.0, y)
        return math.log1p(tail) + abs(h) * wrong, sign * (wrong - tail / (1 + tail))
