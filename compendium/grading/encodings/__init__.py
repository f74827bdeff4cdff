"""How an answer travels. An encoding writes and reads answers, and never knows which one is right."""

from __future__ import annotations

from typing import Protocol

from compendium.grading.registry import Registry
from compendium.grading.reply import SHORT_KINDS as SHORT_KINDS
from compendium.grading.reply import Decoded, NoAnswer, Reply

TOOL_CALL, STATE = "tool_call", "state"


class Encoding(Protocol):
    """One that wraps the answer may also have `envelope(text)`, which gives the span of the envelope that `decode`
    reads, and `mark`, the text by which a pattern names that envelope.
    """

    kinds: frozenset[str]
    """The answer kinds that it carries."""

    def encode(self, answer: str, kind: str) -> Reply: ...

    def decode(self, reply: Reply, kind: str) -> Decoded | NoAnswer:
        """Takes time linear in the reply's length, whatever the reply holds."""


ENCODINGS: Registry[Encoding] = Registry(
    "encoding",
    {
        "plain": "compendium.grading.encodings.plain:PLAIN",
        "boxed": "compendium.grading.encodings.boxed:BOXED",
        "json": "compendium.grading.encodings.json:JSON",
        "xml": "compendium.grading.encodings.xml:XML",
        "file": "compendium.grading.encodings.file:FILE",
        TOOL_CALL: "compendium.grading.encodings.tool_call:NATIVE",
        STATE: "compendium.grading.encodings.state:FINAL_STATE",
    },
)


def can_write(encoding: Encoding, answer: str, kind: str) -> bool:
    """Return whether an answer is read back as it was written."""
    if answer.isalnum():  # Digits and single letters pass through every envelope.
        return True
    decoded = encoding.decode(encoding.encode(answer, kind), kind)
    return isinstance(decoded, Decoded) and decoded.answer.strip() == answer.strip()
