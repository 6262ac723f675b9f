"""An online model for each of many series, all inside one parallel compiled function."""

import numba
import numpy as np

import fastgd

LAGS = 4


@numba.njit(parallel=True)
def walk_forward(series: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Predicts each value from those before it, and only then learns from it."""
    forecasts = np.full(series.shape, np.nan)
    for k in numba.prange(len(series)):
        theta, state = np.zeros(LAGS + 1), start.copy()
        for t in range(LAGS, series.shape[1]):
            forecasts[k, t] = fastgd.rls_step(
                series[k, t - LAGS : t], series[k, t], theta, state, forget=0.995
            )
    return forecasts


series = np.random.default_rng(0).normal(size=(200, 3000))
for t in range(2, series.shape[1]):  # the dynamics drift
    series[:, t] += (1.2 - t / 3000) * series[:, t - 1] - 0.5 * series[:, t - 2]
series += 1000  # least squares needs no centring, and no learning rate
series[7, 50] = np.nan  # the steps that touch it give NaN and are skipped; all else goes on

errors = (walk_forward(series, fastgd.rls_state(np.zeros(LAGS + 1))) - series)[:, 100:]
print(f"mean squared error {np.mean(errors**2):.2f}; the noise is 1.00, the series {np.nanvar(series):.2f}")
assert np.mean(errors**2) < 1.1
