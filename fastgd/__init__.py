"""Gradient descent for linear models at the speed of memory."""

from . import reference
from .api.batch import batch_step, cost, cost_and_gradient, gradient, predict
from .api.lms import lms_filter
from .api.stochastic import draw_order, predict_row, sgd_epoch, sgd_step
from .data.threads import get_num_threads, set_num_threads
from .errors import ConvergenceWarning, DivergenceError
from .losses import Huber
