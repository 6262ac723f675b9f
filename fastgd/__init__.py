"""Gradient descent for linear models at the speed of memory."""

from . import reference
from .api.batch import batch_step, cost, cost_and_gradient, gradient, predict
from .api.fit import fit
from .api.lms import lms_filter
from .api.many import fit_many
from .api.options import SGD, Batch
from .api.results import Fit, Fits
from .api.scaler import Scaler, fit_scaler
from .api.stochastic import draw_order, predict_row, sgd_epoch, sgd_step
from .api.streams import Chunks, Moments
from .data.threads import get_num_threads, set_num_threads
from .errors import ConvergenceWarning, DivergenceError
from .losses import Huber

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
