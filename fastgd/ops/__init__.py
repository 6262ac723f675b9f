"""The public kernels. Each is written once, for Python and for `@njit`."""
