"""What a model hands in, and what an encoding finds in it."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from compendium.grading.marks import without_marks

ANSWER_FILE = "answer.txt"
MAX_REPLY_CHARS = 4_000_000
SHORT_KINDS = frozenset({"number", "math", "choice", "text"})
"""Answer kinds that are one short value."""
_last_read = "", False, ""
"""The latest call of `visible` and its result, as one grading reads a reply several times."""


class Reply(NamedTuple):
    text: str = ""
    """The last message."""
    files: Mapping[str, str] = MappingProxyType({})
    """What the model wrote, by relative path."""
    calls: tuple[tuple[str, str], ...] = ()
    """The last message's tool calls: each one's name, and its arguments as the model wrote them."""
    state: str | None = None
    """What the agent left, as JSON. `verifiers/state.py` has its shape."""

    def size(self) -> int:
        if not (self.files or self.calls):
            return len(self.text)
        return max(len(self.text), sum(map(len, self.files.values())), sum(len(text) for _, text in self.calls))


class Block(NamedTuple):
    label: str
    """What follows its opening fence, in lower case."""
    code: str


class Decoded(NamedTuple):
    answer: str
    well_formed: bool = True
    """False when the envelope broke its own syntax and had to be repaired."""
    blocks: tuple[Block, ...] = ()
    """Every code block, where there are several. A verifier that knows what the task needs may choose otherwise."""


class NoAnswer(NamedTuple):
    reason: str


def visible(text: str, kind: str = "prose") -> str:
    """Return a reply without its reasoning and special tokens, as it is read for an answer of this kind."""
    global _last_read
    is_verbatim = kind not in SHORT_KINDS
    last_text, was_verbatim, shown = _last_read
    if text is not last_text or is_verbatim != was_verbatim:
        shown = without_marks(text, is_verbatim)
        _last_read = text, is_verbatim, shown
    return shown


def found(answer: str, well_formed: bool = True, kind: str = "text") -> Decoded | NoAnswer:
    """The contents of an envelope. An empty one is no answer. Code and documents keep their first line's indent."""
    start = len(answer) - len(answer.lstrip())
    if kind in ("code", "structured"):
        start = answer.rfind("\n", 0, start) + 1
        # One space after a tag is no indent.
        start += answer[start : start + 2].startswith(" ") and not answer[start : start + 2].isspace()
    answer = answer[start:].rstrip()
    return Decoded(answer, well_formed) if answer else NoAnswer("empty_answer")
