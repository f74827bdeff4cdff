r"""The answer is in the last `\boxed{…}`."""

from __future__ import annotations

import re

from compendium.grading.encodings import SHORT_KINDS
from compendium.grading.reply import Decoded, NoAnswer, Reply, found, visible

_OPEN = re.compile(r"\\boxed\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)


def last_box(text: str) -> Decoded | NoAnswer:
    starts = [opening.end() for opening in _OPEN.finditer(text)]
    if not starts:
        return NoAnswer("no_boxed_answer")
    depth = 1
    for brace in _BRACE.finditer(text, starts[-1]):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return found(text[starts[-1] : brace.start()])
    return NoAnswer("unclosed_answer")


class Boxed:
    kinds = SHORT_KINDS

    def encode(self, answer: str, kind: str) -> Reply:
        pad = " " if answer.endswith("\\") else ""  # Or it would escape the closing brace.
        return Reply(f"\\boxed{{{answer}{pad}}}")

    def decode(self, reply: Reply, kind: str) -> Decoded | NoAnswer:
        return last_box(visible(reply.text))


BOXED = Boxed()
