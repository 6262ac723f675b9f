"""Whole fits: time, memory, the cost reached, and start-up."""

import tempfile

import numpy as np
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge

import fastgd

from . import common
from .kernels import _Timed


class Fit(_Timed):
    params = ("auto", "batch", "1000 batch steps", "sgd", "logistic", "lasso", "fit_many")
    param_names = ("route",)

    def setup(self, route: str) -> None:
        X, y, _ = common.dense(32, 33 * 200_000)
        self.run = {
            "auto": lambda: fastgd.fit(X, y),
            "batch": lambda: fastgd.fit(X, y, solver="batch"),
            "1000 batch steps": lambda: fastgd.fit(X, y, solver=fastgd.Batch(0.001), tol=0, max_iter=1000),
            "sgd": lambda: fastgd.fit(X, y, solver=fastgd.SGD(rng=0)),
            "logistic": lambda: fastgd.fit(X, y > 0, loss="logistic", l2=1e-4),
            "lasso": lambda: fastgd.fit(X, y, l1=0.05),
            "fit_many": lambda: fastgd.fit_many(X.reshape(-1, 100, 32), y.reshape(-1, 100)),
        }[route]
        self.run()

    def track_cost(self, route: str) -> float:
        cost = self.run().cost
        return cost.mean() if route == "fit_many" else cost


class Losses(_Timed):
    params = ("poisson with an offset", "Tweedie", "Quantile", "hinge", "covariance")
    param_names = ("case",)

    def setup(self, case: str) -> None:
        X, y, _ = common.dense(20, 21 * 50_000)
        amounts = np.exp(y / y.std())
        self.run = {
            "poisson with an offset": lambda: fastgd.fit(
                X, amounts.round(), loss="poisson", offset=X[:, 0] ** 2
            ),
            "Tweedie": lambda: fastgd.fit(X, amounts, loss=fastgd.Tweedie(1.5)),
            "Quantile": lambda: fastgd.fit(X, y, loss=fastgd.Quantile(0.9)),
            "hinge": lambda: fastgd.fit(X, y > 0, loss="hinge", l2=1e-3),
            "covariance": lambda: fastgd.fit(X, y, covariance="robust"),
        }[case]
        self.run()


class Jobs(_Timed):
    params = ("softmax", "targets", "rolling", "groups", "wide lasso", "sparse lasso", "path with folds")
    param_names = ("job",)

    def setup(self, job: str) -> None:
        X, y, _ = common.dense(20, 21 * 50_000)
        wide, sparse = common.dense(3000, 1 << 20, order="F")[:2], common.sparse(20_000, 5000)[:2]
        self.run = {
            "softmax": lambda: fastgd.fit(X, np.digitize(y, [-3, 0, 3]), loss="softmax", l2=1e-4),
            "targets": lambda: fastgd.fit(X, np.abs(X)),
            "rolling": lambda: fastgd.fit_rolling(X[:, :5], y, 1000),
            "groups": lambda: fastgd.fit_many(X, y, groups=np.arange(len(y)) % 500),
            "wide lasso": lambda: fastgd.fit(*wide, l1=2.0),
            "sparse lasso": lambda: fastgd.fit(*sparse, l1=3e-4),
            "path with folds": lambda: fastgd.fit_path(X, y, folds=5, rng=0),
        }[job]
        self.run()


class Penalties(_Timed):
    params = ("factors and bounds", "elastic net path", "wide logistic path", "softmax path")
    param_names = ("job",)

    def setup(self, job: str) -> None:
        (X, y, _), (wide, h, _) = common.dense(20, 21 * 20_000), common.dense(3000, 1 << 20, order="F")
        options = {"l1": 0.01, "penalty_factor": np.arange(20) % 3, "bounds": (-0.5, 0.5)}
        self.run = {
            "factors and bounds": lambda: fastgd.fit(X, y > 0, loss="logistic", **options),
            "elastic net path": lambda: fastgd.fit_path(X, y, l1_ratio=0.5),
            "wide logistic path": lambda: fastgd.fit_path(wide, h > 0, loss="logistic", min_ratio=0.1),
            "softmax path": lambda: fastgd.fit_path(
                X, np.digitize(y, [-2, 2]), loss="softmax", n_penalties=5
            ),
        }[job]
        self.run()


