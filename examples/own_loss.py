"""A loss of your own: how late a flight may be, by expectile regression on the flights."""

from typing import NamedTuple

import numpy as np
from flights import load_flights

import fastgd


@fastgd.custom_loss
class Expectile(NamedTuple):
    """Squared loss that weighs a prediction that is too low by `tau`, and one too high by 1 − `tau`."""

    tau: float

    def value_and_slope(self, h: float, y: float) -> tuple[float, float]:
        weight = self.tau if y > h else 1 - self.tau
        return weight * (h - y) ** 2, 2 * weight * (h - y)


flights, delay = load_flights()
shares = []
for tau in (0.5, 0.9, 0.99):
    model = fastgd.fit(flights, delay, loss=Expectile(tau))
    shares.append(np.mean(delay <= model.predict(flights)))
    print(f"tau {tau:4}: {model.status}, and {shares[-1]:.0%} of the flights arrive within the prediction")
assert shares == sorted(shares)
