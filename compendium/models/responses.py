"""OpenAI's Responses API. Nothing is stored on the server, so reasoning goes back to it as it came."""

from collections.abc import Iterator, Mapping
from typing import Any

from compendium.models.chat import headers
from compendium.models.endpoint import BadResponse
from compendium.models.messages import (
    Completion,
    Message,
    parts_of,
    sendable_calls,
    text_of,
    token_count,
    tool_call,
)

__all__ = ["ROUTE", "headers", "parse", "request"]

ROUTE = "/responses"
_ITEMS = "response_items"
_NOT_HERE = ("max_tokens", "reasoning_effort", "response_format", "tool_choice", "stop", "seed")


def _part(part: Mapping[str, Any]) -> Mapping[str, Any]:
    if part.get("type") == "image_url":
        return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
    return {"type": "input_text", "text": part["text"]} if part.get("type") == "text" else part


def _items(message: Message) -> Iterator[dict[str, Any]]:
    content = message.get("content") or ""
    content = content if isinstance(content, str) else list(map(_part, parts_of(message)))
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
    elif message["role"] != "assistant":
        yield {"role": message["role"], "content": content}
    else:
        calls = [
            {"type": "function_call", "call_id": i, "name": n, "arguments": a} for i, n, a in sendable_calls(message)
        ]
        said = [{"role": "assistant", "content": text_of(message)}] if text_of(message) else []
        for item in message.get(_ITEMS) or [*said, *calls]:
            is_call = _ITEMS in message and item["type"] == "function_call"
            yield item | calls.pop(0) if is_call else item


def request(model: str, messages: list[Message], tools: list[Any], options: Mapping[str, Any]) -> dict[str, Any]:
    body: dict[str, Any] = {"store": False, "include": ["reasoning.encrypted_content"]}
    body |= {name: value for name, value in options.items() if name not in _NOT_HERE}
    body |= {"model": model, "input": [item for message in messages for item in _items(message)]}
    if tools:
        body["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in tools]
    if "max_tokens" in options:
        body["max_output_tokens"] = options["max_tokens"]
    if "reasoning_effort" in options:
        body["reasoning"] = {**body.get("reasoning", {}), "effort": options["reasoning_effort"]}
    if choice := options.get("tool_choice"):
        body["tool_choice"] = choice if isinstance(choice, str) else {"type": "function", **choice["function"]}
    if form := options.get("response_format"):
        body["text"] = {"format": {"type": form["type"], **form.get("json_schema", {})}}
    return body


def parse(body: Any) -> Completion:
    try:
        items, cause = body["output"], (body.get("incomplete_details") or {}).get("reason")
        if body.get("error") or body.get("status", "completed") not in ("completed", "incomplete"):
            raise BadResponse("the server did not finish the response")
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        thoughts = [item for item in items if item["type"] == "reasoning"]
        extras = {
            "reasoning_content": "\n".join(
                p["text"] for t in thoughts for p in t.get("content") or t.get("summary") or ()
            ),
            "refusal": "".join(part["refusal"] for part in parts if part["type"] == "refusal"),
            "tool_calls": [
                tool_call(i["call_id"], i["name"], i["arguments"]) for i in items if i["type"] == "function_call"
            ],
            _ITEMS: thoughts and items,
        }
        message = {"role": "assistant", "content": text_of({"content": parts})}
    except (LookupError, TypeError, AttributeError):
        raise BadResponse("the response holds no output") from None
    if body.get("status") == "incomplete" and cause not in ("max_output_tokens", "content_filter"):
        raise BadResponse("the server did not finish the response")
    stop, usage = {"max_output_tokens": "length", None: "stop"}.get(cause, "content_filter"), body.get("usage")
    message |= {name: value for name, value in extras.items() if value}  # type: ignore[misc]
    return Completion(message, stop, token_count(usage, "input_tokens"), token_count(usage, "output_tokens"))
