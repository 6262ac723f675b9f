"""Labels that put rows in groups."""

from typing import Any

import numpy as np

from ..compiler import Array
from ..kernels.triangular.many import group_rows
from .arrays import plain_array


def exact_labels(name: str, labels: Any) -> Array:
    """As an array. NumPy would round a list's large integers, and turn numbers among strings into text."""
    array = plain_array(name, labels)
    if isinstance(labels, list | tuple) and array.dtype.kind in "fUS":
        objects = np.array(labels, object)
        return array if (objects == array.astype(object)).all() else objects
    return array


def checked_labels(name: str, groups: Any, m: int) -> Array:
    if not isinstance(groups, np.ndarray | list | tuple):
        from .tables import first_null

        if (row := first_null(groups)) is not None:  # NumPy can take it for another label
            raise ValueError(f"{name} has a missing label in row {row}; fill it in or drop the row")
    labels = exact_labels(name, groups)
    if labels.shape not in ((m,), (m, 1)):
        raise ValueError(
            f"{name} must have one label for each of the {m} rows of X; got shape {labels.shape}"
        )
    return labels.reshape(m)


def numbered(name: str, labels: Array) -> tuple[Array, Array]:
    """Sorted labels, some of which may not occur, and each row's place among them."""
    if (
        labels.dtype.kind in "iu"
        and len(labels)
        and int(labels.max()) - int(low := labels.min()) < 2 * len(labels)
    ):
        codes = labels.astype(np.int64, copy=False) - np.array(low).astype(np.int64)  # no sort is needed
        return np.arange(codes.max() + 1).astype(labels.dtype) + low, codes
    if labels.dtype == object:  # hashing Python objects is much faster than sorting them
        try:
            names = np.fromiter(sorted(set(labels)), object)
        except TypeError as error:
            raise TypeError(
                f"{name} must hold labels of one kind, such as all numbers or all text, with none "
                f"missing; convert them or fill them in ({error})"
            ) from None
        number = {label: k for k, label in enumerate(names)}
        codes = np.fromiter(map(number.__getitem__, labels), np.int64, len(labels))
    else:
        names, codes = np.unique(labels, return_inverse=True)
    if (names != names).any():
        raise ValueError(f"{name} has a missing label in row {(labels != labels).argmax()}")
    return names, codes


def sorted_groups(name: str, groups: Any, m: int) -> tuple[Array, Array, Array]:
    """The labels, the rows in their order, and the edges between the labels' rows."""
    names, codes = numbered(name, checked_labels(name, groups, m))
    rows, edges = group_rows(codes, len(names))
    present = np.diff(edges) > 0
    return names[present], rows, np.append(edges[:-1][present], m)
