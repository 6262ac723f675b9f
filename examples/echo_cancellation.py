"""Removes a loudspeaker's echo from a microphone, on a stream of 10 ms blocks of int16 samples."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

import fastgd

RATE, BLOCK, TAPS = 16_000, 160, 128
rng = np.random.default_rng(0)
room = 0.2 * rng.normal(size=100) * np.exp(-np.arange(100) / 20)
speaker = lfilter([1], [1, -1.8, 0.85], rng.normal(0, 400, RATE)).astype(np.int16)  # coloured, like speech
microphone = (np.convolve(speaker, room)[: len(speaker)] + rng.normal(0, 10, len(speaker))).astype(np.int16)


def cancel(step: Callable, taps: np.ndarray, *rule: object, **options: object) -> float:
    """How many dB quieter the echo is, from a quarter of a second on."""
    history, blocks = (
        np.zeros(TAPS - 1),
        zip(speaker.reshape(-1, BLOCK), microphone.reshape(-1, BLOCK), strict=True),
    )
    errors = [step(played, heard, taps, *rule, history=history, **options)[1] for played, heard in blocks]
    return 20 * np.log10(microphone[RATE // 4 :].std() / np.concatenate(errors)[RATE // 4 :].std())


quiet = TAPS * 30.0**2  # the squared norm of a window of near silence
lms = cancel(fastgd.lms_filter, np.zeros(TAPS), 0.5, normalized=True, eps=quiet)
rls = cancel(fastgd.rls_filter, taps := np.zeros(TAPS), fastgd.rls_state(taps), forget=0.9995)
print(f"the echo is {lms:.0f} dB quieter with LMS, which is the cheaper, and {rls:.0f} dB with RLS")
assert rls > max(lms, 35)
