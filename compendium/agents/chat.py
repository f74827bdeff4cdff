"""Asks a model, and carries out its tool calls until it stops making them."""

import time
from typing import Any

from compendium.agents.workspace import apply_call
from compendium.grading.reply import Reply
from compendium.grading.verdict import infra_error
from compendium.models.chat import ChatModel, plain_calls
from compendium.models.endpoint import EndpointError
from compendium.spec.attempt import Attempt
from compendium.spec.lowering import Lowering


def _plus(total: int | None, count: int | None) -> int | None:
    return total if count is None else (total or 0) + count


def _for_request(message: dict[str, Any]) -> dict[str, Any]:
    # Servers refuse fields of their own replies that they do not take as input.
    return {name: value for name, value in message.items() if name in ("role", "content", "tool_calls", "tool_call_id")}


async def chat(model: ChatModel, lowering: Lowering) -> Attempt:
    start, messages, sent = time.perf_counter(), list(lowering.messages), lowering.messages
    files: dict[str, str] = {}
    reply, stop, fault, retries = Reply(), "max_turns", None, 0
    prompt_tokens = completion_tokens = None
    for turn in range(lowering.limits["max_turns"]):
        try:
            completion, retried = await model.complete(sent, lowering.tools)
        except EndpointError as error:
            retries += error.retries
            # The prompt alone was taken, so what is refused now is the model's own doing, and its work is graded.
            own = turn > 0 and error.refused
            stop, fault = ("refused", None) if own else ("error", infra_error("endpoint_failed", str(error)))
            break
        messages.append(completion.message)
        reply, retries = Reply(completion.message["content"], files, plain_calls(completion.message)), retries + retried
        prompt_tokens = _plus(prompt_tokens, completion.prompt_tokens)
        completion_tokens = _plus(completion_tokens, completion.completion_tokens)
        # Where calls are the answer, none is carried out.
        calls = completion.message.get("tool_calls", ()) if lowering.encoding == "file" else ()
        for call in calls:
            result = apply_call(call["function"], files)
            messages.append({"role": "tool", "tool_call_id": call.get("id", ""), "content": result})
        if not calls or completion.finish_reason != "stop":
            stop = completion.finish_reason
            break
        sent = [_for_request(message) for message in messages]
    seconds = time.perf_counter() - start
    return Attempt(messages, reply, stop, prompt_tokens, completion_tokens, retries, seconds, fault)
