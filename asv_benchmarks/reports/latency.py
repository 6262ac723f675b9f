"""The latency of exported kernels, as a C program sees it. `cpu.py` publishes it. It needs `cc`."""

import subprocess
import tempfile
from pathlib import Path

import numba
import numpy as np

import fastgd

HEADER = "one call from C", "median, ns", "99.9th percentile, ns", "object file, kB"
WIDTH, ENTRIES, BLOCK, TAPS, CALLS = 1 << 18, 20, 64, 256, 200_000
RULE, ONES = fastgd.FTRL(l1=0.1), np.ones(ENTRIES)
STATE = fastgd.optimizer_state(RULE, np.zeros(WIDTH + 1))
SIZE = len(STATE)
PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "timed.h"

static double theta[WIDTH + 1], state[SIZE], h, times[CALLS];
static float sound[4][BLOCK], taps[TAPS], history[TAPS];
static int32_t columns[ENTRIES];

int main(void) {
    if (fread(state, sizeof state, 1, stdin) != 1) return 1;
    for (int k = 0; k < CALLS; k++) {
        struct timespec a, b;
        for (int j = 0; j < ENTRIES; j++) columns[j] = rand() % WIDTH;
        for (int j = 0; j < BLOCK; j++) sound[0][j] = sound[1][j] = rand() % 200 / 100.0f - 1;
        clock_gettime(CLOCK_MONOTONIC, &a);
        if (CALL) return 1;
        clock_gettime(CLOCK_MONOTONIC, &b);
        times[k] = 1e9 * (b.tv_sec - a.tv_sec) + (b.tv_nsec - a.tv_nsec);
    }
    return fwrite(times, sizeof times, 1, stdout) != 1;
}
"""


def event(columns: int, y: float, theta: int, state: int) -> float:
    row, model = fastgd.SparseRow(ONES, numba.carray(columns, ENTRIES), WIDTH), numba.carray(theta, WIDTH + 1)
    return fastgd.sgd_step(
        row, y, model, 0.1, loss="logistic", optimizer=RULE, state=numba.carray(state, SIZE)
    )


def block(sound: int, taps: int, history: int) -> None:
    lines, model, past = (
        numba.carray(sound, (4, BLOCK)),
        numba.carray(taps, TAPS),
        numba.carray(history, TAPS - 1),
    )
    fastgd.lms_filter(
        lines[0], lines[1], model, 0.2, normalized=True, eps=0.01, history=past, out=(lines[2], lines[3])
    )


def _row(label: str, function: object, call: str) -> list[object]:
    sizes = {"WIDTH": WIDTH, "SIZE": SIZE, "ENTRIES": ENTRIES, "BLOCK": BLOCK, "TAPS": TAPS, "CALLS": CALLS}
    with tempfile.TemporaryDirectory() as folder:
        fastgd.export([function], f"{folder}/timed")
        Path(folder, "main.c").write_text(PROGRAM)
        macros = [f"-D{name}={value}" for name, value in (sizes | {"CALL": call}).items()]
        subprocess.run(
            ["cc", "-O2", *macros, "main.c", "timed.o", "-lm", "-o", "main"], cwd=folder, check=True
        )
        times = np.frombuffer(subprocess.check_output([f"{folder}/main"], input=STATE.tobytes()))
        return [label, *np.percentile(times, [50, 99.9]), Path(folder, "timed.o").stat().st_size / 1000]


def rows() -> list[list[object]]:
    doubles, floats = "CPointer(float64)", "CPointer(float32)"
    return [
        _row(
            f"FTRL on an event of {ENTRIES} among 2¹⁸ columns",
            numba.cfunc(f"float64(CPointer(int32), float64, {doubles}, {doubles})")(event),
            "event(&h, columns, k % 2, theta, state)",
        ),
        _row(
            f"Normalised LMS on {BLOCK} float32 samples, with {TAPS} taps",
            numba.cfunc(f"void({floats}, {floats}, {floats})")(block),
            "block(sound[0], taps, history)",
        ),
    ]
