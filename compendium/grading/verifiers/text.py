"""Equality of short texts, whatever their case, spacing and outer punctuation. A substring is never a match."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import ClassVar

from compendium.grading.markup import MAX_ANSWER_CHARS, after_label, doubts, fold, undress
from compendium.grading.verdict import Verdict, judged

# Signs that carry meaning stay: C++ is not C, and -5 is not 5.
_PUNCTUATION = " .,;:!?¿¡\"'«»„‹›。、「」…"
_PAIRS = {"(": ")", "[": "]", "{": "}", "*": "*", "_": "_"}
_STATEMENT = re.compile(r"([^,;:.?!]{1,200}?)(?: (?:is|are|was|were)|(?<=\b[Ii]t)'s) (.+)")


def trim(text: str) -> str:
    """`text` without outer punctuation. A text that is all punctuation stays as it is."""
    bare = text
    for _ in range(4):
        stripped = bare.strip(_PUNCTUATION)
        bare = f".{stripped}" if stripped[:1].isdigit() and bare.lstrip(" \"'").startswith(f".{stripped}") else stripped
        if len(bare) < 3 or _PAIRS.get(bare[0]) != bare[-1] or "," in bare or bare[-1] in bare[1:-1]:
            break
        bare = bare[1:-1]
    return bare or text


def normal(text: str) -> str:
    return trim(undress(text) or fold(text)).casefold()


def readings(answer: str) -> list[str]:
    """What `answer` may be offering, from all of it down to the end of its sentence."""
    whole = undress(answer) or fold(answer)
    found = [whole]
    if labelled := after_label(whole):
        found.append(labelled)
    if (statement := _STATEMENT.fullmatch(found[-1])) and not doubts(statement[1]):
        found.append(statement[2])
    return [trim(text).casefold() for text in found]


@dataclass(frozen=True)
class Text:
    expected: str
    alternatives: tuple[str, ...] = ()
    """Other texts that are as right."""
    exact: bool = False
    """Compare character for character."""

    version: ClassVar[int] = 1

    def __post_init__(self) -> None:
        for gold in (self.expected, *self.alternatives):
            if not fold(gold):
                raise ValueError("an expected text is empty")
            if len(gold) > MAX_ANSWER_CHARS // 2:
                raise ValueError(f"an expected text is longer than {MAX_ANSWER_CHARS // 2:,} characters")

    def verify(self, answer: str) -> Verdict:
        golds = (self.expected, *self.alternatives)
        if len(answer) > MAX_ANSWER_CHARS:
            return judged(False, wrong="answer_too_long")
        if self.exact:
            return judged(answer in golds, answer)
        offered = readings(answer)
        right = not {normal(gold) for gold in golds}.isdisjoint(offered)
        return judged(right, normal(self.expected) if right else offered[-1])
