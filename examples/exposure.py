"""Counts with exposure: how many of a day's flights are an hour late."""

import numpy as np
import pandas as pd
from flights import load_flights

import fastgd

flights, delay = load_flights()
days = (delay > 60).groupby([flights["month"], flights["day"]]).agg(late="sum", flights="size").reset_index()
X = pd.DataFrame({"summer": days["month"].isin([6, 7]), "december": days["month"] == 12})

# Bad days come in storms, so the counts vary far more than Poisson's. Robust errors allow for that.
model = fastgd.fit(X, days["late"], loss="poisson", offset=np.log(days["flights"]), covariance="robust")
print(model)
rate = model.predict_mean(X, offset=0)
print(
    f"Late flights in 1,000: {1000 * rate.min():.0f} in a plain month, {1000 * rate.max():.0f} in the worst"
)
assert np.isclose(rate @ days["flights"], days["late"].sum())
