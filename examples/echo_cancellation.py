"""Removes a loudspeaker's echo from a microphone, on a stream of 10 ms blocks of int16 samples."""

import numpy as np

import fastgd

RATE, BLOCK, TAPS = 16_000, 160, 256
rng = np.random.default_rng(0)
room = 0.2 * rng.normal(size=200) * np.exp(-np.arange(200) / 40)
speaker = rng.normal(0, 3000, 3 * RATE).astype(np.int16)
microphone = (np.convolve(speaker, room)[: len(speaker)] + rng.normal(0, 10, len(speaker))).astype(np.int16)

taps, history = np.zeros(TAPS), np.zeros(TAPS - 1)
quiet = TAPS * 30.0**2  # the squared norm of a window of near silence
cleaned = []
for played, heard in zip(speaker.reshape(-1, BLOCK), microphone.reshape(-1, BLOCK), strict=True):
    _, error = fastgd.lms_filter(played, heard, taps, 0.5, normalized=True, eps=quiet, history=history)
    cleaned.append(error)

reduction = 20 * np.log10(microphone[-RATE:].std() / np.concatenate(cleaned)[-RATE:].std())
print(f"the echo is {reduction:.0f} dB quieter in the last second")
assert reduction > 40
