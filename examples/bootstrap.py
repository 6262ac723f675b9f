"""Bootstraps a logistic model 10,000 times, on the breast cancer data of Street and others (1993)."""

import sys
import time

import matplotlib.pyplot as plt
import numpy as np
import statsmodels.api as sm
from sklearn.datasets import load_breast_cancer

import fastgd

NAMES, SAMPLES, PEER_SAMPLES = (
    ["mean radius", "mean texture", "mean smoothness", "mean symmetry"],
    10_000,
    200,
)

table = load_breast_cancer(as_frame=True).frame
X, y = table[NAMES].to_numpy(), 1.0 - table["target"].to_numpy()
m = len(y)
# A resample is a weight for each row, so X and y are never copied.
counts = np.random.default_rng(0).multinomial(m, np.full(m, 1 / m), SAMPLES).astype(float)
Xs, ys = np.broadcast_to(X, (SAMPLES, *X.shape)), np.broadcast_to(y, counts.shape)

fastgd.fit_many(Xs[:2], ys[:2], sample_weight=counts[:2], loss="logistic")  # compiles
start = time.perf_counter()
fits = fastgd.fit_many(Xs, ys, sample_weight=counts, loss="logistic")
ours, start = (time.perf_counter() - start) / SAMPLES, time.perf_counter()
A, rows = sm.add_constant(X), [np.repeat(np.arange(m), w.astype(int)) for w in counts[:PEER_SAMPLES]]
peer = [sm.Logit(y[chosen], A[chosen]).fit(disp=False).params for chosen in rows]
theirs = (time.perf_counter() - start) / PEER_SAMPLES
print(f"A fit takes {ours * 1e6:.0f} us, and {theirs * 1e6:.0f} us in a loop over statsmodels.")
np.testing.assert_allclose(fits.theta[:PEER_SAMPLES], peer, rtol=1e-4, atol=1e-3)
assert fits.converged.all()

low, middle, high = np.percentile(fits.coef * X.std(axis=0), [2.5, 50, 97.5], axis=0)
ax = plt.subplots(figsize=(6, 2.5), layout="constrained")[1]
ax.errorbar(middle, NAMES, xerr=[middle - low, high - middle], fmt="o")
ax.axvline(0, color="0.7")
ax.set(xlabel="log odds of malignancy for one standard deviation, with 95% interval")
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "bootstrap.png", dpi=100)
