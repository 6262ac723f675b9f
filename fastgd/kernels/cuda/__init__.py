"""Kernels for a CUDA device. Sums have a fixed order and use no atomics, so a result repeats to the bit.

Arrays are flat, with unsigned offsets, which spares all tests for a negative index. A matrix is a tuple
(values, start, down, across), with its strides in values. So is a column.
"""
