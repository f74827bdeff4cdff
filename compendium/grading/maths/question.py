"""What the question says about an answer's form."""

from __future__ import annotations

import re
from contextlib import suppress

from compendium.grading.maths.notation import NotMath, bare
from compendium.grading.maths.parser import Node, parse, walk

_INLINE = re.compile(r"\$\$?([^$]{1,200})\$|\\[(\[](.{1,200}?)\\[)\]]|(?i:find|is|of|compute) ([^$\\.?,=]{1,60})[.?]")
_WORK = re.compile(
    r"(?i)\b(?:factor|simplify|expand|compute|evaluate|calculate|rationalize|express|write|what is|value of)\b"
)


def is_in(question: str, node: Node) -> bool:
    """Whether `node` is one of the question's own expressions."""
    for pieces in _INLINE.findall(question[-5000:]):
        with suppress(NotMath):
            if parse(bare("".join(pieces)).math) == node:
                return True
    return False


def leaves_undone(question: str, gold: Node, answer: Node) -> bool:
    """Whether an answer of the right value only repeats the expression that was to be worked out."""
    if answer == gold or answer[0] not in ("add", "mul", "pow", "call") or not _WORK.search(question):
        return False
    if re.search(r"(?i)(?:^|[.:] +)(?:completely )?factor\b", question) and answer[0] == "add" != gold[0]:
        return True
    has_brackets = answer[0] != "add" and any(part[0] == "add" for part in walk(answer))
    return bool(re.search(r"(?i)\bexpand\b", question) and gold[0] == "add" and has_brackets) or is_in(question, answer)
