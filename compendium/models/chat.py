"""OpenAI's chat completions API, which most servers speak."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from compendium.errors import CompendiumError
from compendium.models.endpoint import BadResponse, Endpoint, endpoint_url

ROUTE = "/chat/completions"
_STOP_REASONS = {
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    **dict.fromkeys(("error", "abort", "aborted", "cancelled", "timeout", "insufficient_system_resource"), "error"),
    "content_filter": "content_filter",
}


class Completion(NamedTuple):
    message: dict[str, Any]
    finish_reason: str
    prompt_tokens: int | None
    completion_tokens: int | None


def text_of(message: Mapping[str, Any]) -> str:
    """A message's text, whether its content is a string, a list of parts or null. Reasoning parts are left out."""
    content = message.get("content")
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise BadResponse("a message's content is neither text nor a list of parts")
    return "".join(str(part.get("text", "")) for part in content if part.get("type", "text") in ("text", "output_text"))


def calls_of(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list) or not all(
        isinstance(c, dict) and isinstance(c.get("function"), dict) for c in calls
    ):
        raise BadResponse("a message's tool_calls are not a list of function calls")
    return calls


def plain_calls(message: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """Each call's name, and its arguments as text."""
    pairs = ((call["function"].get("name"), call["function"].get("arguments") or "") for call in calls_of(message))
    return tuple((str(name), given if isinstance(given, str) else json.dumps(given)) for name, given in pairs)


def stop_reason(finish_reason: object) -> str:
    """Our word for a server's: `error` is the server's fault, and leaves nothing to grade."""
    return _STOP_REASONS.get(str(finish_reason).lower(), "stop")


def _count(usage: Any, name: str) -> int | None:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and 0 <= count < 1 << 40 else None


def _parse(body: Any) -> Completion:
    try:
        choice = body["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        kept = {"role": "assistant", "content": text_of(message)}
    except (LookupError, TypeError, AttributeError):
        raise BadResponse("the response holds no completion") from None
    stop = stop_reason(reason)
    if stop == "error" or choice.get("error") or not (reason or message.get("content") or calls_of(message)):
        raise BadResponse("the server did not finish the completion")
    extras = {name: message[name] for name in ("reasoning_content", "reasoning", "refusal") if message.get(name)}
    calls = {"tool_calls": calls_of(message)} if calls_of(message) else {}
    usage = body.get("usage")
    return Completion(kept | extras | calls, stop, _count(usage, "prompt_tokens"), _count(usage, "completion_tokens"))


@dataclass(frozen=True)
class ChatModel:
    endpoint: Endpoint
    name: str
    sampling: Mapping[str, Any]

    async def complete(self, messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> tuple[Completion, int]:
        """The next message, and how many retries it took."""
        request = {**self.sampling, "model": self.name, "messages": messages}
        if tools:
            request["tools"] = tools
        return await self.endpoint.post(request, _parse)


def chat_model(
    name: str,
    base_url: str,
    key_env: str,
    needs_key: bool,
    sampling: Mapping[str, Any],
    *,
    timeout: float,
    retries: int,
) -> ChatModel:
    key = os.environ.get(key_env, "").strip()
    if needs_key and not key:  # It is not quoted, in case the key itself was given.
        raise CompendiumError("The variable that the key's option names is not set. Give its name, not the key.")
    endpoint = Endpoint(endpoint_url(base_url, ROUTE), key or None, key_env, timeout=timeout, retries=retries)
    return ChatModel(endpoint, name, sampling)
