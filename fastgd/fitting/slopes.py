"""The check that a custom loss's slope is the derivative of its value."""

import math

import numpy as np

from ..compiler import Array
from ..data.summary import Summary
from ..kernels.pointwise import values_and_slopes
from ..losses import Loss

PLACES = np.array([-2.3, -0.9, -0.31, -0.07, 0.05, 0.37, 1.1, 2.9])


def check_slope(loss: Loss, summary: Summary) -> None:
    """A secant of a convex function lies between the slopes at its ends, even across a kink.

    It is tried on the least and the greatest y, with h near them or near 0: wherever the values are
    lower, as that is where a fit goes. Rounding would not miss by the same amount over three lengths,
    so only such a miss counts.
    """
    if loss.vectorised:
        return
    ends, spread = [summary.low[-1], summary.high[-1]], math.sqrt(summary.variance[-1]) or 1.0
    y, places = np.repeat(ends, len(PLACES)), np.tile(PLACES, 2)

    def typical_value(candidate: tuple[Array, float]) -> float:
        return float(np.median(np.nan_to_num(values_and_slopes(loss, candidate[0], y)[0], nan=np.inf)))

    with np.errstate(all="ignore"):
        h, unit = min((y + spread * places, spread), (places, 1.0), key=typical_value)
        value, slope = values_and_slopes(loss, h, y)
        if not np.isfinite(value + slope).any():
            raise ValueError(f"{loss!r} is not finite at any h tried, for y = {ends[0]:g} and {ends[1]:g}")
        misses = []
        for length in (1e-4, 2.7e-4, 7.1e-4):
            further = h + length * unit
            end_value, end_slope = values_and_slopes(loss, further, y)
            secant = (end_value - value) / (further - h)
            misses.append(
                secant - np.clip(secant, np.minimum(slope, end_slope), np.maximum(slope, end_slope))
            )
        size = np.abs(misses[0])
        visible = size * 1e-4 * unit > 1e-13 * np.abs(value)
        wrong = visible & (size > 1e-3 * np.abs(slope)) & (np.ptp(misses, axis=0) < 0.05 * size)
    if wrong.any():
        k = wrong.argmax()
        raise ValueError(
            f"the slope of {loss!r} disagrees with its value: "
            f"at h = {h[k]:g} and y = {y[k]:g} it is "
            f"{slope[k]:.4g}, but the value changes at a rate of {secant[k]:.4g}"
        )
