"""Imports of optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'this needs fastgd[{extra}]. In a clone of fastgd, run: pip install ".[{extra}]"'
        ) from error
