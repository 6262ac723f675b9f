"""Quadratic models of J, for `solvers.newton`, and the linear algebra under them."""
