"""Loops for a model with k outputs.

Here `theta` has a row for each feature, after one for any intercepts, and vectors run across the
outputs. So a value of X meets whole vectors, whether it comes from a dense row or a sparse one.
"""
