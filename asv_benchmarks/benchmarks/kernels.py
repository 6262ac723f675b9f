"""Time and peak memory of each kernel, and its time as a share of its peers'."""

from typing import NamedTuple

import numba
import numpy as np

import fastgd

from . import common, loops


class _Timed:
    """Of `run`. asv takes every figure to be better when it is lower, so there are no rates."""

    timeout = 180

    def time_run(self, *_: object) -> None:
        self.run()

    def peakmem_run(self, *_: object) -> None:
        self.run()


class Dense(_Timed):
    params = (
        ["predict", "cost", "gradient", "batch_step", "sgd_epoch", "sgd_epoch of 32", "sgd_epoch of 4096"],
        [3, 13, 57],
    )
    param_names = "kernel", "n"

    def setup(self, kernel: str, n: int) -> None:
        X, y, theta = common.dense(n)
        self.run = {
            "predict": lambda: fastgd.predict(X, theta),
            "cost": lambda: fastgd.cost(X, y, theta),
            "gradient": lambda: fastgd.cost_and_gradient(X, y, theta),
            "batch_step": lambda: fastgd.batch_step(X, y, theta, 0.01),
            "sgd_epoch": lambda: fastgd.sgd_epoch(X, y, theta, 0.001),
            "sgd_epoch of 32": lambda: fastgd.sgd_epoch(X, y, theta, 0.001, batch_size=32),
            "sgd_epoch of 4096": lambda: fastgd.sgd_epoch(X, y, theta, 0.001, batch_size=4096),
        }[kernel]
        self.run()


@numba.njit
def _steps(X: np.ndarray, y: np.ndarray, theta: np.ndarray) -> None:
    for i in range(len(y)):
        fastgd.sgd_step(X[i], y[i], theta, 0.001)


@numba.njit
def _rls_steps(X: np.ndarray, y: np.ndarray, theta: np.ndarray, state: np.ndarray) -> None:
    for i in range(len(y)):
        fastgd.rls_step(X[i], y[i], theta, state, forget=0.999)


@numba.njit
def _predictions(X: np.ndarray, theta: np.ndarray) -> float:
    total = 0.0
    for x in X:
        total += fastgd.predict_row(x, theta)
    return total


@fastgd.custom_loss
class Expectile(NamedTuple):
    tau: float

    def value_and_slope(self, h: float, y: float) -> tuple[float, float]:
        weight = self.tau if y > h else 1 - self.tau
        return weight * (h - y) ** 2, 2 * weight * (h - y)


class Other(_Timed):
    params = (
        "sgd_step",
        "sgd_step in njit",
        "predict_row in njit",
        "lms_filter",
        "rls_filter",
        "rls_step in njit",
        "rls_variance",
        "draw_order",
        "sparse sgd_epoch",
        "custom loss",
        "small calls",
    )
    param_names = ("kernel",)

    def setup(self, kernel: str) -> None:
        X, y, theta = common.sparse(100_000, 10_000) if "sparse" in kernel else common.dense(16, 1 << 20)
        state = fastgd.rls_state(np.zeros(16), prior=1.0)
        self.run = {
            "sgd_step": lambda: [fastgd.sgd_step(x, 1.0, theta, 0.001) for x in X],
            "sgd_step in njit": lambda: _steps(X, y, theta),
            "predict_row in njit": lambda: _predictions(X, theta),
            "lms_filter": lambda: fastgd.lms_filter(y, y, np.zeros(256), 0.5, normalized=True, eps=1),
            "rls_filter": lambda: fastgd.rls_filter(y, y, np.zeros(32), fastgd.rls_state(np.zeros(32))),
            "rls_step in njit": lambda: _rls_steps(X, y, theta, fastgd.rls_state(theta)),
            "rls_variance": lambda: [fastgd.rls_variance(x, state) for x in X[:10_000]],
            "draw_order": lambda: fastgd.draw_order(len(y)),
            "sparse sgd_epoch": lambda: fastgd.sgd_epoch(X, y, theta, 0.01),
            "custom loss": lambda: fastgd.gradient(X, y, theta, loss=Expectile(0.9)),
            "small calls": lambda: [
                fastgd.gradient(X[:100], y[:100], theta, loss="squared") for _ in range(1000)
            ],
        }[kernel]
        self.run()


class Outputs(_Timed):
    params = ["predict", "gradient", "sgd_epoch"], ["dense", "sparse"]
    param_names = "kernel", "rows"

    def setup(self, kernel: str, rows: str) -> None:
        X = (common.sparse(20_000, 1000) if rows == "sparse" else common.dense(100, 1 << 21))[0]
        y, theta = np.arange(X.shape[0]) % 10.0, np.zeros((10, X.shape[1] + 1))
        self.run = {
            "predict": lambda: fastgd.predict(X, theta),
            "gradient": lambda: fastgd.gradient(X, y, theta, loss="softmax"),
            "sgd_epoch": lambda: fastgd.sgd_epoch(X, y, theta, 0.001, loss="softmax"),
        }[kernel]
        self.run()


class Optimizers(_Timed):
    params = ["l1", "Adam", "FTRL"], ["dense", "column-major", "sparse", "one sparse row"]
    param_names = "rule", "rows"

    def setup(self, rule: str, rows: str) -> None:
        order = "F" if rows == "column-major" else "C"
        X, y, theta = (
            common.sparse(20_000, 1000) if "sparse" in rows else common.dense(32, 1 << 21, order=order)
        )
        optimizer = None if rule == "l1" else getattr(fastgd, rule)()
        options = {"l1": 1e-4} if optimizer is None else common.optimising(optimizer, theta)
        if rows == "one sparse row":
            x = X[[0]]
            self.run = lambda: fastgd.sgd_step(x, 1.0, theta, 1e-4, **options)
        else:
            self.run = lambda: fastgd.sgd_epoch(X, y, theta, 1e-4, **options)
        self.run()


class GradientRatios:
    params = [1, 32, 1000], ["float64 C", "float32 C", "float64 F"]
    param_names = "n", "layout"
    timeout = 180
    unit = "ratio"

    def setup(self, n: int, layout: str) -> None:
        self.data = common.dense(n, 1 << 24, *layout.split())

    def _time_over(self, peer: object) -> float:
        ours, theirs = common.fastest(lambda: fastgd.gradient(*self.data), peer, rest=0.05)
        return ours / theirs

    def track_time_over_read(self, *_: object) -> float:
        fastgd.set_num_threads(1)
        return self._time_over(lambda: common.read(*self.data[:2]))

    def track_time_over_numpy(self, *_: object) -> float:
        return self._time_over(lambda: common.numpy_gradient(*self.data))


class EpochRatios:
    params = (1, 32, 1000)
    param_names = ("n",)
    timeout = 180
    unit = "ratio"

    def setup(self, n: int) -> None:
        self.data, self.lr = common.dense(n), 0.01 / n

    def _ours(self) -> None:
        fastgd.sgd_epoch(*self.data, self.lr)

    def track_time_over_skilled_loop(self, n: int) -> float:
        shuffled, m = np.random.default_rng(0).permutation, len(self.data[1])
        ours, theirs = common.fastest(
            self._ours, lambda: loops.epoch(*self.data, self.lr, shuffled(m), False), rounds=3
        )
        return ours / theirs

    def track_time_over_sgd_regressor(self, n: int) -> float:
        ours, theirs = common.fastest(
            self._ours, lambda: common.sklearn_sgd(*self.data[:2], self.lr, 3), rounds=2
        )
        return 3 * ours / theirs
