"""Finds the replies that were cut off inside reasoning which the chat template opened.

Such a reply has no think tag at all, so a guess in it would be read as its answer. With `<think>` put before it,
whatever its family's own mark, every grader and every later reading of the stored reply knows it for reasoning.
"""

import re
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple

from compendium.grading.marks import (
    THINK,
    Family,
    closes_reasoning,
    closes_unopened,
    opened_by,
    opens_reasoning,
    without_end_tokens,
)
from compendium.spec.lowering import Message

OPEN, CLOSE = THINK.opens, THINK.closes
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "thinking")
_REMEMBERED = 256
_MID_SENTENCE = re.compile(r"(?:[^\W\d]|[,:;(=+\\-])\s*$")


class _Shape(IntEnum):
    REASONED = auto()
    """It ends reasoning that it did not open."""
    FINISHED = auto()
    """It does not, and it ended as a reply does."""
    BROKEN_OFF = auto()
    """It has no think tag, and was cut off or stops in the middle of a sentence."""


class Turn(NamedTuple):
    """One message of the model, with what its sender knows of it."""

    message: Message
    stop: str | None = None
    """`stop` or `length`, if the finish reason is known."""
    is_opened: bool = False
    """Whether its prompt is known to end with the opening tag."""


def opens_think(prompt: str) -> bool:
    return opened_by(prompt) is not None


def opened_by_template(tokenizer: Any, options: Mapping[str, Any] | None = None) -> Family | None:
    """Return the family whose opening mark ends the prompt of a tokenizer's chat template, given these options."""
    if not getattr(tokenizer, "chat_template", None):
        return None
    question = [{"role": "user", "content": "?"}]
    given = {**(options or {}), "tokenize": False, "add_generation_prompt": True}
    return opened_by(tokenizer.apply_chat_template(question, **given))


def template_opens_think(tokenizer: Any, options: Mapping[str, Any] | None = None) -> bool:
    """Say whether a tokenizer's chat template, given these options, ends its prompt with an opening mark."""
    return opened_by_template(tokenizer, options) is not None


def _untagged_text(message: Message) -> str | None:
    """Return the text of a message that shows no sign of reasoning and makes no call."""
    text = message.get("content")
    if not isinstance(text, str) or opens_reasoning(text) or closes_reasoning(text):
        return None
    was_parsed = any(message.get(name) is not None for name in _REASONING)
    return None if was_parsed or message.get("tool_calls") else text


def _shape(turn: Turn) -> _Shape:
    if any(turn.message.get(name) for name in _REASONING) or closes_unopened(str(turn.message.get("content"))):
        return _Shape.REASONED
    text = _untagged_text(turn.message)
    if text is None:
        return _Shape.FINISHED
    if turn.stop:
        return _Shape.BROKEN_OFF if turn.stop == "length" else _Shape.FINISHED
    ending = text[-200:].rstrip().rpartition("\n")[2]
    is_broken = len(ending.split()) > 5 and _MID_SENTENCE.search(ending[-2:]) and without_end_tokens(ending) == ending
    return _Shape.BROKEN_OFF if is_broken else _Shape.FINISHED


def _show_reasoning(shapes: Counter[_Shape]) -> bool:
    """Say whether replies of these shapes come from a template that opens reasoning. A stray tag does not show that."""
    reasoned, finished = shapes[_Shape.REASONED], shapes[_Shape.FINISHED]
    if 20 * reasoned < shapes.total():
        return False
    # Where most replies are cut off, some of them happen to stop at the end of a sentence.
    return reasoned > finished or (reasoned > 1 and shapes[_Shape.BROKEN_OFF] > 2 * finished)


class Thinking:
    """Remembers the shapes of one model's latest replies, as evidence of its template."""

    def __init__(self) -> None:
        self._latest = deque[_Shape](maxlen=_REMEMBERED)

    def learn(self, other: "Thinking") -> None:
        self._latest.extend(other._latest)

    def restore(self, turns: Sequence[Turn]) -> list[Message]:
        """Return the messages, with the opening tag put back in each that is unfinished reasoning."""
        shapes = list(map(_shape, turns))
        self._latest.extend(shapes)
        is_needless = not any(turn.stop or turn.is_opened for turn in turns) and _Shape.REASONED not in self._latest
        if is_needless or all(turn.stop and turn.stop != "length" and not turn.is_opened for turn in turns):
            return [turn.message for turn in turns]
        batch = Counter(shapes)
        latest = Counter(self._latest.copy())
        if len(shapes) > _REMEMBERED or (batch[_Shape.FINISHED] > 3 and not batch[_Shape.REASONED]):
            latest = batch
        restored = []
        for turn, shape in zip(turns, shapes, strict=True):
            may_be_reasoning = shape is not _Shape.REASONED and self._is_reasoning(turn, shape, batch, latest)
            text = _untagged_text(turn.message) if may_be_reasoning else None
            restored.append(turn.message if text is None else turn.message | {"content": f"{OPEN}{text}"})
        return restored

    @staticmethod
    def _is_reasoning(turn: Turn, shape: _Shape, batch: Counter[_Shape], latest: Counter[_Shape]) -> bool:
        if turn.is_opened:
            return True
        if turn.stop:  # A reply that is known to be cut off counts only if the model is seen to answer directly.
            return turn.stop == "length" and (not latest[_Shape.FINISHED] or _show_reasoning(latest))
        if shape is _Shape.BROKEN_OFF:
            return _show_reasoning(latest) or _show_reasoning(batch)
        # It looks finished, and may have been cut off just after a guess. To say so takes more evidence.
        return (batch[_Shape.REASONED] > 1 and _show_reasoning(batch)) or (
            latest[_Shape.REASONED] > 7 and _show_reasoning(latest)
        )

    def restore_seen(self, message: Message, stop: str) -> Message:
        """Restore one reply of an endpoint, but only once its other replies have shown that it reasons."""
        (restored,) = self.restore([Turn(message, stop)])
        return restored if restored is not message and _Shape.REASONED in self._latest else message
