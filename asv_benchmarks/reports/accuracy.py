"""Correct digits on NIST's certified regressions. Rewrites the table in docs/accuracy.md.

python -m asv_benchmarks.reports.accuracy
"""

import warnings

import numpy as np

import fastgd
from tests.ops.test_textbook import NIST, digits, nist

from .page import publish, table


def measure(name: str) -> list[object]:
    X, y, intercept, certified = nist(name)
    direct = np.linalg.lstsq(np.c_[np.ones(len(y)), X] if intercept else X, y)[0]
    with warnings.catch_warnings(action="ignore", category=fastgd.ConvergenceWarning):
        fits = [fastgd.fit(*data, intercept=intercept) for data in [(X, y), [fastgd.Moments().update(X, y)]]]
    ours, moments = (f"{digits(f.theta, certified):.1f}" + ", warns" * (not f.converged) for f in fits)
    return [name, ours, f"{digits(direct, certified):.1f}", moments]


if __name__ == "__main__":
    header = "set", "`fit`", "NumPy's `lstsq`", "`fit` on `Moments`"
    publish("accuracy.md", "nist", table(header, map(measure, NIST)))
