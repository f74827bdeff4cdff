"""Attempts that need no model: a reply that is already known, or a stored conversation."""

from typing import Any

from compendium.agents.workspace import apply_call, write_call
from compendium.grading.reply import ANSWER_FILE, Reply
from compendium.models.chat import calls_of, text_of
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering


def giving(lowering: Lowering, reply: Reply) -> Attempt:
    """The attempt of a model that gives `reply`, writing its files through the tool as a model would."""
    message: dict[str, Any] = {"role": "assistant", "content": reply.text}
    if reply.files:
        message["tool_calls"] = [write_call(path, content) for path, content in reply.files.items()]
    return replaying(lowering, [message])


def replaying(lowering: Lowering, response: str | list[dict[str, Any]]) -> Attempt:
    """Raises `ValueError` for messages of the wrong shape. In the `file` encoding, bare text is the file's text."""
    if isinstance(response, str):
        return giving(
            lowering, Reply(files={ANSWER_FILE: response}) if lowering.encoding == "file" else Reply(response)
        )
    # Assistant turns before the last user turn are part of the prompt.
    start = max((at + 1 for at, message in enumerate(response) if message.get("role") == "user"), default=0)
    own = [message for message in response[start:] if message.get("role") == "assistant"]
    if not own:
        raise ValueError("its messages do not end with a turn of the assistant")
    files: dict[str, str] = {}
    for call in (call for message in own for call in calls_of(message) if lowering.tools):
        apply_call(call["function"], files)
    return Attempt(
        response if start else lowering.messages + response, Reply(text_of(own[-1]), files), stop_reason=None
    )
