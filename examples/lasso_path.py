"""Picks a lasso's penalty by cross-validation, on the diabetes data of Efron et al. (2004)."""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import fastgd

table = load_diabetes(as_frame=True).frame  # its features already have one scale
path = fastgd.fit_path(table, "target", folds=10, rng=0)
print(path, path[path.best], sep="\n")
held_out = path.validation_cost.mean(axis=0)
print(f"held-out R² is {1 - held_out[path.best] / held_out[0]:.2f}")
assert held_out[path.best] < 0.55 * held_out[0]

path.plot()
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "lasso_path.png", dpi=100)
