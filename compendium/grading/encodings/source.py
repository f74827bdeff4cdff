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
        calls = tuple((name, given if isinstance(given, str) else json.dumps(given)) for name, given in pairs)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return reply
    return reply._replace(calls=calls)


def _found(text: str, search: Mapping[str, Any]) -> str | None:
    if not search.get("pattern"):
        return text
    if not (matches := list(re.finditer(search["pattern"], text))):
        return None
    match = matches[-1 if search.get("pick") == "last" else 0]
    return next((group for group in match.groups() if group is not None), str(match[0]))


def decode_as_source(reply: Reply, rule: Mapping[str, Any]) -> Decoded | NoAnswer:
    """Apply a stored `SourceRule`. Reasoning is searched too, as the sources do."""
    if rule.get("calls"):
        return NATIVE.decode(reply if reply.calls else _recorded_calls(reply), "action")
    searches = [rule, *rule.get("fallbacks", ())]
    answer = next((hit for search in searches if (hit := _found(reply.text, search)) is not None), None)
    if answer is None and rule.get("missing", "error") == "error":
        return NoAnswer("no_source_match")
    answer = answer if answer is not None else reply.text * (rule["missing"] == "whole")
    for text in rule.get("remove", ()):
        answer = answer.replace(text, "")
    return Decoded(answer) if answer.strip() or rule.get("missing", "error") != "error" else NoAnswer("empty_answer")
