"""Gradient descent proper: `Batch`, `SGD` and streams."""
