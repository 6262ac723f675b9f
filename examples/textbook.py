"""The textbook exercise: house prices by a NumPy loop, then by fastgd, with plots of the cost.

Usage: python examples/textbook.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastgd

rng = np.random.default_rng(0)
area = rng.uniform(800, 4500, 200)
bedrooms = np.clip(np.round(area / 900 + rng.normal(0, 0.8, 200)), 1, 6)
X, y = np.column_stack([area, bedrooms]), 90 + 0.14 * area - 9 * bedrooms + rng.normal(0, 20, 200)

scaler = fastgd.fit_scaler(X)
Z = scaler.transform(X)

A, by_hand = np.column_stack([np.ones(len(Z)), Z]), np.zeros(3)
for _ in range(1000):
    by_hand -= 0.1 * A.T @ (A @ by_hand - y) / len(y)

theta = np.zeros(3)
for _ in range(1000):
    fastgd.batch_step(Z, y, theta, 0.1)

np.testing.assert_allclose(theta, by_hand)
print("in the data's units:", scaler.unscale_theta(theta))

figure, (by_rate, by_scaling) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained", sharey=True)
for lr in (0.01, 0.03, 0.1, 0.3):
    fastgd.fit(X, y, solver=fastgd.Batch(lr), max_iter=100, tol=0).plot(by_rate)
scalings = [None, "range", "mean_range", "standard"]
for scaling in scalings:
    fastgd.fit(X, y, solver="batch", scaling=scaling, theta0=0, max_iter=100, tol=0).plot(by_scaling)
by_rate.set_title("By learning rate")
by_scaling.set_title("By scaling, each with its own safe step")
by_scaling.legend([f"scaling={scaling!r}" for scaling in scalings])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "textbook.png", dpi=100)
