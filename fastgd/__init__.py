"""Gradient descent for linear models at the speed of memory."""

from . import reference
from .arguments.optimizers import optimizer_state
from .compiler.export import export
from .compiler.stamps import remember_code
from .data.cores import get_num_threads, set_num_threads
from .errors import ConvergenceWarning, DivergenceError
from .fitting.chunks import Chunks
from .fitting.clusters import Clustered
from .fitting.fit import fit
from .fitting.fits import Fits
from .fitting.many import fit_many
from .fitting.moments import Moments
from .fitting.options import SGD, Batch
from .fitting.path import fit_path
from .fitting.path_result import Path
from .fitting.results import Fit
from .fitting.rolling import fit_rolling
from .fitting.scaler import Scaler, fit_scaler
from .fitting.warming import warm
from .kernels.sparse.row import SparseRow
from .kernels.sparse.rows import CSR
from .losses import Huber, Quantile, Tweedie, custom_loss
from .ops.batch import batch_step, cost, cost_and_gradient, gradient, predict
from .ops.lms import lms_filter
from .ops.minimize import minimize
from .ops.rls import rls_covariance, rls_filter, rls_state, rls_step, rls_variance
from .ops.row import predict_row, sgd_step
from .ops.sgd import draw_order, sgd_epoch
from .optimizers import FTRL, AdaGrad, Adam, Momentum, custom_optimizer

remember_code()
del remember_code

__version__ = "0.2.0"
__all__ = [
    "CSR",
    "FTRL",
    "SGD",
    "AdaGrad",
    "Adam",
    "Batch",
    "Chunks",
    "Clustered",
    "ConvergenceWarning",
    "DivergenceError",
    "Fit",
    "Fits",
    "Huber",
    "Moments",
    "Momentum",
    "Path",
    "Quantile",
    "Scaler",
    "SparseRow",
    "Tweedie",
    "batch_step",
    "cost",
    "cost_and_gradient",
    "custom_loss",
    "custom_optimizer",
    "draw_order",
    "export",
    "fit",
    "fit_many",
    "fit_path",
    "fit_rolling",
    "fit_scaler",
    "get_num_threads",
    "gradient",
    "lms_filter",
    "minimize",
    "optimizer_state",
    "predict",
    "predict_row",
    "reference",
    "rls_covariance",
    "rls_filter",
    "rls_state",
    "rls_step",
    "rls_variance",
    "set_num_threads",
    "sgd_epoch",
    "sgd_step",
    "warm",
]
