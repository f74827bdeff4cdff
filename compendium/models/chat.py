"""OpenAI's chat completions API, which most servers speak."""

from collections.abc import Mapping
from typing import Any

from compendium.models.failures import BadResponse
from compendium.models.finish import known_stop_reason
from compendium.models.messages import Completion, calls_of, sendable_calls, text_of, tool_call
from compendium.models.usage import chat_usage
from compendium.spec.lowering import Message

ROUTE = "/chat/completions"
REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_FIELDS = ("role", "content", "name", "tool_call_id", *REASONING)


def headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def _sent(message: Message) -> Message:
    sent = {name: message[name] for name in _FIELDS if name in message}
    if isinstance(sent.get("content"), list):
        sent["content"] = [{k: v for k, v in part.items() if k != "cache_control"} for part in sent["content"]]
    if message.get("tool_calls"):
        sendable = sendable_calls(message)
        sent["tool_calls"] = [
            call | tool_call(*safe) for call, safe in zip(message["tool_calls"], sendable, strict=True)
        ]
    return sent


def _conversation(messages: list[Message]) -> list[Message]:
    """Return the messages as they are sent.

    A tool's result cannot hold an image here, so its images follow the results in a message of the user.
    """
    sent: list[Message] = []
    images: list[Any] = []
    for at, message in enumerate(map(_sent, messages)):
        if message["role"] == "tool" and isinstance(parts := message.get("content"), list):
            images += [part for part in parts if part.get("type") == "image_url"]
            message["content"] = [part for part in parts if part.get("type") != "image_url"] or "See the image."
        sent.append(message)
        if images and [following["role"] for following in messages[at + 1 : at + 2]] != ["tool"]:
            sent.append({"role": "user", "content": images})
            images = []
    return sent


def request(model: str, messages: list[Message], tools: list[Any], options: Mapping[str, Any]) -> dict[str, Any]:
    is_bare = len(messages) == 1 and isinstance(messages[0]["content"], str) and len(messages[0]) == 2
    body = {**options, "model": model, "messages": messages if is_bare else _conversation(messages)}
    if tools:
        body["tools"] = [{name: value for name, value in tool.items() if name != "cache_control"} for tool in tools]
    return body


def parse(body: Any) -> Completion:
    try:
        choice = body["choices"][0]
        message = choice["message"]
        reason = choice.get("finish_reason")
        kept: Message = {"role": "assistant", "content": text_of(message)}
    except (LookupError, TypeError, AttributeError):
        raise BadResponse("the response holds no completion") from None
    stop = known_stop_reason(reason)
    calls = calls_of(message)
    kept |= {name: message[name] for name in (*REASONING, "refusal") if message.get(name)}
    if calls:
        kept["tool_calls"] = [call | {"id": str(call.get("id") or f"call-{at}")} for at, call in enumerate(calls)]
    return Completion(kept, stop, *chat_usage(body.get("usage")))
