"""What callers call: argument checks, results and the `@njit` overloads."""
