"""The answer is the tool calls of the reply itself. Words with no call are the answer "make no call"."""

from __future__ import annotations

import json
import re

from compendium.grading.reply import Decoded, NoAnswer, Reply, visible
from compendium.grading.values import shallow

_UNPARSED = re.compile(
    r"<tool_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>"
    r'|"name": ?"[\w.-]{1,64}",\s{0,20}"(?:arguments|parameters)":'
)


def _arguments(text: str) -> object:
    try:
        return shallow(json.loads(text.strip() or "{}", strict=False))
    except (ValueError, RecursionError):
        return text  # The verifier finds it malformed, as it would in any other encoding.


class ToolCall:
    kinds = frozenset({"action"})

    def encode(self, answer: str, kind: str) -> Reply:
        """Raises `ValueError` if `answer` is not a list of calls."""
        try:
            calls = tuple((call["name"], json.dumps(call["arguments"])) for call in json.loads(answer))
        except (TypeError, LookupError):
            raise ValueError("not a list of calls") from None
        return Reply("" if calls else "None of the functions fits.", calls=calls)

    def decode(self, reply: Reply, kind: str) -> Decoded | NoAnswer:
        if not reply.calls and not visible(reply.text).strip():
            return NoAnswer("empty_reply")
        if not reply.calls and _UNPARSED.search(visible(reply.text)):  # It meant to call, so this is no refusal.
            return NoAnswer("unparsed_call")
        calls = [{"name": name, "arguments": _arguments(text)} for name, text in reply.calls]
        return Decoded(json.dumps(calls, ensure_ascii=False))


NATIVE = ToolCall()
