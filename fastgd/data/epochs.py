"""How an epoch on dense rows, of one output, uses the threads."""

import math

from ..compiler import Array
from ..kernels.dense.batches import large_batches
from ..kernels.dense.epoch import dense_epoch
from ..kernels.dense.plain_epoch import GROUP
from ..kernels.dense.scouts import MAX_SCOUTS, new_copies, scouted_epoch
from ..kernels.steps import Step
from ..kernels.sums import Targets
from ..kernels.tasks import rows_per_batch_task
from ..losses import Loss
from ..optimizers import Optimizer
from .cores import get_num_threads
from .threads import board

CACHED_BYTES = 1 << 24  # of X; up to here, rows come from a cache
STREAMED_BYTES = 1 << 12  # of a row; from here on, the processor streams it as fast as a copy
STRETCH_BYTES, MIN_STRETCHES = 1 << 17, 24


def threaded_epoch(
    X: Array, targets: Targets, order: Array, work: Array, loss: Loss, step: Step, rule: Optimizer | None
) -> float:
    """`dense_epoch`, to the bit."""
    arguments, batch = (X, targets, order, work, loss, step, rule), step.batch_size
    if (task := rows_per_batch_task(batch, X.shape[1])) < batch:
        with board(-(-min(batch, len(order)) // task)) as crew:
            return large_batches(crew, *arguments, 0.0)
    row_bytes, unit = X.shape[1] * X.itemsize, math.lcm(GROUP, batch)
    size = -(-STRETCH_BYTES // (unit * (row_bytes + 16))) * unit
    if (
        X.nbytes > CACHED_BYTES
        and row_bytes < STREAMED_BYTES
        and len(order) >= MIN_STRETCHES * size
        and int(order[-1]) - int(order[0]) != len(order) - 1  # not simply in turn
        and (scouts := min(get_num_threads() - 1, MAX_SCOUTS))
    ):
        with board(1 + scouts) as crew:
            return scouted_epoch(crew, new_copies(X, targets, len(order), size, scouts), *arguments)
    return dense_epoch(*arguments)
