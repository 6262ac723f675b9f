"""A caller's text in tables and plots."""

from collections.abc import Sequence
from typing import Any

NAME_WIDTH = 30


def printable(name: object) -> str:
    text = str(name)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= NAME_WIDTH else text[: NAME_WIDTH - 3] + "..."


def add_legend(
    ax: Any, lines: Sequence[Any], labels: Sequence[str], others: Sequence[Any] = (), **options: Any
) -> None:
    """Shows `labels` as plain text, and then the `others` under their own labels.

    They are set afterwards, as matplotlib would skip one that starts with an underscore.
    """
    names = ["line"] * len(lines) + [other.get_label() for other in others]
    for text, label in zip(ax.legend([*lines, *others], names, **options).get_texts(), labels, strict=False):
        text.set(text=label, parse_math=False)
