"""Throughput and peak memory of each kernel, and the ratios that the speed targets name."""

import numba
import numpy as np

import fastgd

from . import common


class _Throughput:
    """Of `run`, which reads `rows` rows and `size` bytes."""

    timeout = 180

    def peakmem_run(self, *_: object) -> None:
        self.run()

    def track_rows_per_second(self, *_: object) -> float:
        return self.rows / common.fastest(self.run)[0]

    def track_gigabytes_per_second(self, *_: object) -> float:
        return self.size / common.fastest(self.run)[0] / 1e9

    track_rows_per_second.unit, track_gigabytes_per_second.unit = "rows/s", "GB/s"


class Dense(_Throughput):
    params = ["predict", "cost", "gradient", "batch_step", "sgd_epoch", "sgd_epoch of 32"], [3, 57]
    param_names = "kernel", "n"

    def setup(self, kernel: str, n: int) -> None:
        X, y, theta = common.dense(n)
        self.rows, self.size = len(y), X.nbytes + y.nbytes
        self.run = {
            "predict": lambda: fastgd.predict(X, theta),
            "cost": lambda: fastgd.cost(X, y, theta),
            "gradient": lambda: fastgd.cost_and_gradient(X, y, theta),
            "batch_step": lambda: fastgd.batch_step(X, y, theta, 0.01),
            "sgd_epoch": lambda: fastgd.sgd_epoch(X, y, theta, 0.001),
            "sgd_epoch of 32": lambda: fastgd.sgd_epoch(X, y, theta, 0.001, batch_size=32),
        }[kernel]
        self.run()


@numba.njit
def _steps(X: np.ndarray, y: np.ndarray, theta: np.ndarray) -> None:
    for i in range(len(y)):
        fastgd.sgd_step(X[i], y[i], theta, 0.001)


@numba.njit
def _predictions(X: np.ndarray, theta: np.ndarray) -> float:
    total = 0.0
    for x in X:
        total += fastgd.predict_row(x, theta)
    return total


class Other(_Throughput):
    params = (
        "sgd_step",
        "sgd_step in njit",
        "predict_row in njit",
        "lms_filter",
        "draw_order",
        "sparse sgd_epoch",
    )
    param_names = ("kernel",)

    def setup(self, kernel: str) -> None:
        X, y, theta = common.sparse(100_000, 10_000) if "sparse" in kernel else common.dense(16, 1 << 20)
        self.run, self.size = {
            "sgd_step": (lambda: [fastgd.sgd_step(x, 1.0, theta, 0.001) for x in X], 8 * X.size),
            "sgd_step in njit": (lambda: _steps(X, y, theta), 8 * X.size),
            "predict_row in njit": (lambda: _predictions(X, theta), 8 * X.size),
            "lms_filter": (
                lambda: fastgd.lms_filter(y, y, np.zeros(256), 0.5, normalized=True, eps=1),
                2 * y.nbytes,
            ),
            "draw_order": (lambda: fastgd.draw_order(len(y)), y.nbytes),
            "sparse sgd_epoch": (lambda: fastgd.sgd_epoch(X, y, theta, 0.01), 12 * X.size),
        }[kernel]
        self.rows = len(y)
        self.run()


class GradientRatios:
    params = [1, 32, 1000], ["float64 C", "float32 C", "float64 F"]
    param_names = "n", "layout"
    timeout = 180
    unit = "ratio"

    def setup(self, n: int, layout: str) -> None:
        self.data = common.dense(n, 1 << 24, *layout.split())

    def _times(self, peer: object) -> float:
        ours, theirs = common.fastest(lambda: fastgd.gradient(*self.data), peer, rest=0.05)
        return theirs / ours

    def track_share_of_read_speed(self, *_: object) -> float:
        fastgd.set_num_threads(1)
        return self._times(lambda: common.read(*self.data[:2]))

    def track_times_numpy(self, *_: object) -> float:
        return self._times(lambda: common.numpy_gradient(*self.data))


class EpochRatios:
    params = (1, 32, 1000)
    param_names = ("n",)
    timeout = 180
    unit = "ratio"

    def setup(self, n: int) -> None:
        self.data, self.lr = common.dense(n), 0.01 / n

    def _ours(self) -> None:
        fastgd.sgd_epoch(*self.data, self.lr)

    def track_times_plain_loop(self, n: int) -> float:
        shuffled, m = np.random.default_rng(0).permutation, len(self.data[1])
        ours, theirs = common.fastest(
            self._ours, lambda: common.loop_epoch(*self.data, self.lr, shuffled(m)), rounds=3
        )
        return theirs / ours

    def track_times_sgd_regressor(self, n: int) -> float:
        ours, theirs = common.fastest(
            self._ours, lambda: common.sklearn_sgd(*self.data[:2], self.lr, 3), rounds=2
        )
        return theirs / 3 / ours
