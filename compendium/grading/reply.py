"""What a model hands in, and what an encoding finds in it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

ANSWER_FILE = "answer.txt"
MAX_REPLY_CHARS = 4_000_000

_THINK_TAG = re.compile(r"<(/?)think>")
# Replies decoded from token ids often keep the token that ended them.
END_TOKEN = re.compile(r"<(?:\|(?:im_end|eot_id|endoftext|end_of_text|end|return)\||/s|eos|end_of_turn)>\s*$")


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
        return max(len(self.text), sum(map(len, self.files.values())), sum(len(text) for _, text in self.calls))


class Decoded(NamedTuple):
    answer: str
    well_formed: bool = True
    """False when the envelope broke its own syntax and had to be repaired."""


class NoAnswer(NamedTuple):
    reason: str


def visible(text: str) -> str:
    """`text` without reasoning: what is in a think block, after an unclosed one, or before a lone closing tag."""
    if end := END_TOKEN.search(text, max(0, len(text) - 40)):
        text = text[: end.start()]
    if "think>" not in text:
        return text
    kept: list[str] = []
    start: int | None = 0
    for tag in _THINK_TAG.finditer(text):
        if tag[1]:
            if start is not None:
                kept.clear()
            start = tag.end()
        elif start is not None:
            kept.append(text[start : tag.start()])
            start = None
    if start is not None:
        kept.append(text[start:])
    return "\n".join(filter(None, kept))


def found(answer: str, well_formed: bool = True, kind: str = "text") -> Decoded | NoAnswer:
    """The contents of an envelope. An empty one is no answer. Code and documents keep their first line's indent."""
    start = len(answer) - len(answer.lstrip())
    if kind in ("code", "structured"):
        start = answer.rfind("\n", 0, start) + 1
        # One space after a tag is no indent.
        start += answer[start : start + 2].startswith(" ") and not answer[start : start + 2].isspace()
    answer = answer[start:].rstrip()
    return Decoded(answer, well_formed) if answer else NoAnswer("empty_answer")
