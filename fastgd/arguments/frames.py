"""What can be said of a table without importing a dataframe library."""

import sys
from typing import Any, NamedTuple


class Features(NamedTuple):
    """A narwhals frame, less the columns that were taken from it by name."""

    frame: Any
    taken: frozenset[str]
    row_major: bool = False  # how to copy it


def is_pandas(values: Any, *classes: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, tuple(getattr(pandas, name) for name in classes))
