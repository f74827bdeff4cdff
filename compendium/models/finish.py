"""Reads the finish reasons of servers. Only a known one is the model's doing, and any other is a fault."""

from collections.abc import Mapping
from typing import Literal

from compendium.models.failures import BadResponse

StopReason = Literal["stop", "length", "content_filter", "error"]

_ENDED = ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed", "endoftext")
_CALLED = ("tool_calls", "tool_call", "tool_use", "function_call")
_TRUNCATED = (
    "length",
    "max_tokens",
    "max_output_tokens",
    "max_completion_tokens",
    "max_new_tokens",
    "model_length",
    "model_context_window_exceeded",
    "token_limit",
    "repetition",  # vLLM cuts off a reply that has begun to loop. The model must not void its score that way.
)
_FILTERED = ("content_filter", "content_filtered", "refusal")

_KNOWN: dict[str, StopReason] = {
    **dict.fromkeys(_ENDED + _CALLED, "stop"),
    **dict.fromkeys(_TRUNCATED, "length"),
    **dict.fromkeys(_FILTERED, "content_filter"),
}


def stop_reason(finish_reason: object) -> StopReason:
    """Return this package's word for a server's finish reason, in any API. `error` leaves nothing to grade.

    SGLang's form, `{"type": "length"}`, is read too. None is no known reason, so a caller for which the reason is
    optional checks that first.
    """
    if not isinstance(finish_reason, str) and isinstance(finish_reason, Mapping):
        finish_reason = finish_reason.get("type")
    if not isinstance(finish_reason, str):
        return "error"
    return _KNOWN.get(finish_reason.strip().lower().replace("-", "_"), "error")


def known_stop_reason(finish_reason: object) -> StopReason:
    """Return `stop_reason` for a reply that is being parsed, and raise `BadResponse` in place of `error`."""
    if (reason := stop_reason(finish_reason)) == "error":
        raise BadResponse(f"the server did not finish the reply (its finish reason is {finish_reason!r:.80})")
    return reason
