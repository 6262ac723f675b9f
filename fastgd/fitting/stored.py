"""The pickled form of what users store: a format number, and plain arrays and numbers."""

from typing import Any

FORMAT = 1


class Stored:
    """Pickles as its attributes. To rename one is to change the format, and needs a migration here."""

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, **vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was stored in format {state['format']} by a later fastgd; "
                "upgrade to open it"
            )
        vars(self).update((name, value) for name, value in state.items() if name != "format")
