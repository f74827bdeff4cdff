"""The `source` encoding: a corpus's own way to find an answer, faults and all, to reproduce published scores."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from compendium.grading.reply import Decoded, NoAnswer, Reply

SOURCE = "source"


def decode_as_source(reply: Reply, rule: Mapping[str, Any]) -> Decoded | NoAnswer:
    """Apply a stored `SourceRule`. Reasoning is searched too, as the sources do."""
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
