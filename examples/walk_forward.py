"""An online model for each of many series, all inside one parallel compiled function."""

import numba
import numpy as np

import fastgd


@numba.njit(parallel=True)
def walk_forward(series: np.ndarray, lags: int, lr: float) -> np.ndarray:
    """Predicts each value from the `lags` before it, and only then learns from it."""
    forecasts = np.full(series.shape, np.nan)
    for k in numba.prange(len(series)):
        theta = np.zeros(lags + 1)
        for t in range(lags, series.shape[1]):
            forecasts[k, t] = fastgd.sgd_step(series[k, t - lags : t], series[k, t], theta, lr)
    return forecasts


series = np.random.default_rng(0).normal(size=(500, 5000))
for t in range(2, series.shape[1]):
    series[:, t] += 1.2 * series[:, t - 1] - 0.5 * series[:, t - 2]
series[7, 100] = np.nan  # the steps that touch it give NaN and are skipped; all else goes on

errors = (walk_forward(series, 4, 0.003) - series)[:, 2000:]
print(f"mean squared error {np.mean(errors**2):.2f}; the noise is 1.00, the series {np.nanvar(series):.2f}")
assert np.mean(errors**2) < 1.1
