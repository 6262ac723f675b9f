"""What the labels of a table's rows and columns say, before its numbers are read."""

from typing import Any

import numpy as np

from ..compiler import twin
from ..compiler.inlining import constant
from ..data.source import Names
from .arrays import floats
from .frames import Features, is_pandas


def check_indexes(**arguments: Any) -> None:
    """Rows are paired by position, so this refuses what pandas would have paired otherwise."""
    arguments = {
        name: values.frame.to_native() if isinstance(values, Features) else values
        for name, values in arguments.items()
    }
    indexed = [
        (name, values.index) for name, values in arguments.items() if is_pandas(values, "DataFrame", "Series")
    ]
    for name, index in indexed[1:]:
        first_name, first = indexed[0]
        if (
            len(index) == len(first)
            and not first.equals(index)
            and first.isin(index).all()
            and index.isin(first).all()
        ):
            raise ValueError(
                f"{first_name} and {name} have the same index labels in another order. To pair their rows "
                f"by label, pass {name}.loc[{first_name}.index]; by position, pass {name}.to_numpy()"
            )


def check_pair(first_name: str, first: Any, name: str, values: Any) -> None:
    """`check_indexes` for a public kernel."""
    check_indexes(**{first_name: first, name: values})


@twin(check_pair)
def _check_pair(**arrays: Any) -> Any:
    return constant(None)


def by_name(X: Any, **roles: Any) -> tuple[Any, ...]:
    """X and the roles' values. A role that is a string takes that column out of the table X."""
    if not any(isinstance(value, str) for value in roles.values()):
        return X, *roles.values()
    from . import tables

    features, values = tables.take_columns(X, roles)
    return features, *values


def by_rows(X: Any) -> Any:
    """Marks a table, so that its one copy is row-major, which an epoch reads much faster."""
    if isinstance(X, np.ndarray):
        return X
    from . import tables

    frame = None if isinstance(X, Features) else tables.frame_or_none(X)
    features = X if frame is None else Features(frame, frozenset())
    return features._replace(row_major=True) if isinstance(features, Features) else X


def as_one_row(name: str, X: Any, names: Names, n: int) -> Any:
    """X as a matrix of one row, if it is 1-D and cannot be a column of n features. Otherwise None."""
    shape = getattr(X, "shape", None)
    if shape is None:
        shape = (
            (len(X),)
            if type(X).__module__.startswith("pyarrow")
            else np.shape(X[:1])
            if isinstance(X, list | tuple)
            else ()
        )
    if n == 1 or len(shape) != 1:
        return None
    if names and is_pandas(X, "Series"):
        from . import tables

        X = tables.named_row(name, X, names)
    row = floats(name, X)
    if row.shape != (n,):
        raise ValueError(f"{name} must have shape (m, {n}), or ({n},) for one row; got {row.shape}")
    return row[None, :]
