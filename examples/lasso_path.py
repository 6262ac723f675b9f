"""Picks an elastic net by cross-validation, on the raw diabetes data of Efron and others (2004).

Age is to stay in the model whatever the penalty.
"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import fastgd

table = load_diabetes(as_frame=True, scaled=False).frame
path = fastgd.fit_path(table, "target", l1_ratio=0.95, penalty_factor={"age": 0}, folds=10, rng=0)
simplest = path[path.best_1se]
print(path, "The simplest model that is about as good:", simplest, sep="\n")
held_out = path.validation_cost.mean(axis=0)
print(f"held-out R² is {1 - 2 * held_out[path.best] / table['target'].var():.2f}")
assert held_out[path.best] < 0.55 * held_out[0]
assert path.coef[:, 0].all()

path.plot()
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "lasso_path.png", dpi=100)
