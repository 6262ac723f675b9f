"""Gradient descent for linear models at the speed of memory."""

from . import reference
from .data.cores import get_num_threads, set_num_threads
from .errors import ConvergenceWarning, DivergenceError
from .fitting.chunks import Chunks
from .fitting.fit import fit
from .fitting.many import fit_many
from .fitting.moments import Moments
from .fitting.options import SGD, Batch
from .fitting.results import Fit, Fits
from .fitting.scaler import Scaler, fit_scaler
from .losses import Huber, custom_loss
from .ops.batch import batch_step, cost, cost_and_gradient, gradient, predict
from .ops.lms import lms_filter
from .ops.row import predict_row, sgd_step
from .ops.sgd import draw_order, sgd_epoch

__version__ = "0.1.0"
__all__ = [
    "SGD",
    "Batch",
    "Chunks",
    "ConvergenceWarning",
    "DivergenceError",
    "Fit",
    "Fits",
    "Huber",
    "Moments",
    "Scaler",
    "batch_step",
    "cost",
    "cost_and_gradient",
    "custom_loss",
    "draw_order",
    "fit",
    "fit_many",
    "fit_scaler",
    "get_num_threads",
    "gradient",
    "lms_filter",
    "predict",
    "predict_row",
    "reference",
    "set_num_threads",
    "sgd_epoch",
    "sgd_step",
]
