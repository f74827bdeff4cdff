"""The answer is the last non-empty line."""

from __future__ import annotations

import re

from compendium.grading.encodings import SHORT_KINDS
from compendium.grading.reply import Decoded, NoAnswer, Reply, visible

# A line that only closes a fence or a math display, or draws a rule, is as good as empty.
_CLOSERS = frozenset({"", "```", "---", "$$", "\\]", "\\)"})
_LINE_END = re.compile(r"[\r\n]")


class Plain:
    kinds = SHORT_KINDS

    def encode(self, answer: str, kind: str) -> Reply:
        return Reply(answer)

    def decode(self, reply: Reply, kind: str) -> Decoded | NoAnswer:
        text = visible(reply.text)
        for line in reversed(_LINE_END.split(text) if "\r" in text else text.split("\n")):
            if (answer := line.strip()) not in _CLOSERS:
                return Decoded(answer)
        return NoAnswer("empty_reply")


PLAIN = Plain()
