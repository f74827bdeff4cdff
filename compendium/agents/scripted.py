"""Attempts that need no model: a reply that is already known, or a stored conversation."""

import json
from typing import Any

from compendium.agents.workspace import apply_call
from compendium.grading.reply import ANSWER_FILE, Reply
from compendium.models.chat import calls_of, plain_calls, text_of
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering


def giving(lowering: Lowering, reply: Reply) -> Attempt:
    """The attempt of a model that gives `reply`, writing its files through the tool as a model would."""
    message: dict[str, Any] = {"role": "assistant", "content": reply.text}
    calls = [
        *reply.calls,
        *(("write_file", json.dumps({"path": p, "content": text})) for p, text in reply.files.items()),
    ]
    if calls:
        message["tool_calls"] = [
            {"id": f"call-{at}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for at, (name, arguments) in enumerate(calls)
        ]
    return replaying(lowering, [message])


def replaying(lowering: Lowering, response: str | list[dict[str, Any]], may_be_silent: bool = False) -> Attempt:
    """Raises `ValueError` for messages of the wrong shape. In the `file` encoding, bare text is the file's text."""
    if isinstance(response, str):
        return giving(
            lowering, Reply(files={ANSWER_FILE: response}) if lowering.encoding == "file" else Reply(response)
        )
    # Assistant turns before the last user turn are part of the prompt.
    start = max((at + 1 for at, message in enumerate(response) if message.get("role") == "user"), default=0)
    own = [message for message in response[start:] if message.get("role") == "assistant"]
    if not own and not may_be_silent:
        raise ValueError("its messages do not end with a turn of the assistant. Mend or remove the line")
    files: dict[str, str] = {}
    for call in (call for message in own for call in calls_of(message) if lowering.encoding == "file"):
        apply_call(call["function"], files)
    reply = Reply(text_of(own[-1]), files, plain_calls(own[-1])) if own else Reply()
    return Attempt(response if start else lowering.messages + response, reply, stop_reason=None)
