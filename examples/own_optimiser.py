"""fastgd's gradient under SciPy's optimiser, and under a compiled momentum method of your own."""

import numba
import numpy as np
from scipy.optimize import minimize

import fastgd

rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 10))
y = (rng.logistic(size=len(X)) < X @ rng.normal(size=10)).astype(float)


def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
    return fastgd.cost_and_gradient(X, y, theta, loss="logistic", l2=1e-3)


@numba.njit
def heavy_ball(X: np.ndarray, y: np.ndarray, lr: float, momentum: float, steps: int) -> np.ndarray:
    theta, velocity, slope = np.zeros((3, X.shape[1] + 1))
    for _ in range(steps):
        fastgd.gradient(X, y, theta, loss="logistic", l2=1e-3, out=slope)
        for j in range(len(theta)):
            velocity[j] = momentum * velocity[j] - lr * slope[j]
            theta[j] += velocity[j]
    return theta


best = fastgd.fit(X, y, loss="logistic", l2=1e-3)
for name, theta in {
    "L-BFGS-B": minimize(objective, np.zeros(11), jac=True, method="L-BFGS-B").x,
    "heavy ball": heavy_ball(X, y, 2.0, 0.7, 100),
}.items():
    print(f"{name}: cost {objective(theta)[0]:.8f}; fit gives {best.cost:.8f}")
    np.testing.assert_allclose(theta, best.theta, atol=1e-3)
