"""Rows on a CUDA device. X stays there: the model goes to it, and sums come back."""
