"""Least squares on a triangular factor of [X, y], which does not square the condition number.

The factor is Gentleman's (1973), free of square roots: the second moments are UᵀDU, for the *pivots* D
and a unit upper triangle U. Row a of U says how much of column a, once the earlier ones are taken out
of it, each later column holds. An intercept is the first column, so its row is the mean.
"""
