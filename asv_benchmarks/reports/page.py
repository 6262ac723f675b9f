"""Writes tables into the marked places of a page in docs/."""

from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return (
            (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") if isinstance(value, float) else str(value)
        )

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in [header, ["---"] * len(header), *rows])


def publish(page: str, name: str, text: str) -> None:
    """Replaces what stands between `<!-- name -->` and the next `<!-- end -->`."""
    print(text, end="\n\n")
    path = DOCS / page
    start = f"<!-- {name} -->\n"
    before, rest = path.read_text("utf-8").split(start)
    path.write_text(f"{before}{start}{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
