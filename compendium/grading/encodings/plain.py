"""A short answer is the last non-empty line, code is in a fence, and prose or a document is the whole reply."""

from __future__ import annotations

import re

from compendium.grading.encodings import SHORT_KINDS
from compendium.grading.encodings.fences import fenced, last_block
from compendium.grading.reply import Decoded, NoAnswer, Reply, found, visible

# A line that only closes a fence or a math display, or draws a rule, is as good as empty.
_CLOSERS = frozenset({"", "```", "---", "$$", "\\]", "\\)"})
# A fence after the start of a long text in TOML or YAML is part of that text.
_OPENS_TEXT = re.compile(r"""= ?(?:"{3}|'{3})|[:-] [|>][-+]?\r?\n""")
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
            is_whole = kind == "prose" or (kind == "structured" and _OPENS_TEXT.search(text.partition("```")[0]))
            block = NoAnswer("no_code_block") if is_whole else last_block(text, kind)
            return block if kind == "code" or isinstance(block, Decoded) else found(text, kind=kind)
        for line in reversed(_LINE_END.split(text) if "\r" in text else text.split("\n")):
            if (answer := line.strip()) not in _CLOSERS:
                return Decoded(answer)
        return NoAnswer("empty_reply")


PLAIN = Plain()
