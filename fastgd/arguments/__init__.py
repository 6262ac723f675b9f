"""Checks and conversions of what callers pass, by subject. Each stands beside its twin for `@njit`."""