class Categories(_Timed):
    params = ("Poisson", "fixed effects", "clustered errors")
    param_names = ("job",)

    def setup(self, job: str) -> None:
        frame, h = common.table(200_000, 3, (10_000, 2000) if job == "fixed effects" else (10, 50, 200))
        rng, clusters = np.random.default_rng(1), fastgd.Clustered(np.arange(len(h)) % 1000)
        y = rng.poisson(np.exp(h))
        options = {"Poisson": {"loss": "poisson", "l2": 1e-5}, "clustered errors": {"covariance": clusters}}
        self.run = lambda: fastgd.fit(frame, y, **options.get(job, {}))
        self.run()


class SmallFits(_Timed):
    params = ("fit", "minimize", "bootstrap")
    param_names = ("call",)

    def setup(self, call: str) -> None:
        X, h, theta = common.dense(5, 6 * 200)
        y, weights = 1.0 * (h > np.roll(h, 1)), np.random.default_rng(0).poisson(1.0, (1000, 200))
        stack = np.broadcast_to(X, (1000, 200, 5)), np.broadcast_to(y, weights.shape)
        self.run = {
            "fit": lambda: fastgd.fit(X, y, loss="logistic"),
            "minimize": lambda: fastgd.minimize(X, y, theta.copy(), loss="logistic"),
            "bootstrap": lambda: fastgd.fit_many(*stack, loss="logistic", sample_weight=weights),
        }[call]
        self.run()


class FitRatios:
    params = ("LinearRegression", "Ridge", "Lasso", "LogisticRegression")
    param_names = ("peer",)
    timeout = 180
    unit = "ratio"

    def track_time_over_peer(self, peer: str) -> float:
        X, y, _ = common.dense(32)
        model, y, options = {
            "LinearRegression": (LinearRegression(), y, {}),
            "Ridge": (Ridge(solver="cholesky"), y, {"l2": 1 / len(y)}),
            "Lasso": (Lasso(0.05, precompute=True), y, {"l1": 0.05}),
            "LogisticRegression": (
                LogisticRegression(tol=1e-6),
                y > 0,
                {"loss": "logistic", "l2": 1 / len(y)},
            ),
        }[peer]
        common.agree(fastgd.fit(X, y, **options).coef, model.fit(X, y).coef_.ravel(), 1e-2)
        ours, theirs = common.fastest(
            lambda: fastgd.fit(X, y, **options), lambda: model.fit(X, y), rounds=3, rest=0.15
        )
        return ours / theirs


FIRST_FIT = "import fastgd, numpy; X = numpy.random.rand(1000, 5); fastgd.fit(X, X[:, 0] ** 2, solver='sgd')"


class Startup:
    timeout = 180

    def setup(self) -> None:
        fastgd.fit(*common.dense(5, 6000)[:2], solver="sgd")
        self.empty = tempfile.TemporaryDirectory()

    def teardown(self) -> None:
        self.empty.cleanup()

    def timeraw_cached(self) -> str:
        return FIRST_FIT

    def timeraw_warm_with_a_full_cache(self) -> tuple[str, str]:
        warming = "import fastgd; fastgd.warm()"
        return (
            warming,
            f"import subprocess, sys; subprocess.run([sys.executable, '-c', {warming!r}], check=True)",
        )

    def timeraw_export(self) -> tuple[str, str]:
        setup = """
            import fastgd, numba

            @numba.cfunc("float64(CPointer(float64), float64, CPointer(float64))")
            def learn(x, y, theta):
                return fastgd.sgd_step(numba.carray(x, 8), y, numba.carray(theta, 9), 0.01)
        """
        return f"fastgd.export([learn], {self.empty.name!r} + '/model')", setup

    def timeraw_compiling_a_caller(self) -> tuple[str, str]:
        call = "numba.njit(lambda X, y: fastgd.gradient(X, y, y))(numpy.ones((3, 2)), numpy.ones(3))"
        return call, "import fastgd, numba, numpy; numba.njit(lambda: 1)()"

    def timeraw_first_time_ever(self) -> tuple[str, str]:
        return (
            FIRST_FIT,
            f"import os, tempfile; os.environ['NUMBA_CACHE_DIR'] = tempfile.mkdtemp(dir={self.empty.name!r})",
        )
