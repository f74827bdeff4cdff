"""A short answer is the last non-empty line, code is in a fence, and prose or a document is the whole reply."""

from __future__ import annotations

import re

from compendium.grading.encodings import SHORT_KINDS
from compendium.grading.encodings.fences import fenced, last_block
from compendium.grading.reply import Decoded, NoAnswer, Reply, found, visible

# A line that only closes a fence or a math display, or draws a rule, is as good as empty.
_CLOSERS = frozenset({"", "```", "---", "$$", "\\]", "\\)"})
_LINE_END = re.compile(r"[\r\n]")


class Plain:
    kinds = SHORT_KINDS | {"code", "structured", "prose"}

    def encode(self, answer: str, kind: str) -> Reply:
        return Reply(fenced(answer) if kind == "code" or (kind == "structured" and "```" in answer) else answer)

    def decode(self, reply: Reply, kind: str) -> Decoded | NoAnswer:
        text = visible(reply.text)
        if kind not in SHORT_KINDS:
            if not text.strip():
                return NoAnswer("empty_reply")
            block = NoAnswer("no_code_block") if kind == "prose" else last_block(text, kind)
            return block if kind == "code" or isinstance(block, Decoded) else found(text, kind=kind)
        for line in reversed(_LINE_END.split(text) if "\r" in text else text.split("\n")):
            if (answer := line.strip()) not in _CLOSERS:
                return Decoded(answer)
        return NoAnswer("empty_reply")


PLAIN = Plain()
