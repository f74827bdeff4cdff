"""The `source` encoding: a corpus's own way to find an answer, faults and all, to reproduce published scores."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from compendium.grading.encodings.tool_call import NATIVE
from compendium.grading.reply import Decoded, NoAnswer, Reply

SOURCE = "source"


def _recorded_calls(reply: Reply) -> Reply:
    try:
        pairs = [pair for call in json.loads(reply.text) for pair in call.items()]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return reply
    return reply._replace(
        calls=tuple((name, given if isinstance(given, str) else json.dumps(given)) for name, given in pairs)
    )


def decode_as_source(reply: Reply, rule: Mapping[str, Any]) -> Decoded | NoAnswer:
    """Apply a stored `SourceRule`. Reasoning is searched too, as the sources do."""
    if rule.get("calls"):
        return NATIVE.decode(reply if reply.calls else _recorded_calls(reply), "action")
    answer = reply.text
    if pattern := rule.get("pattern"):
        matches = list(re.finditer(pattern, answer))
        if not matches:
            return NoAnswer("no_source_match")
        match = matches[-1 if rule.get("pick") == "last" else 0]
        answer = next((group for group in match.groups() if group is not None), match[0])
    for text in rule.get("remove", ()):
        answer = answer.replace(text, "")
    return Decoded(answer) if answer.strip() else NoAnswer("empty_answer")
