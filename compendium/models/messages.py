"""Reads the text and the tool calls of messages."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from compendium.models.failures import BadResponse
from compendium.spec.lowering import Message


class TokenParts(NamedTuple):
    """Each is a part of the completion's or the prompt's tokens, and is None if the server did not report it."""

    reasoning_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


_CHARS_PER_TOKEN = 4
_SHORT_CALL_CHARS = 2_000


class Completion(NamedTuple):
    message: Message
    finish_reason: str
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    parts: TokenParts | None = None


def tokens_used(messages: list[Message], completion: Completion) -> int:
    """Return the tokens of a request and its reply, by their length where the server reports no usage."""
    read = completion.prompt_tokens or len(str(messages)) // _CHARS_PER_TOKEN
    return read + (completion.completion_tokens or len(str(completion.message)) // _CHARS_PER_TOKEN)


def text_of(message: Mapping[str, Any]) -> str:
    """Return a message's text, whether its content is a string, a list of parts or null.

    Reasoning parts are left out.
    """
    content = message.get("content")
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise BadResponse("a message's content is neither text nor a list of parts")
    return "".join(str(part.get("text", "")) for part in content if part.get("type", "text") in ("text", "output_text"))


def parts_of(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def calls_of(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not (calls := message.get("tool_calls")):
        return []
    if not isinstance(calls, list) or not all(
        isinstance(c, dict) and isinstance(c.get("function"), dict) for c in calls
    ):
        raise BadResponse("a message's tool_calls are not a list of function calls")
    return calls


def is_commentary(message: Mapping[str, Any]) -> bool:
    """Return whether the Responses API marks this message as a remark on the way, which is never the answer."""
    return message.get("phase") == "commentary"


def is_empty(message: Mapping[str, Any]) -> bool:
    return not any(message.get(name) for name in ("content", "tool_calls", "refusal", "reasoning_content"))


def _plain_call(call: Mapping[str, Any]) -> tuple[str, str]:
    given = call["function"].get("arguments") or ""
    return str(call["function"].get("name")), given if isinstance(given, str) else json.dumps(given)


def plain_calls(message: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """Return each call's name, and its arguments as text."""
    return tuple(map(_plain_call, calls_of(message)))


def tool_call(id: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def as_object(arguments: str) -> dict[str, Any]:
    """Return a call's arguments as an object.

    Servers refuse a conversation that holds a malformed call, so such arguments go back to them as none.
    """
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(value := orjson.loads(arguments), dict):
            orjson.dumps([[[[[[[value]]]]]]])  # It must still fit when it stands deep in a request.
            return value
    return {}


def _mended(name: str, arguments: str) -> tuple[str, str]:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_", arguments if as_object(arguments) else "{}"


_mended_once = lru_cache(maxsize=8192)(_mended)
"""Each turn of an episode sends all the earlier calls again."""


def sendable_calls(message: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Return each call's id, name and arguments, in a form that no server refuses."""
    sendable = []
    for call in calls_of(message):
        name, arguments = _plain_call(call)
        mend = _mended_once if len(name) + len(arguments) < _SHORT_CALL_CHARS else _mended
        sendable.append((str(call.get("id", "")), *mend(name, arguments)))
    return sendable


def token_count(usage: Any, *names: str) -> int | None:
    counts = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    counts = [count for count in counts if type(count) is int and 0 <= count < 1 << 40]
    return sum(counts) if counts else None  # type: ignore[arg-type]


def last_reply(messages: list[Message], completion_tokens: int | None, stop_reason: str | None) -> str:
    """Return the text of the model's last message. If it never spoke, the assistant's turns are all of the prompt."""
    if not completion_tokens and stop_reason != "user_ended" and messages and messages[-1].get("role") == "user":
        return ""
    return next((text_of(one) for one in reversed(messages) if one.get("role") == "assistant"), "")
