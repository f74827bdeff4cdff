"""The one exception that users meet, and helpers that word it."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class CompendiumError(Exception):
    """Bad usage or input. The message names the thing at fault and the way out."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A hint to append to a message about a mistyped name; empty when nothing is close."""
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def clip(text: object, width: int = 80) -> str:
    """`text` on one line, short enough to quote in a message."""
    line = " ".join(str(text)[: width * 8].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def explain(error: "ValidationError") -> str:
    """Pydantic's findings as `field: problem`, without its links and echoes of the input."""
    found = ((".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")) for e in error.errors()[:3])
    return "; ".join(f"{field}: {problem}" if field else problem for field, problem in found)


def require_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value <= 10**9:
            raise CompendiumError(f"--{name.replace('_', '-')} must be more than 0 and at most a billion, not {value}.")
