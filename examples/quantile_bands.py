"""Quantile bands: the range of arrival delays to expect, by the time of departure.

Usage: python examples/quantile_bands.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from flights import load_flights

import fastgd

flights, delay = load_flights()
hour = (flights["sched_dep_time"] // 100 + flights["sched_dep_time"] % 100 / 60).to_numpy()
grid, curves = np.linspace(5, 23, 100), {}
for q in (0.05, 0.25, 0.5, 0.75, 0.95):
    model = fastgd.fit(np.vander(hour, 4)[:, :-1], delay, loss=fastgd.Quantile(q))
    curves[q] = model.predict(np.vander(grid, 4)[:, :-1])
    share = np.mean(delay <= model.predict(np.vander(hour, 4)[:, :-1]))
    print(f"q = {q:4}: {model.status}, with {share:.1%} of the flights below")
    assert abs(share - q) < 0.01

ax = plt.figure(layout="constrained").gca()
ax.fill_between(grid, curves[0.05], curves[0.95], alpha=0.2, color="C0", label="90% of flights")
ax.fill_between(grid, curves[0.25], curves[0.75], alpha=0.4, color="C0", label="50% of flights")
ax.plot(grid, curves[0.5], label="median")
ax.set(xlabel="Scheduled departure (hour)", ylabel="Arrival delay (minutes)")
ax.legend()
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "quantile_bands.png", dpi=100)
